from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine import primitives
from engine.operators.common.checks import require_operand, require_rank
from engine.operators.common.results import exact_values
from engine.operators.tensor.selection.top_k import best_first, require_indexable
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from schemas import DataType, NonMaxSuppressionDescriptor, Tensor, TensorInfo
from schemas.data_type import REAL


class NonMaxSuppression(Operator[NonMaxSuppressionDescriptor]):
    """The S32 `indices` of the boxes that no better box of their class overlaps, best first.

    `boxes` is [N, 4], as x1, y1, x2, y2. `scores` is [N], and so is `classes`, in S32. The result is not padded.
    """

    name = "non_max_suppression"
    descriptor = NonMaxSuppressionDescriptor
    data_types = REAL
    inputs = ("boxes", "scores")
    optional_inputs = ("classes",)
    hosted = ("indices",)
    on_host = "cutting the list to its length"
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "boxes": {"data_type": "F32", "data": [[0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]]},
            "scores": {"data_type": "F32", "data": [0.8, 0.9, 0.7]},
        },
        "descriptor": {"iou_threshold": 0.5, "score_threshold": 0.1, "max_output_size": 10},
    }
    workloads = (
        (
            {"data_type": "F32", "shape": [8400, 4]},
            {"iou_threshold": 0.5, "score_threshold": 1, "max_output_size": 300},
            {"data_type": "F32", "shape": [8400]},
        ),
    )

    def infer(self, inputs: Infos, descriptor: NonMaxSuppressionDescriptor) -> Infos:
        require_rank("boxes", inputs["boxes"], [2])
        count = inputs["boxes"].shape[0]
        require_indexable("boxes", count)
        require_operand("boxes", inputs["boxes"], REAL, (count, 4), "four coordinates per box")
        for name, data_types in ("scores", REAL), ("classes", (DataType.S32,)):
            if name in inputs:
                require_operand(name, inputs[name], data_types, (count,), "a value per box")
        return {"indices": TensorInfo(data_type=DataType.S32, shape=(min(count, descriptor.max_output_size),))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: NonMaxSuppressionDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        """In F32, as on every back end, so that all fall on the same side of a threshold."""
        boxes, scores = (exact_values(inputs[name]).astype(np.float32) for name in self.inputs)
        classes = inputs["classes"].array if "classes" in inputs else np.zeros(len(boxes))
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        waiting = best_first(scores, 0)
        waiting = waiting[scores[waiting] >= np.float32(descriptor.score_threshold)]
        kept = np.full(outputs["indices"].shape, -1)
        for place in range(len(kept)):
            if not len(waiting):
                break
            kept[place] = best = waiting[0]
            waiting = waiting[1:]
            sides = np.minimum(boxes[waiting, 2:], boxes[best, 2:]) - np.maximum(boxes[waiting, :2], boxes[best, :2])
            shared = np.maximum(sides, 0).prod(1)
            overlaps = shared / (areas[waiting] + areas[best] - shared) > np.float32(descriptor.iou_threshold)
            waiting = waiting[~(overlaps & (classes[waiting] == classes[best]))]
        return {"indices": kept}

    def lower(
        self, schedule: Schedule, inputs: Values, descriptor: NonMaxSuppressionDescriptor, outputs: Values
    ) -> None:
        boxes, scores = (schedule.as_f32(inputs[name]) for name in self.inputs)
        thresholds = descriptor.iou_threshold, descriptor.score_threshold
        schedule.add(primitives.Suppress(boxes, scores, outputs["indices"], inputs.get("classes"), *thresholds))

    def work(self, inputs: Infos, descriptor: NonMaxSuppressionDescriptor, outputs: Infos) -> int:
        return inputs["boxes"].size * (16 + outputs["indices"].size)

    def reference_cost(self, inputs: Infos, descriptor: NonMaxSuppressionDescriptor, outputs: Infos) -> ReferenceCost:
        return ReferenceCost(turns=outputs["indices"].size)

    def finish(self, outputs: Mapping[str, Tensor], descriptor: NonMaxSuppressionDescriptor) -> dict[str, Tensor]:
        padded = outputs["indices"].array
        return {"indices": Tensor(padded[padded >= 0])}

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return {"indices": outputs["indices"].to_json() | {"shape": [None]}}
