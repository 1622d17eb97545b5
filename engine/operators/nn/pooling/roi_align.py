from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.numerics.taps import Taps
from engine.operators.common.checks import (
    channel_axis,
    require_elements,
    require_one_scale,
    require_operand,
    require_rank,
)
from engine.operators.common.pictures import require_addressable
from engine.operators.common.results import exact_values, result, stored
from engine.operators.common.sliding import channels_last, from_nhwc, nhwc_order, to_nhwc
from engine.primitives import AlignRegions
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from engine.program.traits import Trait
from schemas import PoolingType, RoiAlignDescriptor, Tensor, TensorInfo
from schemas.data_type import REAL

_MOST_SAMPLES = 1024
"""Along one side of a bin. A region that asks for more is far larger than any map."""


class RoiAlign(Operator[RoiAlignDescriptor]):
    """Cuts each region of rank-4 maps into bins, and gives the mean or the greatest of bilinear samples in each.

    Each row of `rois` is a batch item, and then x1, y1, x2, y2. The result has an item for each. A sample more than a
    pixel outside the map counts as 0. A region of an item that does not exist, or whose bins would take over 1024
    samples a side, gives zeros. As in ONNX Runtime, MAX takes the greatest of the four weighted terms of all samples.
    """

    name = "roi_align"
    traits = (Trait.FOLLOWS_LAYOUT, Trait.COMPUTES_IN_FLOATS)
    descriptor = RoiAlignDescriptor
    data_types = REAL
    inputs = ("input", "rois")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "input": {"data_type": "F32", "shape": [1, 1, 2, 3], "data": [1, 2, 3, 4, 5, 6]},
            "rois": {"data_type": "F32", "data": [[0, 0, 0, 2, 1]]},
        },
        "descriptor": {"pooled_width": 2, "pooled_height": 1, "spatial_scale": 1},
    }
    workloads = (
        (
            {"data_type": "F32", "shape": [1, 50, 50, 256], "layout": "NHWC"},
            {"pooled_width": 7, "pooled_height": 7, "spatial_scale": 49, "sampling_ratio": 2},
            {"data_type": "F32", "shape": [100, 5], "values": (0, 1)},
        ),
    )

    def infer(self, inputs: Infos, descriptor: RoiAlignDescriptor) -> Infos:
        x, rois = inputs["input"], inputs["rois"]
        require_rank("input", x, [4])
        require_elements("input", x)
        require_one_scale("input", x)
        require_addressable("input", x, to_nhwc(x.shape, x.layout)[1:3])
        require_rank("rois", rois, [2])
        require_operand("rois", rois, REAL, (rois.shape[0], 5), "an item and four coordinates per region")
        shape = rois.shape[0], descriptor.pooled_height, descriptor.pooled_width, x.shape[channel_axis(x)]
        return {"output": result(x, descriptor, from_nhwc(shape, x.layout))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: RoiAlignDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        info = outputs["output"]
        x, y = (
            exact_values(inputs["input"]).transpose(nhwc_order(info.layout)),
            np.zeros(to_nhwc(info.shape, info.layout)),
        )
        for bins, (item, left, top, right, bottom) in zip(
            y, exact_values(inputs["rois"]).astype(np.float32), strict=True
        ):
            rows = _taps(top, bottom, descriptor.pooled_height, x.shape[1], descriptor)
            columns = _taps(left, right, descriptor.pooled_width, x.shape[2], descriptor)
            if 0 <= item < len(x) and rows and columns:
                for row, column in np.ndindex(bins.shape[:2]):
                    weights = np.outer(rows.weights[row], columns.weights[column])[..., None]
                    terms = weights * x[int(item)][np.ix_(rows.indices[row], columns.indices[column])]
                    terms = np.where(weights != 0, terms, 0)
                    is_max = descriptor.pool_type is PoolingType.MAX
                    bins[row, column] = terms.max((0, 1)) if is_max else 4 * terms.mean((0, 1))
        return {"output": stored(y.transpose(from_nhwc(range(4), info.layout)), info)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: RoiAlignDescriptor, outputs: Values) -> None:
        with channels_last(schedule, inputs["input"], outputs["output"]) as (x, y):
            schedule.add(AlignRegions(x, schedule.as_f32(inputs["rois"]), y, descriptor))

    def work(self, inputs: Infos, descriptor: RoiAlignDescriptor, outputs: Infos) -> int:
        x = inputs["input"]
        return x.size + 4 * outputs["output"].size * _samples(x, descriptor)

    def reference_cost(self, inputs: Infos, descriptor: RoiAlignDescriptor, outputs: Infos) -> ReferenceCost:
        x = inputs["input"]
        channels = x.shape[channel_axis(x)]
        return ReferenceCost(4 * channels * _samples(x, descriptor), outputs["output"].size // channels)


def _samples(x: TensorInfo, descriptor: RoiAlignDescriptor) -> int:
    return descriptor.samples_within(*to_nhwc(x.shape, x.layout)[1:3])


def _taps(low: np.float32, high: np.float32, bins: int, size: int, descriptor: RoiAlignDescriptor) -> Taps | None:
    """For each bin along one axis, the two pixels of each sample. Positions are F32, as on every back end."""
    scale, shift = np.float32(descriptor.spatial_scale), np.float32(0.5 * descriptor.aligned)
    start = low * scale - shift
    extent = high * scale - shift - start
    each = np.maximum(extent, np.float32(-np.inf if descriptor.aligned else 1)) / np.float32(bins)
    samples = np.float32(descriptor.sampling_ratio or np.ceil(each))
    if not 0 < samples <= _MOST_SAMPLES:
        return None
    at = start + np.arange(bins, dtype=np.float32)[:, None] * each
    at = at + (np.arange(samples, dtype=np.float32) + np.float32(0.5)) * each / samples
    is_inside = (at >= -1) & (at <= size)
    at = np.where(is_inside, at, 0).clip(0, size - 1)
    before, share = at.astype(np.int64), at % 1
    indices = np.hstack([before, np.minimum(before + 1, size - 1)])
    return Taps(indices, np.hstack([(1 - share) * is_inside, share * is_inside]))
