"""Tells whether a program works on each item of a batch by itself."""

from collections.abc import Collection

from engine.graph.tracing import Traced
from engine.operators.common.checks import axis_of
from engine.program.program import Node
from engine.program.traits import Trait

_ON_EACH_ELEMENT = ("chain", "cast", "quantize", "dequantize", "lookup", "comparison", "logical", "select")
_ON_EACH_ITEM = ("retag", "fully_connected", "convolution", "pooling")
_ALONG_AXES = ("softmax", "top_k", "reduce", "l2_normalize")


def keeps_items_apart(traced: Traced, batched: Collection[int]) -> bool:
    """The inputs at the places `batched` must have two items. It errs towards False."""
    program = traced.program
    batches = {value for place, value in enumerate(program.inputs.values()) if place in batched}
    for node in program.nodes:
        if ports := [port for port, x in node.inputs.items() if x in batches]:
            has_items = all(y.info.shape[:1] == (2,) for y in node.outputs.values())
            if not has_items or not _keeps_apart(node, ports):
                return False
            batches.update(node.outputs.values())
    return not traced.hosts and not traced.checks and batches >= set(program.outputs.values())


def _keeps_apart(node: Node, ports: list[str]) -> bool:
    name, first, rank = node.operator.name, node.inputs[node.operator.inputs[0]].info, node.output.info.rank
    if name in _ON_EACH_ELEMENT or Trait.POINTWISE in node.operator.traits:
        return all(
            x.info.rank == rank if port in ports else x.info.rank < rank or x.info.shape[0] == 1
            for port, x in node.inputs.items()
        )
    if name == "gather":
        return ports == ["indices" if axis_of(first, node.descriptor.axis) == 0 else "input"]
    if name in _ALONG_AXES:
        axes = node.descriptor.axes if name == "reduce" else [node.descriptor.axis]
        return bool(axes) and all(axis_of(first, axis) > 0 for axis in axes)
    return name in _ON_EACH_ITEM and ports == ["input"]
