"""Work on each element, and along axes. Plain integers wrap and truncate, as they do in C."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from tflite import ActivationFunctionType, TensorType

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.tflite import converts
from engine.primitives import Value
from schemas.data_type import FLOATS

FUSED: dict[str, Any] = {"fused_activation_function": range(ActivationFunctionType.SIGN_BIT + 1)}
"""Declares that an operator may have one. The reader applies it."""
INDEX_TYPES = (0, TensorType.INT32, TensorType.INT64)
"""For an option that gives a result's type. 0 leaves it unsaid."""

_FUSED_CLAMPS = {
    ActivationFunctionType.RELU: "RELU",
    ActivationFunctionType.RELU_N1_TO_1: "RELU_N1_TO_1",
    ActivationFunctionType.RELU6: "RELU6",
}
_BOUNDS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_0_TO_1": (0, 1), "RELU_N1_TO_1": (-1, 1)}
_FUNCTIONS = (
    "LOGISTIC",
    "TANH",
    "HARD_SWISH",
    "ELU",
    "SQRT",
    "RSQRT",
    "EXP",
    "LOG",
    "FLOOR",
    "CEIL",
    "ROUND",
    "SIN",
    "COS",
)
_REDUCTIONS = {
    "MEAN": "MEAN",
    "SUM": "SUM",
    "REDUCE_MIN": "MIN",
    "REDUCE_MAX": "MAX",
    "REDUCE_PROD": "PROD",
    "REDUCE_ALL": "MIN",
    "REDUCE_ANY": "MAX",
}
_DIVISIONS = {"DIV": "DIV", "FLOOR_DIV": "FLOOR_DIV", "FLOOR_MOD": "MOD"}


def clamped(b: Builder, x: Value, fused: int) -> Value:
    """LiteRT fuses only the activations that clamp, and passes over the others."""
    return relu(b, x, op=_FUSED_CLAMPS[fused]) if fused in _FUSED_CLAMPS else x


@converts("ADD", "SUB", "MUL", "PRELU", **FUSED)
def binary(b: Builder, x: Value, y: Value, *, op: str) -> Value:
    if x.info.data_type in FLOATS:
        return b.apply(op, x, y)
    return b("elementwise", x, y, operation=op, convert_policy="WRAP")


@converts("MINIMUM", "MAXIMUM")
def extreme(b: Builder, x: Value, y: Value, *, op: str) -> Value:
    return binary(b, x, y, op="MIN" if op == "MINIMUM" else "MAX")


@converts("ADD_N")
def add_n(b: Builder, *operands: Value) -> Value:
    return reduce(partial(binary, b, op="ADD"), operands)


@converts(*_DIVISIONS, **FUSED)
def divide(b: Builder, x: Value, y: Value, *, op: str) -> Value:
    return shared.divided(b, x, y, _DIVISIONS[op])


@converts("POW")
def power(b: Builder, x: Value, y: Value) -> Value:
    return shared.raised(b, x, y)


@converts("SQUARE")
def square(b: Builder, x: Value) -> Value:
    return b.activate(x, "SQUARE") if x.info.data_type in FLOATS else binary(b, x, x, op="MUL")


@converts("SQUARED_DIFFERENCE")
def squared_difference(b: Builder, x: Value, y: Value) -> Value:
    return square(b, binary(b, x, y, op="SUB"))


@converts("NEG")
def negate(b: Builder, x: Value) -> Value:
    if x.info.data_type in FLOATS:
        return b.activate(x, "LINEAR", -1, -0.0)
    return binary(b, b.constant(0, x.info.data_type), x, op="SUB")


@converts("ABS")
def absolute(b: Builder, x: Value) -> Value:
    return b.activate(x, "ABS") if x.info.data_type in FLOATS else binary(b, x, negate(b, x), op="MAX")


@converts(*_BOUNDS)
def relu(b: Builder, x: Value, *, op: str) -> Value:
    low, high = _BOUNDS[op]
    if x.info.data_type not in FLOATS:
        low = low if x.info.data_type.dtype.kind == "i" else 0
        x = binary(b, x, b.constant(low, x.info.data_type), op="MAX")
        return x if high is None else binary(b, x, b.constant(high, x.info.data_type), op="MIN")
    if high is None:
        return b.activate(x, "RELU")
    return b.activate(x, "LU_BOUNDED_RELU", high, low) if low else b.activate(x, "BOUNDED_RELU", high)


@converts(*_FUNCTIONS)
def function(b: Builder, x: Value, *, op: str) -> Value:
    return b.activate(x, op)


@converts("LEAKY_RELU")
def leaky_relu(b: Builder, x: Value, *, alpha: float = 0) -> Value:
    return b.activate(x, "LEAKY_RELU", alpha)


@converts("GELU")
def gelu(b: Builder, x: Value, *, approximate: bool = False) -> Value:
    return shared.gelu(b, x, approximate)


@converts("SIGN")
def sign(b: Builder, x: Value) -> Value:
    return shared.sign(b, x)


@converts(*_REDUCTIONS)
def reduction(b: Builder, x: Value, axes: Sequence[int], *, op: str, keep_dims: bool = False) -> Value:
    return shared.reduced(b, x, _REDUCTIONS[op], axes if x.info.rank else (), keep_dims)


@converts("CUMSUM")
def running_sum(b: Builder, x: Value, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return b("cumulative_sum", x, axis=axis, exclusive=exclusive, reverse=reverse)


@converts("ARG_MIN", "ARG_MAX", output_type=INDEX_TYPES)
def place_of_extreme(b: Builder, x: Value, axis: int, *, op: str) -> Value:
    return shared.reduced(b, x, op, [axis], False)
