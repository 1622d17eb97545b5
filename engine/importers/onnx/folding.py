"""The operators that exporters use on sizes. They run while planning, and some only then."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.converters import Converters
from engine.operators.common.checks import broadcast_shape
from engine.primitives import Value
from schemas import DataType, InvalidRequestError, TensorInfo, UnsupportedError
from schemas.values import Array

FOLDED = Converters()

_MOST_ELEMENTS = 1 << 26
_OF_ONE: dict[str, Callable[[Array], Any]] = {
    "Abs": np.abs,
    "Neg": np.negative,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sin": np.sin,
    "Cos": np.cos,
}
_OF_TWO: dict[str, Callable[[Array, Array], Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
}
_OF_ANY_TYPE: dict[str, Callable[[Array, Array], Any]] = {"Equal": np.equal, "And": np.logical_and, "Or": np.logical_or}


def _require_modest(count: float) -> None:
    if count > _MOST_ELEMENTS:
        raise UnsupportedError(f"expected a constant of at most {_MOST_ELEMENTS:,} elements, got {count:,.0f}")


def _require_broadcast(*operands: Array) -> None:
    shape: tuple[int, ...] = ()
    for index, x in enumerate(operands):
        shape = broadcast_shape(str(index), x.shape, shape)
    _require_modest(math.prod(shape))


def _require_numbers(*operands: Array) -> None:
    """Refuses operands that are not numbers of one type."""
    if len({x.dtype for x in operands}) > 1 or operands[0].dtype.kind == "b":
        types = " and ".join(dict.fromkeys(DataType.of(x.dtype) for x in operands))
        raise InvalidRequestError(f"expected numbers of one type, got {types}")


@FOLDED(*_OF_ONE)
def unary(b: Builder, x: Array, *, op: str) -> Value:
    _require_numbers(x)
    return b.constant(_OF_ONE[op](x))


@FOLDED("Not")
def negation(b: Builder, x: Array) -> Value:
    return b.constant(np.logical_not(x))


@FOLDED(*_OF_TWO, *_OF_ANY_TYPE)
def binary(b: Builder, x: Array, y: Array, *, op: str) -> Value:
    _require_broadcast(x, y)
    if op in _OF_ANY_TYPE:
        return b.constant(_OF_ANY_TYPE[op](x, y))
    _require_numbers(x, y)
    return b.constant(_OF_TWO[op](x, y))


@FOLDED("Div", "Mod")
def division(b: Builder, x: Array, y: Array, *, op: str, fmod: int = 0) -> Value:
    _require_broadcast(x, y)
    _require_numbers(x, y)
    if x.dtype.kind != "f" and not y.all():
        raise InvalidRequestError("an integer is divided by zero")
    if op == "Mod":
        return b.constant(np.fmod(x, y) if fmod else x % y)
    return b.constant(x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y)


@FOLDED("Pow")
def power(b: Builder, x: Array, exponent: Array) -> Value:
    _require_broadcast(x, exponent)
    if x.dtype.kind in "iu" and exponent.size == 1 and exponent.item() in (2, 3):
        return b.constant(x ** exponent.astype(x.dtype))  # ONNX Runtime multiplies these out, and F64 would round.
    return b.constant((x.astype(np.float64) ** exponent).astype(x.dtype))


@FOLDED("Min", "Max")
def extreme(b: Builder, *operands: Value, op: str) -> Value:
    arrays = [b.known(x) for x in operands]
    _require_broadcast(*arrays)
    _require_numbers(*arrays)
    return b.constant(reduce(np.minimum if op == "Min" else np.maximum, arrays))


@FOLDED("Where")
def choice(b: Builder, condition: Array, x: Array, y: Array) -> Value:
    _require_broadcast(condition, x, y)
    return b.constant(np.where(condition, x, y))


@FOLDED("ConstantOfShape")
def filled(b: Builder, shape: Sequence[int], *, value: Array | None = None) -> Value:
    value = np.zeros(1, np.float32) if value is None else value.ravel()
    shared.require_count(value, 1, "value")
    _require_modest(TensorInfo.parse({"data_type": DataType.of(value.dtype), "shape": shape}).size)
    return b.constant(np.full(shape, value[0]))


@FOLDED("Range")
def progression(b: Builder, start: Array, limit: Array, delta: Array) -> Value:
    _require_numbers(start, limit, delta)
    if not all(x.size == 1 and np.isfinite(x).all() for x in (start, limit, delta)) or not delta.item():
        raise InvalidRequestError(
            "expected one finite number each for start, limit and delta, and a delta that is not 0"
        )
    _require_modest(count := max(0, (limit.item() - start.item()) / delta.item()))
    # Each element is the one before plus `delta`, with that sum's rounding. F16 is summed in F32.
    terms = np.full(math.ceil(count), delta.item(), np.float32 if start.dtype == np.float16 else start.dtype)
    terms[:1] = start.item()
    return b.constant(terms.cumsum(dtype=terms.dtype).astype(start.dtype))


@FOLDED("ReduceProd", in_f32=True)
def product(
    b: Builder, x: Array, axes: Sequence[int] = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Value:
    along = tuple(shared.distinct_axes(axes, x.ndim)) if axes or noop_with_empty_axes == 1 else None
    y = x.prod(along, x.dtype, keepdims=keepdims == 1)
    if x.dtype.kind in "iu":  # They saturate, as the other reductions do.
        limits, real = np.iinfo(x.dtype), x.prod(along, np.float64, keepdims=keepdims == 1)
        y = np.where(real >= limits.max, limits.max, np.where(real <= limits.min, limits.min, y))
    return b.constant(y)
