"""Cuts a network where the host must see a result before the rest can be planned. Most networks are one stage."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from engine.graph.builder import Builder
from engine.graph.network import MOST_NODES, NetworkNode, Port, network_nodes_for
from engine.primitives import Value
from engine.program.operator import Values
from engine.program.program import Node, Program
from schemas import InvalidRequestError, Tensor, TensorInfo, UnsupportedError
from schemas.errors import one_of, quote


@dataclass(frozen=True, eq=False)
class Partition:
    inputs: list[Port]
    known_inputs: list[Port]
    """Further inputs, whose values are part of the plan."""
    steps: list[NetworkNode]
    targets: list[Port]


class Traced(NamedTuple):
    """A stage's program names its inputs and outputs by number."""

    program: Program
    """As the network has it, before any pass."""
    slots: dict[Value, str]
    """The program's output for each value that is needed."""
    results: dict[Port, Value]
    hosts: dict[Port, Node]
    """The node that finishes each hosted target."""
    checks: list[tuple[Node, dict[str, Port], str]]
    """Nodes that must see some inputs' values first, those inputs, and the field to blame."""


def partitions_for(wanted: Iterable[Port], checked: Iterable[NetworkNode]) -> list[Partition]:
    """The `checked` steps are traced too, unless they would have to wait for data."""
    wanted, others = list(dict.fromkeys(wanted)), list(map(Port, checked))
    levels, known = _levels(network_nodes_for(wanted + others))
    others = [port for port in others if not levels[port.step]]
    targets: list[dict[Port, None]] = [{} for _ in range(1 + max(levels.values(), default=0))]
    for port in wanted:
        if port.step.trace:
            targets[levels[port.step]][port] = None
    stages, traced = [], 0
    for level in reversed(range(len(targets))):

        def is_given(port: Port, level: int = level) -> bool:
            """What follows from constants and sizes is traced again in each stage that needs it."""
            return not port.step.trace or (port.step not in known and levels[port.step] < level)

        steps = network_nodes_for([*targets[level], *others * (not level)], is_given)
        if (traced := traced + len(steps)) > 2 * MOST_NODES:
            raise UnsupportedError(
                f"expected at most {2 * MOST_NODES:,} nodes in all stages, each with the constants that it needs",
                "nodes",
            )
        pinned = dict.fromkeys(
            step.inputs[name] for step in steps for name in step.known_inputs if is_given(step.inputs[name])
        )
        given = dict.fromkeys(port for step in steps for port in step.inputs.values() if is_given(port))
        for port in given:
            if port.step.trace:
                targets[levels[port.step]][port] = None
        if steps:
            stages.append(
                Partition([port for port in given if port not in pinned], list(pinned), steps, list(targets[level]))
            )
    return stages[::-1]


def _levels(steps: list[NetworkNode]) -> tuple[dict[NetworkNode, int], set[NetworkNode]]:
    """The stage of each step, and the steps whose results are known while planning."""
    levels: dict[NetworkNode, int] = {}
    known: set[NetworkNode] = set()
    for step in steps:
        levels[step] = 0
        for name, (source, output) in step.inputs.items():
            must_see = name in step.known_inputs + step.checked and source not in known
            if source.trace:
                levels[step] = max(levels[step], levels[source] + (must_see or output in source.hosted))
        if not step.hosted and (not step.reads_values or all(port.step in known for port in step.inputs.values())):
            known.add(step)
    return levels, known


def trace(stage: Partition, infos: Iterable[TensorInfo], pinned: Iterable[Tensor]) -> Traced:
    builder, made, checks = Builder(), dict[NetworkNode, Values](), []
    given = {
        port: builder.program.add_input(str(n), x) for n, (port, x) in enumerate(zip(stage.inputs, infos, strict=True))
    }
    given |= {port: builder.constant(x) for port, x in zip(stage.known_inputs, pinned, strict=True)}

    def value_of(port: Port, field: str) -> Value:
        return given.get(port) or _output(made[port.step], port, field)

    for step in stage.steps:
        inputs = {name: value_of(port, f"{step.place}.inputs.{name}") for name, port in step.inputs.items()}
        made[step] = step.add_to(builder, inputs)
        if unseen := {name: step.inputs[name] for name in step.checked if not builder.is_constant(inputs[name])}:
            checks.append((builder.program.nodes[-1], unseen, step.place))
    results = {port: value_of(port, "outputs") for port in stage.targets}
    hosts = {port: builder.producers[y] for port, y in results.items() if port.name in port.step.hosted}
    needed = dict.fromkeys([*results.values(), *(y for node in hosts.values() for y in node.outputs.values())])
    slots = {value: str(n) for n, value in enumerate(needed)}
    program = builder.program.leading_to({slot: value for value, slot in slots.items()})
    return Traced(program, slots, results, hosts, checks)


def _output(outputs: Mapping[str, Value], port: Port, field: str) -> Value:
    if port.name not in outputs:
        raise InvalidRequestError(
            f"the node {quote(port.step.name)} gives {one_of(outputs)}, not {quote(port.name)}", field
        )
    return outputs[port.name]
