from collections.abc import Mapping
from functools import reduce
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from engine import _native
from engine.operators.common.pictures import (
    GREY_FRAME,
    bordered,
    example_of,
    inner_area,
    neighbours,
    require_addressable,
    require_grey,
)
from engine.operators.vision.filters.filters import correlated
from engine.primitives import Area, Fast, Harris
from engine.primitives.filters import sobel
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from schemas import (
    BorderMode,
    DataType,
    FastCornersDescriptor,
    HarrisCornersDescriptor,
    KeyPoint,
    Records,
    Tensor,
    TensorInfo,
)
from schemas.base import Schema
from schemas.values import Array

D = TypeVar("D", bound=Schema)

_CIRCLE_X = [0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3, -3, -3, -2, -1]
_CORNER = [[200 * (x > 3 and y > 3) - 20 * (x + y > 8 and x > 3 and y > 3) for x in range(9)] for y in range(9)]


class _Detector(Operator[D]):
    """Its outputs are those of the detectors in engine/primitives/features.py, until `finish` lists them."""

    data_types = (DataType.U8,)

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return {"keypoints": None}

    def most_records(self, outputs: Infos, descriptor: D) -> int:
        return outputs["keypoints"].shape[0]

    def candidates(self, outputs: Mapping[str, Tensor], descriptor: D) -> int:
        return len(_found(outputs))


class HarrisCorners(_Detector[HarrisCornersDescriptor]):
    """Lists `keypoints`, the strongest first.

    SOBEL gradients are divided by 255 · 2^(`gradient_size` − 1) · `block_size`. Over a block, gx², gy² and gx·gy sum to
    A, B and C, and `strength` is AB − C² − `sensitivity`·(A + B)². Past the edge, gradients are 0 under CONSTANT and
    else repeat. A corner is a peak: at least as strong as its left and upper neighbours, and stronger than the others.
    UNDEFINED drops those in the outer `gradient_size` // 2 + `block_size` // 2 + 1 pixels.
    """

    name = "harris_corners"
    descriptor = HarrisCornersDescriptor
    hosted = ("keypoints",)
    on_host = "sorting and thinning"
    example: ClassVar[dict[str, Any]] = example_of(_CORNER, {"threshold": 0.001, "min_distance": 3})
    workloads = ((GREY_FRAME, {"threshold": 0.01, "min_distance": 5}),)

    def infer(self, inputs: Infos, descriptor: HarrisCornersDescriptor) -> Infos:
        return _entries(inputs["input"], only_peaks=True)

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: HarrisCornersDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, reach = inputs["input"], descriptor.block_size // 2
        gx, gy = (
            correlated(x.array, matrix, descriptor.outside).astype(np.float32)
            for matrix in sobel(descriptor.gradient_size)
        )
        past_edge = None if descriptor.outside is None else 0
        a, b, c = (
            _sum_around(_sum_around(bordered(product, (reach, reach), past_edge), reach).T, reach).T
            for product in (gx * gx, gy * gy, gx * gy)
        )
        scores = (a * b - c * c - np.float32(descriptor.sensitivity) * (a + b) ** 2) * np.float32(_factor(descriptor))
        found = (scores > np.float32(descriptor.threshold)) & _peaks(scores)
        return _listed(scores.view(np.uint32), found, _harris_area(x.info, descriptor), outputs)

    def lower(self, schedule: Schedule, inputs: Values, descriptor: HarrisCornersDescriptor, outputs: Values) -> None:
        schedule.add(
            Harris(
                inputs["input"],
                outputs["keypoints"],
                outputs["count"],
                size=descriptor.gradient_size,
                block=descriptor.block_size,
                sensitivity=descriptor.sensitivity,
                factor=_factor(descriptor),
                threshold=descriptor.threshold,
                area=_harris_area(inputs["input"].info, descriptor),
                outside=descriptor.outside,
            )
        )

    def finish(self, outputs: Mapping[str, Tensor], descriptor: HarrisCornersDescriptor) -> dict[str, Records]:
        # The bits of positive floats sort as their values do.
        entries = _found(outputs)
        places, inverted = _sorted(np.stack([entries[:, 1], ~entries[:, 0]], 1)).T
        x, y = places & 0xFFFF, places >> 16
        kept = thinned(x, y, descriptor.min_distance)
        return {"keypoints": KeyPoint.listed(x=x[kept], y=y[kept], strength=(~inverted[kept]).view(np.float32))}

    def work(self, inputs: Infos, descriptor: HarrisCornersDescriptor, outputs: Infos) -> int:
        return (4 * descriptor.gradient_size + 12 * descriptor.block_size) * inputs["input"].size


