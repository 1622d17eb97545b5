"""Resizing and warping."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from engine.numerics.images import Plane
from engine.numerics.taps import Method, Taps
from engine.primitives.base import Primitive, Value, scratch_for_threads
from schemas import DataLayout, DataType, GridSampleDescriptor, PreprocessDescriptor, RoiAlignDescriptor, TensorInfo
from schemas.options import Precision
from schemas.values import Array

_BYTES_PER_TAP = 48  # Tables are spread over the channels, and both the plan and the kernel hold them.
_MOST_SPREAD_CHANNELS = 16  # Only a blend of bytes spreads them over more.


@dataclass(frozen=True)
class Sampling:
    """How a plane is read, for results of `size`, a height and a width."""

    plane: Plane
    size: tuple[int, int]
    make_taps: Callable[[], tuple[Taps, Taps]]
    is_wide: bool = False
    """Whether it is cubic or antialiased."""

    @cached_property
    def taps(self) -> tuple[Taps, Taps]:
        return self.make_taps()

    @property
    def rows(self) -> Taps:
        return self.taps[0]

    @property
    def columns(self) -> Taps:
        return self.taps[1]

    def method(self, source: Value) -> Method:
        return Method.of(self.rows, self.columns, source.info.data_type.dtype)

    @property
    def table_bytes(self) -> int:
        """No policy has more taps than two for each result and one for each pixel, or a wide one four times that."""
        plane, (height, width) = self.plane, self.size
        if plane.channels <= _MOST_SPREAD_CHANNELS:
            spread = (2 * width + plane.width) * plane.channels
        else:
            spread = plane.width + 2 * width * (plane.channels if plane.step == plane.channels else 1)
        return _BYTES_PER_TAP * (2 * height + plane.height + spread) * (4 if self.is_wide else 1)

    @property
    def scratch_bytes(self) -> int:
        """A row of the source and a row of results, in F32."""
        return 4 * (self.plane.length + self.size[1] * self.plane.channels)


@dataclass(frozen=True)
class Resize(Primitive):
    """`count` planes that follow each other, in the source and in the target. Integers are rounded, ties up."""

    source: Value
    target: Value
    sampling: Sampling
    into: Plane
    count: int = 1
    constant: float = 0.0
    precision: Precision = Precision.F32
    """With F16, values of that type may be blended in it."""

    @property
    def scratch_bytes(self) -> int:
        return scratch_for_threads(self.sampling.scratch_bytes)

    @property
    def table_bytes(self) -> int:
        return self.sampling.table_bytes


@dataclass(frozen=True, eq=False)
class Standardizing:
    """Each channel of a target is (clamp(matrix · resized channels, 0, 255) − mean) · factor, in F32.

    The pixel `pad` lies around the picture. Plain 8-bit types round to even.
    """

    target: TensorInfo
    matrix: Array
    means: Array
    factors: Array
    pad: int
    rounds: bool
    """Whether the clamped value becomes whole, with ties going up."""
    size: tuple[int, int]

    @property
    def channels_last(self) -> bool:
        return self.target.layout is DataLayout.NHWC

    @property
    def stored_as(self) -> TensorInfo:
        """The target, with plain bytes as the affine type that stores the same."""
        affine = {DataType.U8: DataType.QASYMM8, DataType.S8: DataType.QASYMM8_SIGNED}.get(self.target.data_type)
        return self.target.replace(data_type=affine, quantization={"scale": 1}) if affine else self.target


@dataclass(frozen=True, eq=False)
class CropBoxes(Primitive):
    """What `preprocess` gives for F32 boxes. The kernels work out each box's taps as `Taps.of` does."""

    source: Value
    boxes: Value
    target: Value
    transforms: Value
    planes: tuple[Plane, ...]
    how: PreprocessDescriptor
    stored: Standardizing

    @property
    def scratch_bytes(self) -> int:
        return scratch_for_threads(128 * (self.source.info.image_size[1] + self.how.width))


@dataclass(frozen=True, eq=False)
class Preprocess(Primitive):
    """The picture starts at `corner` of the target, as (y, x)."""

    source: Value
    target: Value
    samplings: tuple[Sampling, ...]
    corner: tuple[int, int]
    stored: Standardizing

    @property
    def scratch_bytes(self) -> int:
        return scratch_for_threads(2 * sum(sampling.scratch_bytes for sampling in self.samplings))

    @property
    def table_bytes(self) -> int:
        return sum(sampling.table_bytes for sampling in self.samplings)


@dataclass(frozen=True)
class Warp(Primitive):
    """Reads bytes at the F32 positions that two packed maps or a matrix of 6 or 9 numbers give.

    A row of the matrix gives x·m0 + (m1·y + m2). Bilinear reads blend as `Method.LINEAR` does.
    """

    source: Value
    target: Value
    maps: tuple[Value, ...]
    matrix: tuple[float, ...]
    bilinear: bool
    outside: int | None
    """What lies past the edge; None for the nearest pixel."""
    nowhere: int
    """What lies at a position that is not finite."""


@dataclass(frozen=True)
class SampleGrid(Primitive):
    """What `grid_sample` gives, on F32 maps whose channels come last, in the source and in the target."""

    source: Value
    grid: Value
    target: Value
    how: GridSampleDescriptor

    @property
    def taps(self) -> int:
        """Along each axis."""
        return {"NEAREST_NEIGHBOR": 1, "BILINEAR": 2, "BICUBIC": 4}[self.how.interpolation_policy]

    @property
    def positions(self) -> int:
        """Of one item."""
        return math.prod(self.grid.info.shape[1:3])


@dataclass(frozen=True)
class AlignRegions(Primitive):
    """What `roi_align` gives, on F32 maps whose channels come last, in the source and in the target."""

    source: Value
    regions: Value
    target: Value
    how: RoiAlignDescriptor
