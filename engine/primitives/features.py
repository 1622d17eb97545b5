"""Corners, optical flow and histograms of oriented gradients, of grey U8 images.

A detector writes `count` entries in any order. Each is two U32: the bits of a score, and y·2^16 + x.
"""

from dataclasses import dataclass
from typing import NamedTuple

from engine.primitives.base import Primitive, Value, scratch_for_threads
from engine.primitives.filters import Area


@dataclass(frozen=True)
class Harris(Primitive):
    """The peaks of (AB − C² − sensitivity·(A + B)²)·factor above `threshold`, all in F32.

    A, B and C sum products of whole gradients down and then across, each time from the middle outward in pairs.
    """

    source: Value
    entries: Value
    count: Value
    size: int
    block: int
    sensitivity: float
    factor: float
    threshold: float
    area: Area
    outside: int | None

    @property
    def scratch_bytes(self) -> int:
        return scratch_for_threads((2 * self.size + 8 * self.block + 48) * self.source.info.shape[1])


@dataclass(frozen=True)
class Fast(Primitive):
    """A score is a corner's strength plus 1. `area` keeps 3 pixels from the edge, and 4 for `only_peaks`."""

    source: Value
    entries: Value
    count: Value
    threshold: int
    only_peaks: bool
    area: Area


@dataclass(frozen=True)
class Track(Primitive):
    """One level of Lucas-Kanade, on packed matrices of key points. `target` may be `guesses`.

    Points are multiplied by `scale`, and guesses by `gain`. Only the level whose `scale` is 1 loses points.
    """

    old: Value
    new: Value
    points: Value
    guesses: Value
    target: Value
    scale: float
    gain: float
    side: int
    iterations: int
    epsilon: float
    outside: int | None


class Tiling(NamedTuple):
    """`rows` by `columns` windows of `height` by `width`, over a grid whose entries have `depth` values."""

    rows: int
    columns: int
    height: int
    width: int
    step_y: int
    step_x: int
    grid_width: int
    depth: int

    @classmethod
    def of(cls, grid: tuple[int, ...], window: tuple[int, ...], steps: tuple[int, ...]) -> "Tiling":
        """`grid` is its height, width and depth."""
        rows, columns = (max(0, (grid[axis] - window[axis]) // steps[axis] + 1) for axis in (0, 1))
        # A step that is never taken must not be too large for a kernel.
        return cls(rows, columns, window[0], window[1], min(steps[0], grid[0]), min(steps[1], grid[1]), *grid[1:])

    @property
    def size(self) -> int:
        """The values in a window."""
        return self.height * self.width * self.depth


@dataclass(frozen=True)
class HogCells(Primitive):
    """The target is F32 [rows, columns, bins]. With `folded`, the bins split half a turn."""

    source: Value
    target: Value
    tiling: Tiling
    folded: bool
    outside: int | None

    @property
    def scratch_bytes(self) -> int:
        _, columns, bins = self.target.info.shape
        return scratch_for_threads(8 * columns * (bins + 1) + 24 * self.source.info.shape[1])

    @property
    def table_bytes(self) -> int:
        return 4 * self.source.info.shape[1]


@dataclass(frozen=True)
class HogBlocks(Primitive):
    """Each window of cells, normalized. If `cap` is finite, it is capped and normalized again."""

    cells: Value
    target: Value
    tiling: Tiling
    euclidean: bool
    cap: float


@dataclass(frozen=True)
class HogScores(Primitive):
    """Each window of blocks times `weights`, plus the last weight."""

    blocks: Value
    target: Value
    weights: Value
    tiling: Tiling
