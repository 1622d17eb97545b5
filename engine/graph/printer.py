"""A program as a table for people."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from engine.primitives import Value
from engine.program.program import Node, Program
from schemas import DataLayout, TensorInfo


class Row(NamedTuple):
    """Values are named by number, as in `%3`."""

    result: str
    node: str
    operator: str
    inputs: str
    output: str
    kernels: str
    output_bytes: int


def rows(program: Program, kernels: Sequence[Sequence[str]]) -> Iterator[Row]:
    """One for each input, and for each node that works in every run. `kernels` lists those of each node."""
    names: dict[Value, str] = {}
    for x in program.inputs.values():
        names[x] = f"%{len(names)}"
        yield Row(names[x], "", "input", "", described(x.info), "", x.info.nbytes)
    count = len(names)
    for node, launched in zip(program.nodes, kernels, strict=True):
        varying = [names[x] for x in node.inputs.values() if x in names]
        if varying and node.operator.name == "retag" and not launched:  # It is another view of the same bytes.
            names[node.output] = varying[0]
        elif varying or launched:
            results = {y: f"%{count + n}" for n, y in enumerate(node.outputs.values())}
            count += len(results)
            yield Row(
                " ".join(results.values()),
                node.name,
                _operation(node),
                ", ".join(names.get(x) or described(x.info) for x in node.inputs.values()),
                ", ".join(described(y.info) for y in results),
                " ".join(dict.fromkeys(launched)),
                sum(y.info.nbytes for y in results),
            )
            names |= results


def described(info: TensorInfo) -> str:
    """A tensor's metadata in a few words, such as `F32 1×56×56×64 NHWC`."""
    words = [str(info.format or info.data_type), "×".join(map(str, info.shape)) or "scalar"]
    if info.layout is not DataLayout.UNKNOWN:
        words.append(info.layout)
    return " ".join(words)


def _operation(node: Node) -> str:
    """The operator, with the fields that say most about its work."""
    fields = dict(node.descriptor)
    words = [node.operator.name, *(fields[name] for name in ("operation", "function", "pool_type") if name in fields)]
    words += [stage if isinstance(stage, str) else stage.function for stage in fields.get("stages", ())]
    if activation := fields.get("activation"):
        words += ["+", activation.function]
    return " ".join(words)
