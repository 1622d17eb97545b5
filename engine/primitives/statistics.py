"""The mean and the standard deviation of a whole tensor."""

from dataclasses import dataclass

from engine.primitives.base import Primitive, Value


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
    """The statistics of bytes with one scale, from exact sums, for the `wanted` ones of interleaved `channels`."""

    source: Value
    mean: Value
    stddev: Value
    sum: Value
    sum_squared: Value
    window: Window
    channels: int
    wanted: tuple[int, ...]
