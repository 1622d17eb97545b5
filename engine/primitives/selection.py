"""Picking elements by index or by rank."""

from dataclasses import dataclass

from engine.primitives.axes import Along
from engine.primitives.base import Primitive, Value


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
