"""Keeps maps in NHWC from the first convolution on, for as long as operators can take them so."""

from typing import Any

from engine.graph.passes.rewriting import Rewriter
from engine.graph.passes.simplify import order_of
from engine.operators.common.checks import axis_of
from engine.primitives import Value
from engine.program.program import Node
from engine.program.traits import Trait
from schemas import DataLayout

_LAST, _FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


class ChannelsLast:
    """Each node that it changes is followed by a `permute` back, which is pruned unless something else reads it."""

    def __init__(self) -> None:
        self._twins: dict[Value, Value] = {}
        """The same values as NHWC."""

    def __call__(self, b: Rewriter, node: Node) -> Value | None:
        name, x = node.operator.name, next(iter(node.inputs.values()))
        if name == "permute":
            return self._permuted(b, node)
        if name == "retag" and x in self._twins and x.info.shape == node.output.info.shape:
            return self._retagged(b, node)
        traits = node.operator.traits
        has_twin = any(value in self._twins and not b.is_constant(value) for value in node.inputs.values())
        is_nchw = x.info.rank == 4 and x.info.layout is not DataLayout.NHWC
        changes: dict[str, Any] = {}
        if Trait.PREFERS_CHANNELS_LAST in traits and is_nchw and not getattr(node.descriptor, "winograd_info", None):
            maps = ["input", "weights"]
        elif has_twin and Trait.FOLLOWS_LAYOUT in traits and is_nchw:
            maps = ["input"]
        elif _takes_any_order(node) and has_twin and node.output.info.rank == 4:
            maps, changes = list(node.inputs), _moved_fields(node)
        else:
            return None
        if node.output.info.quantization_axis is not None:
            return None
        return self._back(b, node, b.redo(node, {port: self._twin(b, node.inputs[port]) for port in maps}, **changes))

    def _twin(self, b: Rewriter, x: Value) -> Value:
        if x not in self._twins:
            whole = b.reshape(x, (1,) * (4 - x.info.rank) + x.info.shape)
            self._twins[x] = b.in_layout(b.permute(whole, _LAST), DataLayout.NHWC)
        return self._twins[x]

    def _back(self, b: Rewriter, node: Node, twin: Value) -> Value:
        y = b.retag(b.permute(twin, _FIRST), node.output.info)
        self._twins[y] = twin
        return y

    def _permuted(self, b: Rewriter, node: Node) -> Value | None:
        x, order = node.inputs["input"], tuple(order_of(node))
        if x in self._twins and x.info.rank == 4:
            return b.permute(self._twins[x], [_FIRST[axis] for axis in order])
        return self._back(b, node, b.in_layout(x, DataLayout.NHWC)) if order == _FIRST else None

    def _retagged(self, b: Rewriter, node: Node) -> Value | None:
        twin, y = self._twins[node.inputs["input"]], node.output.info
        if y.rank != 4 or y.quantization_axis is not None:
            return None
        return self._back(
            b, node, b.retag(twin, y.replace(shape=twin.info.shape, layout=DataLayout.NHWC, row_stride=None))
        )


def _takes_any_order(node: Node) -> bool:
    """Whether it does the same on permuted axes, once its descriptor is permuted too."""
    operator = node.operator
    return Trait.POINTWISE in operator.traits or bool(operator.axis_fields or operator.per_axis_fields)


def _moved_fields(node: Node) -> dict[str, Any]:
    x, fields = next(iter(node.inputs.values())).info, dict(node.descriptor)
    changes: dict[str, Any] = {}
    for name in node.operator.axis_fields:
        given = fields[name]
        if isinstance(given, tuple):
            changes[name] = [_FIRST[axis_of(x, axis)] for axis in given]
        else:
            changes[name] = _FIRST[axis_of(x, given)]
    for name in node.operator.per_axis_fields:
        changes[name] = fields[name] and [fields[name][axis] for axis in _LAST]
    return changes
