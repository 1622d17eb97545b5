"""Maxima and means over windows."""

from dataclasses import dataclass

from engine.primitives.axes import Slide
from engine.primitives.base import Primitive, Value, scratch_for_threads
from schemas import ReductionOperation


@dataclass(frozen=True)
class Pool(Primitive):
    """Over [items, rows, columns, channels] of F32. MAX also takes 8-bit values.

    A back end that computes in F16 also takes F16, but for SUM_SQUARE.
    """

    source: Value
    target: Value
    items: int
    rows: Slide
    columns: Slide
    channels: int
    operation: ReductionOperation
    """MAX, SUM or SUM_SQUARE."""
    mean: bool = False
    """Divide by the window's elements inside the padded input, or with `exclude_padding` inside the input."""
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