class FastCorners(_Detector[FastCornersDescriptor]):
    """Lists `keypoints` in raster order.

    A pixel p is a corner at t if 9 adjacent pixels of the 16 on a circle of radius 3 are all above p + t, or all below
    p − t. `strength` is the greatest such t. The outer 3 pixels hold no corners. Suppression keeps the peaks, as
    `harris_corners` defines them, but for those in the outer 4.
    """

    name = "fast_corners"
    descriptor = FastCornersDescriptor
    hosted = ("keypoints",)
    on_host = "sorting"
    example: ClassVar[dict[str, Any]] = example_of(_CORNER, {"threshold": 40})
    workloads = ((GREY_FRAME, {"threshold": 150}),)

    def infer(self, inputs: Infos, descriptor: FastCornersDescriptor) -> Infos:
        return _entries(inputs["input"], descriptor.nonmax_suppression)

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: FastCornersDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x = inputs["input"].array.astype(np.int16)
        padded, (height, width) = np.pad(x, 3), x.shape
        ring = [padded[3 + _CIRCLE_X[k - 4] :, 3 + _CIRCLE_X[k] :][:height, :width] - x for k in range(16)]
        scores = np.zeros_like(x)
        for start in range(16):
            arc = [ring[start - k] for k in range(9)]
            scores = np.maximum(scores, np.maximum(reduce(np.minimum, arc), -reduce(np.maximum, arc)))
        found = (scores > descriptor.threshold) & (_peaks(scores) if descriptor.nonmax_suppression else True)
        return _listed(scores, found, _fast_area(inputs["input"].info, descriptor), outputs)

    def lower(self, schedule: Schedule, inputs: Values, descriptor: FastCornersDescriptor, outputs: Values) -> None:
        x = inputs["input"]
        area = _fast_area(x.info, descriptor)
        schedule.add(
            Fast(x, outputs["keypoints"], outputs["count"], descriptor.threshold, descriptor.nonmax_suppression, area)
        )

    def finish(self, outputs: Mapping[str, Tensor], descriptor: FastCornersDescriptor) -> dict[str, Records]:
        scores, places = _sorted(_found(outputs)).T
        return {"keypoints": KeyPoint.listed(x=places & 0xFFFF, y=places >> 16, strength=scores - 1)}

    def work(self, inputs: Infos, descriptor: FastCornersDescriptor, outputs: Infos) -> int:
        return 32 * inputs["input"].size


def thinned(x: Array, y: Array, distance: float) -> Array:
    """Which points to keep, going through them in order: none is closer than `distance` to an earlier kept one."""
    kept = np.ones(len(x), bool)
    if distance:
        _native.thin(np.stack([x, y], 1, dtype=np.float64), len(x), distance, kept)
    return kept


def _entries(x: TensorInfo, only_peaks: bool) -> Infos:
    require_grey("input", x)
    require_addressable("input", x)
    height, width = x.shape
    capacity = (height + 1) // 2 * ((width + 1) // 2) if only_peaks else x.size  # No two peaks touch.
    return {
        "keypoints": TensorInfo(data_type=DataType.U32, shape=(capacity, 2)),
        "count": TensorInfo(data_type=DataType.U32, shape=()),
    }


def _listed(scores: Array, found: Array, area: Area, outputs: Infos) -> dict[str, ArrayLike]:
    y, x = np.add(np.nonzero(found[area.top : area.bottom, area.left : area.right]), [[area.top], [area.left]])
    entries = np.zeros(outputs["keypoints"].shape, np.uint32)
    entries[: len(x)] = np.stack([scores[y, x], y << 16 | x], 1)
    return {"keypoints": entries, "count": len(x)}


def _found(outputs: Mapping[str, Tensor]) -> Array:
    return outputs["keypoints"].array[: outputs["count"].array.item()]


def _sorted(pairs: Array) -> Array:
    """Sorts pairs of U32 by their second, and then by their first."""
    return np.sort(pairs.view(np.uint64), 0).view(np.uint32)


def _peaks(scores: Array) -> Array:
    peak = np.ones(scores.shape, bool)
    for place, other in neighbours(scores).items():
        peak &= scores > other if place > (0, 0) else scores >= other
    return peak


def _sum_around(rows: Array, reach: int) -> Array:
    """From the middle outward in pairs, so that mirror images round alike."""
    parts = [rows[start : len(rows) - 2 * reach + start] for start in range(2 * reach + 1)]
    return sum((parts[reach - by] + parts[reach + by] for by in range(1, reach + 1)), parts[reach])


def _factor(descriptor: HarrisCornersDescriptor) -> float:
    return float(255 * descriptor.block_size << descriptor.gradient_size - 1) ** -4


def _harris_area(x: TensorInfo, descriptor: HarrisCornersDescriptor) -> Area:
    reach = descriptor.gradient_size // 2 + descriptor.block_size // 2 + 1
    return inner_area(x, reach, descriptor.border_mode is BorderMode.UNDEFINED)


def _fast_area(x: TensorInfo, descriptor: FastCornersDescriptor) -> Area:
    return inner_area(x, 3 + descriptor.nonmax_suppression, undefined=True)
