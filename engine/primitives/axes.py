"""Work along one axis of a tensor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from engine.primitives.base import Primitive, Value
from schemas import ReductionOperation


class Along(NamedTuple):
    """A tensor seen as [outer, length, inner]."""

    outer: int
    length: int
    inner: int

    @classmethod
    def of(cls, shape: Sequence[int], first: int, last: int | None = None) -> "Along":
        """Along the axes from `first` to `last`."""
        end = 1 + (first if last is None else last)
        return cls(math.prod(shape[:first]), math.prod(shape[first:end]), math.prod(shape[end:]))


@dataclass(frozen=True)
class Reduce(Primitive):
    """Of F32, or of integers of up to 32 bits, whose results saturate."""

    source: Value
    target: Value
    along: Along
    operation: ReductionOperation


@dataclass(frozen=True)
class Softmax(Primitive):
    """Of F32. `beta` is not negative."""

    source: Value
    target: Value
    along: Along
    beta: float


@dataclass(frozen=True)
class TopK(Primitive):
    """The `k` greatest stored values of each row, of up to 32 bits. NaN is the greatest of all."""

    source: Value
    greatest: Value
    indices: Value
    rows: int
    length: int
    k: int

    @property
    def scratch_bytes(self) -> int:
        return 32 * self.k * min(self.rows, 16)


@dataclass(frozen=True)
class Gather(Primitive):
    """Runs of `along.inner` bytes, by S32 indices. A negative one counts from the end; one outside gives `filler`."""

    source: Value
    indices: Value
    target: Value
    along: Along
    filler: int


@dataclass(frozen=True)
class Suppress(Primitive):
    """Non-maximum suppression on F32 boxes. What remains of `indices` is filled with −1."""

    boxes: Value
    scores: Value
    indices: Value
    classes: Value | None
    iou_threshold: float
    score_threshold: float

    @property
    def scratch_bytes(self) -> int:
        return 32 * self.scores.info.size
