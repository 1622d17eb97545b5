"""Where `preprocess` puts a picture within its output."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from engine.numerics.taps import Taps
from schemas import Fit, PreprocessDescriptor, Rectangle, TensorInfo
from schemas.frame import FrameInfo
from schemas.values import Array

# A crop that moves has the same taps in each frame, but for their start.
_recent_taps = lru_cache(16)(Taps.of)
_LONGEST_REMEMBERED = 4096


class Placement(NamedTuple):
    """Along one axis, `size` pixels from `start` are resized to `resized`, and put `shift` into `extent`."""

    start: int
    size: int
    resized: int
    extent: int
    shift: int

    @property
    def target(self) -> slice:
        return slice(max(self.shift, 0), min(self.shift + self.resized, self.extent))

    def taps(self, descriptor: PreprocessDescriptor) -> Taps:
        kept = range(self.target.start - self.shift, self.target.stop - self.shift)
        make = _recent_taps if max(self.size, len(kept)) <= _LONGEST_REMEMBERED else Taps.of
        return make(self.size, self.resized, descriptor.interpolation_policy, antialias=descriptor.antialias, kept=kept)


def full_size(x: TensorInfo) -> tuple[int, int]:
    return x.full_size if isinstance(x, FrameInfo) and x.full_size else x.image_size


def placements(x: TensorInfo, descriptor: PreprocessDescriptor, region: Rectangle | None = None) -> list[Placement]:
    """Down and across. A reduced frame takes the place that the full one would."""
    region = region or descriptor.region
    starts, sizes = ((region.y, region.x), (region.height, region.width)) if region else ((0, 0), x.image_size)
    lengths, found = resized_size(sizes if region else full_size(x), descriptor), []
    for start, size, resized, extent in zip(starts, sizes, lengths, (descriptor.height, descriptor.width), strict=True):
        if descriptor.fit is Fit.BOUNDED:
            extent = resized
        elif descriptor.padding_multiple:
            extent = resized + (extent - resized) % descriptor.padding_multiple
        shift = (extent - resized) // 2
        if descriptor.crop_fraction:
            shift = (math.trunc if descriptor.truncates_offset else round)((extent - resized) / 2)
        found.append(Placement(start, size, resized, extent, shift))
    return found


def resized_size(sizes: tuple[int, int], descriptor: PreprocessDescriptor) -> list[int]:
    """The height and the width of the whole picture, before it is padded or cut."""
    extents = [descriptor.height, descriptor.width]
    if descriptor.crop_fraction:  # The small addend keeps a quotient such as 224 / (224 / 235) whole.
        extents = [math.floor(extent / descriptor.crop_fraction + 1e-6) for extent in extents]
    if descriptor.fit is Fit.STRETCH:
        return extents
    if descriptor.fit is Fit.BOUNDED:
        extents.sort(reverse=sizes[0] > sizes[1])
    factors = [Fraction(extent, size) for extent, size in zip(extents, sizes, strict=True)]
    factor = max(factors) if descriptor.fit is Fit.CROP else min(factors)
    # Where the shorter side sets the size, torchvision and Transformers drop the fraction of the longer.
    truncates = descriptor.crop_fraction or (descriptor.fit is Fit.BOUNDED and factor * min(sizes) == min(extents))
    return [max(1, math.floor(size * factor + Fraction(0 if truncates else 1, 2))) for size in sizes]


def transform_of(x: TensorInfo, down: Placement, across: Placement) -> Array:
    reduction = x.reduction if isinstance(x, FrameInfo) else 1
    (y_scale, y_start), (x_scale, x_start) = (
        (axis.size / axis.resized, axis.start - axis.shift * axis.size / axis.resized) for axis in (down, across)
    )
    return reduction * np.array([[x_scale, 0, x_start], [0, y_scale, y_start]], np.float32)


def region_of(box: Array, x: TensorInfo) -> Rectangle:
    """The nearest whole pixels within the frame, and at least one. NaN counts as 0."""
    limits = np.array(x.image_size[::-1])
    low, high = (np.rint(np.fmin(np.fmax(corner, 0), limits)).astype(int) for corner in (box[:2], box[2:]))
    low = np.minimum(low, limits - 1)
    (left, top), (width, height) = low.tolist(), np.maximum(high - low, 1).tolist()
    return Rectangle(x=left, y=top, width=width, height=height)
