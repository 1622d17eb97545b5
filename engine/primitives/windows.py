"""Work on a window that slides over a map."""

from dataclasses import dataclass
from typing import NamedTuple

from engine.primitives.base import Primitive, Value, scratch_for_threads
from schemas import ReductionOperation


class Slide(NamedTuple):
    """Along one axis of `size` cells, output i reads cell i·stride + tap·dilation − before for each of `taps`."""

    size: int
    outputs: int
    taps: int = 1
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1

    @classmethod
    def still(cls, size: int) -> "Slide":
        return cls(size, size)


@dataclass(frozen=True)
class Pool(Primitive):
    """Over [items, rows, columns, channels] of F32. MAX also takes 8-bit values."""

    source: Value
    target: Value
    items: int
    rows: Slide
    columns: Slide
    channels: int
    operation: ReductionOperation
    """MAX, SUM or SUM_SQUARE."""
    mean: bool = False
    """Divide by the window's cells inside the padded input, or with `exclude_padding` inside the input."""
    exclude_padding: bool = False

    @property
    def scratch_bytes(self) -> int:
        return 8 * self.columns.size * self.channels * min(self.items * self.rows.outputs, 16)


@dataclass(frozen=True)
class PoolRegions(Primitive):
    """The maxima of each region's bins. Both maps are F32 with channels last. `regions` has a row per ROI."""

    source: Value
    regions: Value
    target: Value
    scale: float

    @property
    def scratch_bytes(self) -> int:
        _, _, width, channels = self.source.info.shape
        return scratch_for_threads(4 * width * channels)
