"""Comparisons, and work on truth values and on bits."""

import math

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.converters import integers
from engine.importers.onnx import converts
from engine.importers.onnx.shapes import data_type_of
from engine.primitives import Value
from schemas import DataType, InvalidRequestError
from schemas.tensor_info import MAX_RANK

_COMPARISONS = {
    "Equal": "EQUAL",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_EQUAL",
    "Less": "LESS",
    "LessOrEqual": "LESS_EQUAL",
}


@converts(*_COMPARISONS)
def comparison(b: Builder, x: Value, y: Value, *, op: str) -> Value:
    return b.compare(_COMPARISONS[op], x, y)


@converts("IsNaN")
def is_nan(b: Builder, x: Value) -> Value:
    return b("comparison", x, operation="IS_NAN")


@converts("IsInf")
def is_infinite(b: Builder, x: Value, *, detect_negative: bool = True, detect_positive: bool = True) -> Value:
    if detect_negative and detect_positive:
        return b("comparison", x, operation="IS_INF")
    if x.info.data_type.dtype.kind != "f":
        raise InvalidRequestError(f"expected floats, got {x.info.data_type}", "input")
    return b.compare("EQUAL", x, -math.inf if detect_negative else math.inf if detect_positive else math.nan)


@converts("And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def of_two(b: Builder, x: Value, y: Value, *, op: str) -> Value:
    return b("bitwise" if op.startswith("Bitwise") else "logical", x, y, operation=op.removeprefix("Bitwise"))


@converts("Not", "BitwiseNot")
def negation(b: Builder, x: Value, *, op: str) -> Value:
    return b("logical" if op == "Not" else "bitwise", x, operation="NOT")


@converts("BitShift", direction=("LEFT", "RIGHT"))
def shift(b: Builder, x: Value, y: Value, *, direction: str) -> Value:
    return b("bitwise", x, y, operation=f"{direction}_SHIFT")


@converts("Where")
def choice(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    return b.select(condition, x, y)


@converts("Trilu")
def triangle(b: Builder, x: Value, k: int = 0, *, upper: bool = True) -> Value:
    shared.require_rank(x, range(2, MAX_RANK + 1), "input")
    return b.select(b.compare("GREATER_EQUAL" if upper else "LESS_EQUAL", _diagonals(b, x), k), x, 0)


@converts("EyeLike")
def eye(b: Builder, x: Value, *, dtype: int = 0, k: int = 0) -> Value:
    shared.require_rank(x, [2], "input")
    return b.cast(b.compare("EQUAL", _diagonals(b, x), k), data_type_of(dtype) if dtype else x.info.data_type)


@converts("OneHot")
def one_hot(b: Builder, indices: Value, depth: float, values: Value, *, axis: int = -1) -> Value:
    (count,) = integers(np.trunc(depth))
    off, on = shared.split(b, b.reshape(values, [2]), 0, [1, 1])
    indices = b.cast(indices, DataType.S64)
    from_the_front = b.select(b.compare("LESS", indices, 0), b.apply("ADD", indices, count), indices)
    return shared.one_hot(b, from_the_front, count, on, off, axis)


def _diagonals(b: Builder, x: Value) -> Value:
    """How far right of the main diagonal each element of a matrix of `x` lies."""
    rows, columns = (shared.positions_along(b, x.info.shape[-2:], axis) for axis in (0, 1))
    return b.apply("SUB", columns, rows)
