"""Work on each element, and along axes."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.onnx import converts
from engine.primitives import Value
from schemas import InvalidRequestError, UnsupportedError
from schemas.data_type import ALL_INTEGERS, FLOATS

# The function, and its a and b unless the attributes alpha and beta give them.
_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    "LeakyRelu": ("LEAKY_RELU", 0.01),
    "Elu": ("ELU",),
    "Sigmoid": ("LOGISTIC",),
    "HardSigmoid": ("HARD_SIGMOID", 0.2),
    "HardSwish": ("HARD_SWISH",),
    "Swish": ("SWISH",),
    "Tanh": ("TANH",),
    "Softplus": ("SOFT_RELU",),
    "Sqrt": ("SQRT",),
    "Exp": ("EXP",),
    "Log": ("LOG",),
    "Erf": ("ERF",),
    "Floor": ("FLOOR",),
    "Ceil": ("CEIL",),
    "Round": ("ROUND",),
    "Sin": ("SIN",),
    "Cos": ("COS",),
}
# The reduction, and the activation after it.
_REDUCTIONS = {
    "ReduceSum": ("SUM", None),
    "ReduceMean": ("MEAN", None),
    "ReduceProd": ("PROD", None),
    "ReduceMin": ("MIN", None),
    "ReduceMax": ("MAX", None),
    "ReduceSumSquare": ("SUM_SQUARE", None),
    "ReduceL1": ("SUM", None),
    "ReduceL2": ("SUM_SQUARE", "SQRT"),
    "ReduceLogSum": ("SUM", "LOG"),
}


@converts("Add", "Sub", "Mul", "PRelu")
def binary(b: Builder, x: Value, y: Value, *, op: str) -> Value:
    return b("elementwise", x, y, operation=op.upper(), convert_policy="WRAP")


@converts("Div")
def division(b: Builder, x: Value, y: Value) -> Value:
    return shared.divided(b, x, y)


@converts("Mod", fmod=(0, 1))
def remainder(b: Builder, x: Value, y: Value, *, fmod: int = 0) -> Value:
    return shared.divided(b, x, y, "FMOD" if fmod else "MOD")


@converts("Min", "Max")
def extreme(b: Builder, *operands: Value, op: str) -> Value:
    return reduce(partial(binary, b, op=op), operands)


@converts("Sum", "Mean", in_f32=True)
def total(b: Builder, *operands: Value, op: str) -> Value:
    y = reduce(partial(binary, b, op="Add"), operands)
    return b.apply("DIV", y, len(operands)) if op == "Mean" else y


@converts("Pow", in_f32=True)
def power(b: Builder, x: Value, exponent: Value) -> Value:
    return shared.raised(b, x, exponent)


@converts(*_ACTIVATIONS)
def activation(b: Builder, x: Value, *, op: str, alpha: float | None = None, beta: float | None = None) -> Value:
    function, first, second, *_ = _ACTIVATIONS[op] + (None, None)
    return b.activate(x, function, first if alpha is None else alpha, second if beta is None else beta)


@converts("Relu")
def rectifier(b: Builder, x: Value) -> Value:
    return b.apply("MAX", x, 0) if x.info.data_type in ALL_INTEGERS else b.activate(x, "RELU")


@converts("Neg")
def opposite(b: Builder, x: Value) -> Value:
    if x.info.data_type in ALL_INTEGERS:
        return binary(b, b.constant(0, x.info.data_type), x, op="Sub")
    return b.activate(x, "LINEAR", -1, -0.0)


@converts("Abs")
def magnitude(b: Builder, x: Value) -> Value:
    if x.info.data_type in ALL_INTEGERS:
        return b("elementwise", x, b.constant(0, x.info.data_type), operation="ABS_DIFF", convert_policy="WRAP")
    return b.activate(x, "ABS")


@converts("Sign")
def sign(b: Builder, x: Value) -> Value:
    return shared.sign(b, x)


@converts("Tan", in_f32=True)
def tangent(b: Builder, x: Value) -> Value:
    return b.apply("DIV", b.activate(x, "SIN"), b.activate(x, "COS"))


@converts("ThresholdedRelu")
def thresholded(b: Builder, x: Value, *, alpha: float = 1) -> Value:
    return b.select(b.compare("GREATER", x, alpha), x, 0)


@converts("Clip")
def clip(b: Builder, x: Value, min: float | None = None, max: float | None = None) -> Value:
    """A bound that is left out is the type's finite limit. Where the bounds cross, `max` holds."""
    dtype = x.info.data_type.dtype
    if dtype.kind == "b":
        raise UnsupportedError("expected numbers, got BOOL", "input")
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    least, greatest = np.array([limits.min, limits.max], dtype).tolist()
    low, high = least if min is None else min, greatest if max is None else max
    if x.info.data_type in FLOATS and -math.inf < low <= high < math.inf:
        return b.activate(x, "LU_BOUNDED_RELU", high, low)
    if dtype.kind != "f" and not (least <= low <= greatest and least <= high <= greatest):
        raise InvalidRequestError(f"expected bounds that {x.info.data_type} holds, got {low} and {high}")
    return b.apply("MIN", b.apply("MAX", x, low), high)


@converts("Reciprocal")
def reciprocal(b: Builder, x: Value) -> Value:
    return b.apply("DIV", b.constant(1, x.info.data_type), x)


@converts("Softsign", in_f32=True)
def softsign(b: Builder, x: Value) -> Value:
    return b.apply("DIV", x, b.apply("ADD", b.activate(x, "ABS"), 1))


@converts("Mish", in_f32=True)
def mish(b: Builder, x: Value) -> Value:
    return b.apply("MUL", b.activate(b.activate(x, "SOFT_RELU"), "TANH"), x)


@converts("Selu", in_f32=True)
def selu(b: Builder, x: Value, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Value:
    return b.apply("MUL", b.activate(x, "ELU", alpha), gamma)


@converts("Gelu", in_f32=True, approximate=("none", "tanh"))
def gelu(b: Builder, x: Value, *, approximate: str = "none") -> Value:
    return shared.gelu(b, x, approximate == "tanh")


@converts("Softmax", "LogSoftmax")
def softmax(b: Builder, x: Value, *, op: str, opset: int, axis: int | None = None) -> Value:
    along = partial(b, "softmax") if op == "Softmax" else partial(shared.log_softmax, b)
    if opset >= 13:
        return along(x, axis=-1 if axis is None else axis)
    rows = shared.flattened(b, x, shared.axis_in(x, 1 if axis is None else axis))
    return b.reshape(along(rows, axis=1), x.info.shape)


@converts("CumSum")
def running_sum(b: Builder, x: Value, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return b("cumulative_sum", x, axis=axis, exclusive=exclusive, reverse=reverse)


@converts(*_REDUCTIONS, "ReduceLogSumExp", in_f32=True)
def reduction(
    b: Builder, x: Value, axes: Sequence[int] = (), *, op: str, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Value:
    axes = axes or ([] if noop_with_empty_axes == 1 else list(range(x.info.rank)))
    if op == "ReduceLogSumExp":
        most, logarithm = shared.log_sum_exp(b, x, axes)
        y = b.apply("ADD", logarithm, most)
        return shared.squeezed(b, y, axes) if axes and keepdims != 1 else y
    operation, after = _REDUCTIONS[op]
    y = shared.reduced(b, magnitude(b, x) if op == "ReduceL1" else x, operation, axes, keepdims == 1)
    return b.activate(y, after) if after else y
