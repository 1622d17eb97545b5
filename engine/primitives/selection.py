"""Picking elements by index or by rank."""

from dataclasses import dataclass

from engine.primitives.axes import Along
from engine.primitives.base import Primitive, Value
from schemas import ScatterFunction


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
    """Non-maximum suppression on F32 boxes [items, count, 4], for each row of scores [items, lists, count].

    What remains of each row of `indices` is filled with −1.
    """

    boxes: Value
    scores: Value
    indices: Value
    classes: Value | None
    iou_threshold: float
    score_threshold: float
    items: int
    lists: int

    @property
    def count(self) -> int:
        return self.scores.info.size // (self.items * self.lists)

    @property
    def most(self) -> int:
        return self.indices.info.size // (self.items * self.lists)

    @property
    def scratch_bytes(self) -> int:
        return 32 * self.count * min(self.items * self.lists, 16)


@dataclass(frozen=True)
class Locate(Primitive):
    """Turns each tuple of S32 coordinates into one place, or into the least S32 if it lies outside `sizes`.

    A negative coordinate counts from the end. The place is the sum of the coordinates times `strides`, and of the
    tuple's own position in an array of the shape `counts` times `steps`.
    """

    coordinates: Value
    places: Value
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    counts: tuple[int, ...]
    steps: tuple[int, ...]


@dataclass(frozen=True)
class Scatter(Primitive):
    """Applies each run of `updates` to the run of `target` at its S32 place, in order. A negative place has none.

    UPDATE takes any type, and the others F32 or S64, which wraps.
    """

    places: Value
    updates: Value
    target: Value
    function: ScatterFunction

    @property
    def run(self) -> int:
        return self.updates.info.size // self.places.info.size


@dataclass(frozen=True)
class ListNonZero(Primitive):
    """The S32 coordinates of each byte that is not 0, a row for each. The rows that remain are filled with −1."""

    flags: Value
    coordinates: Value
