"""Counts and sums over an image."""

from dataclasses import dataclass

import numpy as np

from engine.primitives.base import Primitive, Value
from schemas.values import Array


@dataclass(frozen=True)
class CountValues(Primitive):
    """How often each of the 256 values comes, as U32."""

    source: Value
    counts: Value


@dataclass(frozen=True)
class Rebin(Primitive):
    """The target's bins split the `span` values from `offset` on."""

    counts: Value
    target: Value
    offset: int
    span: int

    @property
    def firsts(self) -> Array:
        """Bin b sums the counts from `firsts[b]` up to `firsts[b + 1]`."""
        bins = self.target.info.size
        return (self.offset - np.arange(bins + 1) * -self.span // bins).clip(0, 256)

    @property
    def table_bytes(self) -> int:
        return 24 * self.target.info.size


@dataclass(frozen=True)
class Equalize(Primitive):
    """The table of 256 bytes that spreads these counts evenly."""

    counts: Value
    table: Value


@dataclass(frozen=True)
class Integrate(Primitive):
    source: Value
    target: Value

    @property
    def scratch_bytes(self) -> int:
        height, width = self.source.info.shape
        return (height // 16 + 1) * 4 * (width + 64)


@dataclass(frozen=True)
class Extremes(Primitive):
    """Each side is a value, its count, and U32 [rank, capacity] for its first locations, x first. Rows are not padded.

    NaN is passed over, and is the value if nothing else came.
    """

    source: Value
    least: tuple[Value, ...]
    greatest: tuple[Value, ...]
