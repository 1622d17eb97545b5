"""Copies, changes of storage, and statistics."""

from dataclasses import dataclass

from engine.moves import Move
from engine.primitives.base import Primitive, Value
from schemas import RoundingPolicy


@dataclass(frozen=True)
class Copy(Primitive):
    source: Value
    target: Value
    move: Move


@dataclass(frozen=True)
class Convert(Primitive):
    """From one storage to another through real values. A U8 side is spread over `ranges`. Rows are not padded."""

    source: Value
    target: Value
    ranges: Value | None = None
    rounding: RoundingPolicy = RoundingPolicy.TO_NEAREST_EVEN


@dataclass(frozen=True)
class FindRanges(Primitive):
    """The least and greatest finite real value of each batch item. Rows are not padded."""

    source: Value
    ranges: Value


@dataclass(frozen=True)
class Normalize(Primitive):
    """Instance normalization. `gamma` and `beta` are F32, and hold one value or one per channel."""

    source: Value
    gamma: Value
    beta: Value
    target: Value
    items: int
    channels: int
    pixels: int
    channels_last: bool
    epsilon: float


@dataclass(frozen=True)
class Window:
    """A rectangle of a tensor's storage, counted in elements."""

    first: int
    rows: int
    width: int
    stride: int


@dataclass(frozen=True)
class Statistics(Primitive):
    """The mean and standard deviation of the real values in a window."""

    source: Value
    mean: Value
    stddev: Value
    window: Window


@dataclass(frozen=True)
class ByteStatistics(Primitive):
    """The same for 8-bit values with one scale, from exact sums, for the `wanted` ones of interleaved `channels`."""

    source: Value
    mean: Value
    stddev: Value
    sum: Value
    sum_squared: Value
    window: Window
    channels: int
    wanted: tuple[int, ...]
