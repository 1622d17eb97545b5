"""Work on each element, and along axes."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.converters import integers
from engine.importers.onnx import converts
from engine.primitives import Value
from schemas.data_type import FLOATS

_OPERATIONS = {"Sum": "ADD", "Mean": "ADD", "PRelu": "PRELU"}
# The function, and its a and b unless the attributes alpha and beta give them.
_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    "Relu": ("RELU",),
    "LeakyRelu": ("LEAKY_RELU", 0.01),
    "Elu": ("ELU",),
    "Sigmoid": ("LOGISTIC",),
    "HardSigmoid": ("HARD_SIGMOID", 0.2),
    "HardSwish": ("HARD_SWISH",),
    "Swish": ("SWISH",),
    "Tanh": ("TANH",),
    "Softplus": ("SOFT_RELU",),
    "Abs": ("ABS",),
    "Neg": ("LINEAR", -1, -0.0),
    "Sqrt": ("SQRT",),
    "Exp": ("EXP",),
    "Log": ("LOG",),
    "Erf": ("ERF",),
}
# The activation before, the reduction, and the activation after.
_REDUCTIONS = {
    "ReduceSum": (None, "SUM", None),
    "ReduceMean": (None, "MEAN", None),
    "ReduceMin": (None, "MIN", None),
    "ReduceMax": (None, "MAX", None),
    "ReduceSumSquare": (None, "SUM_SQUARE", None),
    "ReduceL1": ("ABS", "SUM", None),
    "ReduceL2": (None, "SUM_SQUARE", "SQRT"),
    "ReduceLogSum": (None, "SUM", "LOG"),
}


@converts("Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Mean", "PRelu")
def _(b: Builder, *operands: Value, op: str) -> Value:
    operation = _OPERATIONS.get(op, op.upper())
    y = reduce(
        lambda first, second: b("elementwise", first, second, operation=operation, convert_policy="WRAP"), operands
    )
    return b.apply("DIV", y, len(operands)) if op == "Mean" else y


@converts("Pow")
def _(b: Builder, x: Value, exponent: Value) -> Value:
    return b.apply("POWER", x, b.cast(exponent, x.info.data_type))


@converts(*_ACTIVATIONS)
def activation(b: Builder, x: Value, *, op: str, alpha: float | None = None, beta: float | None = None) -> Value:
    function, first, second, *_ = _ACTIVATIONS[op] + (None, None)
    return b.activate(x, function, first if alpha is None else alpha, second if beta is None else beta)


@converts("Clip")
def _(b: Builder, x: Value, min: Any = -math.inf, max: Any = math.inf) -> Value:
    low, high = np.asarray(min).item(), np.asarray(max).item()
    if x.info.data_type in FLOATS and math.isfinite(low) and math.isfinite(high):
        return b.activate(x, "LU_BOUNDED_RELU", high, low)
    x = b.apply("MAX", x, low) if low != -math.inf else x
    return b.apply("MIN", x, high) if high != math.inf else x


@converts("Reciprocal")
def _(b: Builder, x: Value) -> Value:
    return b.apply("DIV", b.constant(1, x.info.data_type), x)


@converts("Softsign")
def _(b: Builder, x: Value) -> Value:
    return b.apply("DIV", x, b.apply("ADD", b.activate(x, "ABS"), 1))


@converts("Mish")
def _(b: Builder, x: Value) -> Value:
    return b.apply("MUL", b.activate(b.activate(x, "SOFT_RELU"), "TANH"), x)


@converts("Selu")
def _(b: Builder, x: Value, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Value:
    return b.apply("MUL", b.activate(x, "ELU", alpha), gamma)


@converts("Gelu", approximate=("none", "tanh"))
def _(b: Builder, x: Value, *, approximate: str = "none") -> Value:
    return shared.gelu(b, x, approximate == "tanh")


@converts("Softmax", "LogSoftmax")
def softmax(b: Builder, x: Value, *, op: str, opset: int, axis: int | None = None) -> Value:
    along = partial(b, "softmax") if op == "Softmax" else partial(shared.log_softmax, b)
    if opset >= 13:
        return along(x, axis=-1 if axis is None else axis)
    return b.reshape(along(shared.flattened(b, x, 1 if axis is None else axis), axis=1), x.info.shape)


@converts(*_REDUCTIONS, "ReduceLogSumExp")
def _(b: Builder, x: Value, axes: Any = (), *, op: str, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Value:
    axes = integers(axes) or ([] if noop_with_empty_axes else list(range(x.info.rank)))
    if op == "ReduceLogSumExp":
        most, logarithm = shared.log_sum_exp(b, x, axes)
        y = b.cast(b.apply("ADD", logarithm, most), x.info.data_type)
        return shared.squeezed(b, y, axes) if axes and not keepdims else y
    before, operation, after = _REDUCTIONS[op]
    y = shared.reduced(b, b.activate(x, before) if before else x, operation, axes, bool(keepdims))
    return b.activate(y, after) if after else y
