import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_operand, require_rank
from engine.operators.common.results import exact_values, of_any_length, without_padding
from engine.operators.tensor.selection.top_k import best_first, require_indexable
from engine.primitives import Suppress
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from schemas import (
    DataType,
    DecodeBoxesDescriptor,
    InvalidRequestError,
    NonMaxSuppressionDescriptor,
    Tensor,
    TensorInfo,
)
from schemas.data_type import REAL
from schemas.values import Array


class NonMaxSuppression(Operator[NonMaxSuppressionDescriptor]):
    """The S32 `indices` of the boxes that no better box of their class overlaps, best first.

    `boxes` is [N, 4], as x1, y1, x2, y2. `scores` is [N], and so is `classes`, in S32. The result is not padded.

    Where each box has a score for every class, `scores` is [C, N]. The classes are then taken one after the other, and
    each row of the result is a class and a box. With `boxes` [B, N, 4] and `scores` [B, C, N], it starts with the item.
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
        boxes, scores = inputs["boxes"], inputs["scores"]
        require_rank("boxes", boxes, [2, 3])
        *items, count, _ = boxes.shape
        require_indexable("boxes", count)
        require_operand("boxes", boxes, REAL, (*items, count, 4), "four coordinates per box")
        require_rank("scores", scores, [3] if items else [1, 2])
        lists = (*items, *scores.shape[-2:-1])
        require_operand("scores", scores, REAL, (*lists, count), "a value per box")
        require_indexable("scores", math.prod(lists))
        if classes := inputs.get("classes"):
            if lists:
                raise InvalidRequestError("the rows of scores are the classes, so leave this out", "inputs.classes")
            require_operand("classes", classes, (DataType.S32,), (count,), "a value per box")
        most = min(count, descriptor.max_output_size)
        shape = (math.prod(lists) * most, scores.rank) if lists else (most,)
        return {"indices": TensorInfo(data_type=DataType.S32, shape=shape)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: NonMaxSuppressionDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        """In F32, as on every back end, so that all fall on the same side of a threshold."""
        boxes, scores = (exact_values(inputs[name]).astype(np.float32) for name in self.inputs)
        classes = inputs["classes"].array if "classes" in inputs else np.zeros(scores.shape[-1])
        rows = np.empty((*scores.shape[:-1], min(scores.shape[-1], descriptor.max_output_size), scores.ndim), np.int32)
        for own in np.ndindex(scores.shape[:-1]) if rows.size else ():
            rows[own][:, :-1] = own
            rows[own][:, -1] = kept_boxes(boxes[own[: boxes.ndim - 2]], scores[own], classes, descriptor)
        return {"indices": rows}

    def lower(
        self, schedule: Schedule, inputs: Values, descriptor: NonMaxSuppressionDescriptor, outputs: Values
    ) -> None:
        boxes, scores = (schedule.as_f32(inputs[name]) for name in self.inputs)
        y, (*lists, count) = outputs["indices"], scores.info.shape
        shape = (*lists, min(count, descriptor.max_output_size), 1)
        kept = schedule.temporary(DataType.S32, shape) if lists else y
        thresholds, (items, each) = (descriptor.iou_threshold, descriptor.score_threshold), (1, 1, *lists)[-2:]
        schedule.add(Suppress(boxes, scores, kept, inputs.get("classes"), *thresholds, items, each))
        if lists:
            owners = [schedule.constant(x[..., None, None], DataType.S32) for x in np.indices(lists, sparse=True)]
            rows = View.reshaped(y, (*shape[:-1], scores.info.rank))
            for column, x in enumerate([*owners, kept]):
                schedule.copy(View.of(x).broadcast(shape), rows.sliced(-1, range(column, column + 1)))

    def work(self, inputs: Infos, descriptor: NonMaxSuppressionDescriptor, outputs: Infos) -> int:
        scores = inputs["scores"]
        return 4 * scores.size * (16 + min(scores.shape[-1], descriptor.max_output_size))

    def reference_cost(self, inputs: Infos, descriptor: NonMaxSuppressionDescriptor, outputs: Infos) -> ReferenceCost:
        return ReferenceCost(turns=outputs["indices"].shape[0])

    def finish(self, outputs: Mapping[str, Tensor], descriptor: NonMaxSuppressionDescriptor) -> dict[str, Tensor]:
        return {"indices": Tensor(without_padding(outputs["indices"].array))}

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return {"indices": of_any_length(outputs["indices"])}


def kept_boxes(
    boxes: Array, scores: Array, classes: Array, descriptor: NonMaxSuppressionDescriptor | DecodeBoxesDescriptor
) -> Array:
    """For one list of scores. It ends in −1 where fewer are kept than may be."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    waiting = best_first(scores, 0)
    waiting = waiting[scores[waiting] >= np.float32(descriptor.score_threshold)]
    kept = np.full(min(len(boxes), descriptor.max_output_size), -1)
    for place in range(len(kept)):
        if not len(waiting):
            break
        kept[place] = best = waiting[0]
        waiting = waiting[1:]
        sides = np.minimum(boxes[waiting, 2:], boxes[best, 2:]) - np.maximum(boxes[waiting, :2], boxes[best, :2])
        shared = np.maximum(sides, 0).prod(1)
        overlaps = shared / (areas[waiting] + areas[best] - shared) > np.float32(descriptor.iou_threshold)
        waiting = waiting[~(overlaps & (classes[waiting] == classes[best]))]
    return kept
