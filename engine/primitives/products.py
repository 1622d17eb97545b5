"""Sums of products. A matrix product is a convolution with one tap."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from engine.primitives.axes import Slide
from engine.primitives.base import Primitive, Value
from schemas import ActivationLayerInfo, ConvolutionMethod, DataType
from schemas.values import Array

_MOST_LANES = 16
_READ_AHEAD_BYTES = 128


class Strides(NamedTuple):
    """Where a map or its weights lie in a value: the first element, and the stride of each axis, in elements."""

    start: int
    item: int
    row: int
    column: int
    channel: int


_NOWHERE = Strides(0, 0, 0, 0, 0)


class Scaling(NamedTuple):
    """8-bit operands lose their offsets, and their S32 sum s gives activation(F32(s) × factor) / divisor.

    An 8-bit target takes that rounded to even, plus its offset. An S32 target takes s.
    """

    source_offset: int
    weight_offsets: Array
    """One per output channel or one for all, as are the factors."""
    factors: Array
    divisor: float = 1
    target_offset: int = 0


@dataclass(frozen=True)
class Convolve(Primitive):
    """Each output channel's sum of products over a window and over its group's channels, plus its bias.

    Elements outside the source count as zero. With a `scaling`, the source and weights are 8-bit and the bias is S32.
    Without, the bias is F32, and the source and target are F32 or F16. The weights then have the type that the sums are
    taken in: F32, or F16 on a back end that computes in it.
    """

    source: Value
    weights: Value
    bias: Value | None
    target: Value
    activation: ActivationLayerInfo
    scaling: Scaling | None
    items: int
    rows: Slide
    columns: Slide
    groups: int
    channels: int
    """The input channels of one group. The output channels are those of one group too."""
    output_channels: int
    source_strides: Strides
    weight_strides: Strides
    """Their items are output channels."""
    target_strides: Strides
    weights_per_item: int = 0
    """The stride to the next item's weights, or 0 if all share them."""
    method: ConvolutionMethod = ConvolutionMethod.AUTO
    winograd_tile: int = 0
    """0 leaves it to the back end."""
    addend: Value | None = None
    """Floats like the target, added after the activation. Only `with_epilogues` gives a convolution one."""
    addend_strides: Strides = _NOWHERE
    bounds: tuple[float, float] = (-math.inf, math.inf)
    """What the sum with the addend is clamped to."""

    def flattened(self) -> "Convolve":
        """Without a window, rows and items that follow each other are just more columns."""
        if any(slide != Slide.still(slide.size) for slide in (self.rows, self.columns)):
            return self
        maps, items, columns = (
            (self.source_strides, self.target_strides, self.addend_strides),
            self.items,
            self.columns.size,
        )
        if self.rows.size > 1 and any(strides.row != columns * strides.column for strides in maps):
            return self
        columns *= self.rows.size
        if not self.weights_per_item and all(strides.item == columns * strides.column for strides in maps):
            items, columns = 1, columns * items
        return replace(self, items=items, rows=Slide.still(1), columns=Slide.still(columns))

    @property
    def depth(self) -> int:
        """The products in each sum."""
        return self.rows.taps * self.columns.taps * self.channels

    @property
    def suits_winograd(self) -> bool:
        windows = {(slide.taps, slide.stride, slide.dilation) for slide in (self.rows, self.columns)}
        return windows == {(3, 1, 1)} and self.groups == 1 and self.scaling is None

    def tiles(self, side: int) -> int:
        """How many squares of `side` elements cover the target."""
        return self.items * -(-self.rows.outputs // side) * -(-self.columns.outputs // side)

    @property
    def is_depthwise(self) -> bool:
        return self.channels == self.output_channels == 1 and not self.weights_per_item

    @property
    def scratch_bytes(self) -> int:
        return 4 * 256 * self.depth

    @property
    def packed_bytes(self) -> int:
        """About the most that the weights take as the CPU reads them: widened, in whole vectors, or transformed."""
        output_channels, sets = self.output_channels, self.groups * (self.items if self.weights_per_item else 1)
        may_take_gemm = self.method is ConvolutionMethod.GEMM or self.weights.info.data_type is DataType.F16
        if self.is_depthwise and not may_take_gemm:
            output_channels, sets = self.groups, 1
        depth = self.depth
        if self.suits_winograd and self.method in (ConvolutionMethod.AUTO, ConvolutionMethod.WINOGRAD):
            depth *= 4
        if self.scaling:  # Each row of a window is filled up to whole words, and a panel of ones may follow.
            output_channels, depth = output_channels + _MOST_LANES, depth + 8 * self.rows.taps * self.columns.taps
        itemsize = 2 if self.scaling and self.method is not ConvolutionMethod.DIRECT else 4
        return itemsize * sets * (output_channels + -output_channels % _MOST_LANES) * depth + _READ_AHEAD_BYTES
