"""The operators that exporters use on sizes. They run while planning, and some only then."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from schemas import UnsupportedError
from schemas.values import Array

_MOST_ELEMENTS = 1 << 26


def _modest(count: float) -> None:
    if count > _MOST_ELEMENTS:
        raise UnsupportedError(f"expected a constant of at most {_MOST_ELEMENTS:,} elements, got {count:,.0f}")


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _filled(shape: Array, value: Array | None = None) -> Array:
    _modest(math.prod(shape.tolist()))
    return np.full(shape, np.float32(0) if value is None else value.reshape(()))


def _range(start: Array, limit: Array, delta: Array) -> Array:
    _modest(count := max(0, math.ceil((limit.item() - start.item()) / delta.item())))
    return np.asarray(start.item() + np.arange(count) * delta.item(), start.dtype)


def _product(x: Array, axes: Any = (), keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    return x.prod(tuple(axes) if len(axes) or noop_with_empty_axes else None, x.dtype, keepdims=bool(keepdims))


def _broadcasting(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*operands: Array, **attributes: Any) -> Any:
        _modest(math.prod(np.broadcast_shapes(*(x.shape for x in operands))))
        return function(*operands, **attributes)

    return apply


_BY_ELEMENT: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": _divide,
    "Mod": lambda a, b, fmod=0: np.fmod(a, b) if fmod else a % b,
    "Pow": lambda a, b: (a.astype(np.float64) ** b).astype(a.dtype),
    "Min": lambda *xs: reduce(np.minimum, xs),
    "Max": lambda *xs: reduce(np.maximum, xs),
    "Abs": np.abs,
    "Neg": np.negative,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sin": np.sin,
    "Cos": np.cos,
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Not": np.logical_not,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Where": np.where,
}
FOLDED = {name: _broadcasting(function) for name, function in _BY_ELEMENT.items()}
FOLDED |= {"ConstantOfShape": _filled, "Range": _range, "ReduceProd": _product}
