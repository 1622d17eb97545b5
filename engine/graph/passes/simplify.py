"""Drops moves that move nothing, and finds the activations that exporters spell out in arithmetic."""

import math
from typing import Any

from engine.graph.passes.rewriting import Rewriter
from engine.operators.checks import axis_of
from engine.primitives import Value
from engine.program import Node
from schemas import DataType


def simplify_moves(b: Rewriter, node: Node) -> Value | None:
    if node.operator.name == "permute":
        x, order = node.inputs["input"], order_of(node)
        moving = [axis for axis in order if x.info.shape[axis] != 1]
        if moving != sorted(moving):
            return None
    elif node.operator.name not in ("reshape", "retag"):
        return None
    # `rewritten` gives it the result's metadata, with one retag at most.
    x = node.inputs["input"]
    earlier = b.made_by(x, "retag")
    return earlier.inputs["input"] if earlier else x


def order_of(permute: Node) -> list[int]:
    x, descriptor = permute.inputs["input"].info, permute.descriptor
    return [axis_of(x, axis) for axis in descriptor.permutation]


def find_activations(b: Rewriter, node: Node) -> Value | None:
    if not is_f32(node) or b.is_fixed(node.output):
        return None
    if node.operator.name == "activation" and node.descriptor.function == "LINEAR":
        return _linear(b, node.inputs["input"], *node.descriptor.parameters)
    if node.operator.name != "elementwise":
        return None
    operation, first, second = node.descriptor.operation, node.inputs["a"], node.inputs["b"]
    for x, other in (first, second), (second, first):
        number = _number(b, other) if x.info.size == node.output.info.size else None
        if number is not None and (found := _with_number(b, x, operation, number, x is first)):
            return found
        if operation == "MUL" and (found := _gated(b, x, other)):
            return found
    return None


def is_f32(node: Node) -> bool:
    return all(x.info.data_type is DataType.F32 for x in (*node.inputs.values(), *node.outputs.values()))


def _number(b: Rewriter, value: Value) -> float | None:
    if value.info.size == 1 and b.is_known(value) and math.isfinite(number := b.known(value).item()):
        return float(number)
    return None


def _with_number(b: Rewriter, x: Value, operation: str, number: float, x_is_first: bool) -> Value | None:
    match operation, x_is_first:
        case "ADD", _:
            return _linear(b, x, 1, number)
        case "SUB", _:
            return _linear(b, x, 1, -number) if x_is_first else _linear(b, x, -1, number)
        case "MUL", _:
            return _linear(b, x, number, 0)
        case "DIV", True if number:
            return _linear(b, x, 1 / number, 0)
        case "POWER", True if number == 2:
            return b.activate(x, "SQUARE")
    return None


def _linear(b: Rewriter, x: Value, factor: float, addend: float) -> Value:
    """Only an earlier factor joins it: an earlier addend may be what keeps the digits."""
    if b.readers[x] <= 1 and (scaled := _undo(b, x, "LINEAR")) and not scaled[2]:
        x, factor = scaled[0], factor * scaled[1]
    return x if _are((factor, addend), 1, 0) else b.activate(x, "LINEAR", factor, addend or -0.0)


def _undo(b: Rewriter, value: Value, function: str) -> tuple[Value, float, float] | None:
    """The input and the parameters, if `value` comes from that activation."""
    node = b.made_by(value, "activation")
    if node and is_f32(node) and node.descriptor.function == function:
        first, second = node.descriptor.parameters
        return node.inputs["input"], first, second
    return None


def _gated(b: Rewriter, x: Value, gate: Value) -> Value | None:
    """x · gate, if the gate is a function of x that makes a known activation of the product."""
    factor = 1.0
    if (scaled := _undo(b, x, "LINEAR")) and not scaled[2] and b.readers[x] == 1:
        x, factor = scaled[:2]
    for function, gain, steps in _GATES:
        value: Any = gate
        for name, *parameters in steps:
            undone = value and _undo(b, value, name)
            value = undone[0] if undone and _are(undone[1:], *parameters) else None
        if value is x:
            b.readers[x] -= 1
            return _linear(b, b.activate(x, function), factor * gain, 0)
    return None


def _are(numbers: tuple[float, ...], *expected: float) -> bool:
    return all(math.isclose(x, y, rel_tol=2e-7) for x, y in zip(numbers, expected, strict=False))


# An activation, how many times it x · gate is, and the gate's steps from its last back to x.
_GATES: list[tuple[str, float, list[tuple[Any, ...]]]] = [
    ("SWISH", 1, [("LOGISTIC",)]),
    ("HARD_SWISH", 1, [("HARD_SIGMOID", 1 / 6, 0.5)]),
    ("HARD_SWISH", 6, [("LU_BOUNDED_RELU", 6, 0), ("LINEAR", 1, 3)]),
    ("HARD_SWISH", 1, [("LINEAR", 1 / 6, 0), ("LU_BOUNDED_RELU", 6, 0), ("LINEAR", 1, 3)]),
    ("GELU", 2, [("LINEAR", 1, 1), ("ERF",), ("LINEAR", 0.5**0.5, 0)]),
    ("GELU", 1, [("LINEAR", 0.5, 0), ("LINEAR", 1, 1), ("ERF",), ("LINEAR", 0.5**0.5, 0)]),
]
