"""Filters and edges. Sources are U8, and `outside` is what lies past the edge, or None for the nearest pixel."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.numerics.taps import nearest_between
from engine.primitives.base import Primitive, Value, scratch_for_threads
from schemas import DataType, NonLinearFilterFunction
from schemas.values import Array


class Area(NamedTuple):
    """The pixels that may hold a result. `bottom` and `right` lie just past them."""

    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def of(cls, rows: range, columns: range) -> "Area":
        return cls(rows.start, rows.stop, columns.start, columns.stop) if rows and columns else cls(0, 0, 0, 0)


@dataclass(frozen=True, eq=False)
class Correlate(Primitive):
    """A target for each of one or two integer matrices of one size. Sums are divided toward zero, and saturate."""

    source: Value
    targets: tuple[Value, ...]
    matrices: tuple[Array, ...]
    outside: int | None
    divisor: int = 1
    shrinks: bool = False
    """Whether the target is a pyramid's next level. The matrix is then the 5×5 Gaussian."""

    @property
    def kept(self) -> tuple[Array, Array] | None:
        """The rows and the columns that such a level takes."""
        return nearest_between(self.source.info.shape, self.targets[0].info.shape) if self.shrinks else None

    @property
    def scratch_bytes(self) -> int:
        return _rows_bytes(self.source, 2 * len(self.matrices[0]) + 3)

    @property
    def table_bytes(self) -> int:
        return 200 * sum(self.targets[0].info.shape[:2]) if self.shrinks else 0


@dataclass(frozen=True)
class Rank(Primitive):
    """`elements` are the (row, column) of a square of `side`."""

    source: Value
    target: Value
    function: NonLinearFilterFunction
    side: int
    elements: tuple[tuple[int, int], ...]
    outside: int | None

    @property
    def scratch_bytes(self) -> int:
        return _rows_bytes(self.source, self.side + 5)


@dataclass(frozen=True)
class Threshold(Primitive):
    """`inside` where `low` ≤ v ≤ `high`, and `low` is at most `high`. Rows are not padded."""

    source: Value
    target: Value
    low: int
    high: int
    inside: int
    outside: int


@dataclass(frozen=True)
class Magnitude(Primitive):
    """The length of S16 or S32 gradients whose rows are not padded."""

    x: Value
    y: Value
    target: Value
    euclidean: bool


@dataclass(frozen=True)
class Phase(Primitive):
    """The direction of S16 or S32 gradients: whole degrees modulo 180 if `folded`, and else 256 steps to the turn."""

    x: Value
    y: Value
    target: Value
    folded: bool


@dataclass(frozen=True)
class Canny(Primitive):
    """The thresholds are for |gx| + |gy|, or if `euclidean` for gx² + gy², and are under 2^53."""

    source: Value
    target: Value
    size: int
    euclidean: bool
    lower: int
    upper: int
    area: Area
    outside: int | None

    @property
    def scratch_bytes(self) -> int:
        height, width = self.source.info.shape
        return height * (width + 256) + _rows_bytes(self.source, 64)


def binomials(count: int) -> Array:
    return np.array([math.comb(count - 1, k) for k in range(count)])


def sobel(size: int) -> tuple[Array, Array]:
    """The matrices for x and for y."""
    across = np.outer(binomials(size), np.convolve(binomials(size - 1), [-1, 1]))
    return across, across.T


def sobel_type(size: int) -> DataType:
    """The narrowest that holds the gradients of bytes."""
    return DataType.S16 if size < 7 else DataType.S32


def _rows_bytes(image: Value, rows: int) -> int:
    """Kernels keep rows in up to 16 bits."""
    return scratch_for_threads(2 * rows * (image.info.size // image.info.shape[0]))
