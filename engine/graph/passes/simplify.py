"""Drops moves that move nothing, and finds the activations that exporters spell out in arithmetic."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from engine.graph.passes.rewriting import Rewriter
from engine.operators.common.checks import axis_of
from engine.primitives import Value
from engine.program.program import Node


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
    """Arithmetic with one number becomes a LINEAR activation, and x · gate(x) the activation that it spells."""
    if not keeps_float_type(b, node) or all(map(b.is_constant, node.inputs.values())):
        return None
    if scaling := scaling_of(b, node):
        return _scaled(b, node, scaling)
    if node.operator.name != "elementwise":
        return None
    operation, first, second = node.descriptor.operation, node.inputs["a"], node.inputs["b"]
    if operation == "POWER" and number_in(b, second) == 2:
        return b.activate(first, "SQUARE")
    if operation == "MUL":
        return _gated(b, node, first, second) or _gated(b, node, second, first)
    return None


def keeps_float_type(b: Rewriter, node: Node) -> bool:
    """Whether it computes on floats, and stores its result as its inputs are stored."""
    stored = node.output.info.data_type
    return all(x.info.data_type is stored for x in node.inputs.values()) and b.target.computes_on_floats(node)


def number_in(b: Rewriter, value: Value) -> float | None:
    """The one finite number that `value` holds, if it is such a constant."""
    if value.info.size == 1 and b.is_known(value) and math.isfinite(number := b.known(value).item()):
        return float(number)
    return None


class _Scaling(NamedTuple):
    """factor · x + addend. Adding −0 changes no value, not even −0."""

    x: Value
    factor: float
    addend: float = -0.0
    is_exact: bool = True
    """False for a division whose reciprocal is rounded: 41 · (1 / 41) is less than 1."""

    @property
    def adds_nothing(self) -> bool:
        return self.addend == 0 and math.copysign(1, self.addend) < 0


def scaling_of(b: Rewriter, node: Node | None) -> _Scaling | None:
    """What `node` does, if that is to scale and shift one tensor."""
    if node is None or not keeps_float_type(b, node):
        return None
    if node.operator.name == "activation" and node.descriptor.function == "LINEAR":
        return _Scaling(node.inputs["input"], *node.descriptor.parameters)
    if node.operator.name != "elementwise" or node.descriptor.operation not in ("ADD", "SUB", "MUL", "DIV"):
        return None
    first, second = node.inputs["a"], node.inputs["b"]
    x, other = (second, first) if b.is_constant(first) else (first, second)
    if (number := number_in(b, other)) is None:
        return None
    match node.descriptor.operation:
        case "ADD":
            return _Scaling(x, 1, number)
        case "SUB":
            return _Scaling(x, 1, -number) if x is first else _Scaling(x, -1, number)
        case "MUL":
            return _Scaling(x, number)
        case "DIV" if x is first and _is_normal(number) and _is_normal(1 / number):
            return _Scaling(x, 1 / number, is_exact=abs(math.frexp(number)[0]) == 0.5)
    return None


def _is_normal(number: float) -> bool:
    """Whether F32 holds `number` with all its digits."""
    return 2.0**-126 <= abs(number) < 2.0**127


def _scaled(b: Rewriter, node: Node, scaling: _Scaling) -> Value | None:
    """`node` as one activation, which takes in a factor just before it where that is safe."""
    earlier = scaling_of(b, b.made_by(scaling.x, "activation", alone=True))
    if earlier and earlier.addend == 0 and b.may_round(node):
        if scaling.factor == 1 and (earlier.adds_nothing or scaling.addend):
            return _linear(b, _Scaling(earlier.x, earlier.factor, scaling.addend))
        # Exporters spell out these activations with a factor too many, and divide by it afterwards.
        is_gated = undo(b, earlier.x, "HARD_SWISH") or undo(b, earlier.x, "GELU")
        if is_gated and _are([earlier.factor * scaling.factor], 1):
            return _linear(b, _Scaling(earlier.x, 1, scaling.addend))
    return _linear(b, scaling) if scaling.is_exact else None


def _linear(b: Rewriter, scaling: _Scaling) -> Value:
    if scaling.factor == 1 and scaling.adds_nothing:
        return scaling.x
    return b.activate(scaling.x, "LINEAR", scaling.factor, scaling.addend)


def undo(b: Rewriter, value: Value, function: str, *parameters: float) -> Value | None:
    """The input, if `value` comes from that activation with those parameters."""
    node = b.producers.get(value)
    if function == "LINEAR":
        scaling = scaling_of(b, node)
        return scaling.x if scaling and _are([scaling.factor, scaling.addend], *parameters) else None
    if (
        node
        and node.operator.name == "activation"
        and keeps_float_type(b, node)
        and node.descriptor.function == function
    ):
        return node.inputs["input"] if _are(node.descriptor.parameters, *parameters) else None
    return None


def _gated(b: Rewriter, node: Node, x: Value, gate: Value) -> Value | None:
    """x · gate, if the gate is a function of x that makes a known activation of the product."""
    factor = 1.0
    scaling = scaling_of(b, b.producers.get(x))
    if scaling and scaling.addend == 0 and b.readers[x] == 1:
        x, factor = scaling.x, scaling.factor
    logit = undo(b, gate, "LOGISTIC")
    steepening = logit and scaling_of(b, b.producers.get(logit))
    if steepening and steepening.x is x and steepening.addend == 0 and factor == 1:
        b.readers[x] -= 1
        return b.activate(x, "SWISH", steepening.factor)
    for function, gain, parts in _GATES:
        # Only the hard gates are plain arithmetic, with one right result. The curves are approximated either way.
        if function == "HARD_SWISH" and not b.may_round(node):
            continue
        value: Value | None = gate
        for part in parts:
            value = value and undo(b, value, *part)
        if value is x and _is_normal(factor * gain):
            b.readers[x] -= 1
            factor = 1 if _are([factor * gain], 1) else factor * gain
            return _linear(b, _Scaling(b.activate(x, function), factor))
    return None


def _are(numbers: Sequence[float], *expected: float) -> bool:
    return all(math.isclose(x, y, rel_tol=2e-7) for x, y in zip(numbers, expected, strict=False))


# An activation, how many times it x · gate is, and the gate's parts from its last back to x.
_GATES: list[tuple[str, float, list[tuple[Any, ...]]]] = [
    ("SWISH", 1, [("LOGISTIC",)]),
    ("HARD_SWISH", 1, [("HARD_SIGMOID", 1 / 6, 0.5)]),
    ("HARD_SWISH", 6, [("LU_BOUNDED_RELU", 6, 0), ("LINEAR", 1, 3)]),
    ("HARD_SWISH", 1, [("LINEAR", 1 / 6, 0), ("LU_BOUNDED_RELU", 6, 0), ("LINEAR", 1, 3)]),
    ("GELU", 2, [("LINEAR", 1, 1), ("ERF",), ("LINEAR", 0.5**0.5, 0)]),
    ("GELU", 1, [("LINEAR", 0.5, 0), ("LINEAR", 1, 1), ("ERF",), ("LINEAR", 0.5**0.5, 0)]),
]


def find_channel_shuffle(b: Rewriter, node: Node) -> Value | None:
    """Exporters split the channels' axis in two, swap those, and join them again. One node can keep any layout."""
    swap = b.made_by(node.inputs["input"], "permute", alone=True)
    split = swap and b.made_by(swap.inputs["input"], "retag")
    if not swap or not split or order_of(swap) != [0, 2, 1, 3, 4]:
        return None
    x, (items, groups, each, *size) = split.inputs["input"], split.output.info.shape
    if not x.info.size or not x.info.shape == node.output.info.shape == (items, groups * each, *size):
        return None
    return None if x.info.quantization_axis is not None else b("channel_shuffle", x, num_groups=groups, axis=1)
