import itertools
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_elements, require_operand, require_rank
from engine.operators.common.results import exact_values, result, stored
from engine.operators.common.sliding import from_nhwc, nhwc_order, to_nhwc
from engine.primitives import PoolRegions
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from schemas import ROI, DataLayout, DataType, InvalidRequestError, RoiPoolingDescriptor, Tensor
from schemas.data_type import REAL
from schemas.records import Record
from schemas.values import Array


class RoiPooling(Operator[RoiPoolingDescriptor]):
    """Cuts each region into bins, and gives the maximum of each bin, or 0 for an empty one.

    `rois` is a list of `{"rect": {"x", "y", "width", "height"}, "batch_idx"}`, or an S32 tensor with a row of
    batch_idx, x, y, width and height for each. These are scaled and rounded, ties up, and a size is at least 1. Bin j
    covers the columns from x + ⌊j·width / pooled_width⌋ up to the next bin's, cut to the map, and the rows likewise.
    """

    name = "roi_pooling"
    descriptor = RoiPoolingDescriptor
    data_types = REAL
    inputs = ("input", "rois")
    records: ClassVar[Mapping[str, type[Record]]] = {"rois": ROI}
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "input": {"data_type": "F32", "shape": [1, 1, 2, 4], "data": [1, 2, 3, 4, 5, 6, 7, 8]},
            "rois": [{"rect": {"x": 0, "y": 0, "width": 4, "height": 2}, "batch_idx": 0}],
        },
        "descriptor": {"pooled_width": 2, "pooled_height": 1, "spatial_scale": 1},
    }
    workloads = (
        (
            {"data_type": "F32", "shape": [256, 16, 16, 32], "layout": "NHWC"},
            {"pooled_width": 7, "pooled_height": 7, "spatial_scale": 0.0625},
            {"data_type": "S32", "shape": [300, 5]},
        ),
    )

    def infer(self, inputs: Infos, descriptor: RoiPoolingDescriptor) -> Infos:
        x, rois = inputs["input"], inputs["rois"]
        require_rank("input", x, [4])
        require_elements("input", x)
        require_rank("rois", rois, [2])
        require_operand("rois", rois, [ROI.data_type], (rois.shape[0], len(ROI.columns)), "a row per region")
        shape = rois.shape[0], descriptor.pooled_height, descriptor.pooled_width, to_nhwc(x.shape, x.layout)[3]
        return {"output": result(x, descriptor, from_nhwc(shape, x.layout))}

    def check_values(self, inputs: Infos, values: Mapping[str, Array]) -> None:
        rois, items = values["rois"], inputs["input"].shape[0]
        if (rois < 0).any():
            raise InvalidRequestError("expected no negative number", "inputs.rois")
        if (beyond := rois[:, 0] >= items).any():
            raise InvalidRequestError(
                f"region {beyond.argmax()} is in no item of a batch of {items}", "inputs.rois.batch_idx"
            )

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: RoiPoolingDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        order, rois = nhwc_order(inputs["input"].layout), inputs["rois"].array
        x, y = exact_values(inputs["input"]).transpose(order), np.zeros(outputs["output"].shape)
        scaled = np.minimum(rois[:, 1:].astype(np.float32) * np.float32(descriptor.spatial_scale), 2**30)
        rectangles = np.floor(scaled.astype(np.float64) + 0.5).astype(np.int64)
        for bins, item, (left, top, width, height) in zip(y.transpose(order), rois[:, 0], rectangles, strict=True):
            rows = top + np.arange(bins.shape[0] + 1) * max(height, 1) // bins.shape[0]
            columns = left + np.arange(bins.shape[1] + 1) * max(width, 1) // bins.shape[1]
            for i, j in itertools.product(*map(range, bins.shape[:2])):
                if (elements := x[item, rows[i] : rows[i + 1], columns[j] : columns[j + 1]]).size:
                    bins[i, j] = elements.max((0, 1))
        return {"output": stored(y, outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: RoiPoolingDescriptor, outputs: Values) -> None:
        x, rois, layout = schedule.as_f32(inputs["input"]), schedule.packed(inputs["rois"]), inputs["input"].info.layout
        with schedule.f32_for(outputs["output"]) as y:
            if layout is DataLayout.NHWC:
                return schedule.add(PoolRegions(x, rois, y, descriptor.spatial_scale))
            pixels = schedule.gathered(View.of(x).permuted(nhwc_order(layout)))
            bins = schedule.temporary(DataType.F32, to_nhwc(y.info.shape, layout))
            schedule.add(PoolRegions(pixels, rois, bins, descriptor.spatial_scale))
            schedule.copy(View.of(bins).permuted(from_nhwc(range(4), layout)), y)

    def work(self, inputs: Infos, descriptor: RoiPoolingDescriptor, outputs: Infos) -> int:
        x = inputs["input"]
        return x.size + inputs["rois"].shape[0] * x.size // x.shape[0] + outputs["output"].size

    def reference_cost(self, inputs: Infos, descriptor: RoiPoolingDescriptor, outputs: Infos) -> ReferenceCost:
        """A bin takes a tenth of the time that most turns do."""
        bins = descriptor.pooled_height * descriptor.pooled_width
        return ReferenceCost(turns=inputs["rois"].shape[0] * (1 + bins // 10))
