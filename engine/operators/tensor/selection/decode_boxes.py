from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_elements, require_operand
from engine.operators.common.composing import applied
from engine.operators.common.results import exact_values, of_any_length
from engine.operators.nn.pointwise import logic
from engine.operators.nn.reductions import reduce
from engine.operators.tensor.selection import gather
from engine.operators.tensor.selection.non_max_suppression import kept_boxes
from engine.operators.tensor.selection.top_k import require_indexable
from engine.primitives import Suppress, Value
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from schemas import (
    ActivationFunction,
    ActivationLayerInfo,
    BoxFormat,
    DataType,
    DecodeBoxesDescriptor,
    ElementwiseOperation,
    InvalidRequestError,
    Tensor,
    TensorInfo,
)
from schemas.data_type import FLOATS, REAL
from schemas.values import Array

_ADD, _SUB, _MUL, _MIN, _MAX = map(ElementwiseOperation, ("ADD", "SUB", "MUL", "MIN", "MAX"))
_EXP = ActivationLayerInfo(function=ActivationFunction.EXP)
_FACTORS, _SHIFTS = [0, 4, 0, 4], [2, 5, 2, 5]
"""Where a transform has them, for x1, y1, x2 and y2."""


class DecodeBoxes(Operator[DecodeBoxesDescriptor]):
    """Turns a detector's candidates into `boxes` as x1, y1, x2, y2, with their `scores`, `classes` and `indices`.

    `boxes` is [N, 4], or wider with the box first. `scores` is [N, C], of which each box takes its best, or [N],
    perhaps with `classes` [N]. All may have a batch of 1 before that. A centre counts from that of its box in `anchors`
    ([N, 4], as corners). Boxes are then thinned by class, as `non_max_suppression` does, and come best first. The
    `transform` and `size` of `preprocess` take them to the frame's pixels, and keep them within it.
    """

    name = "decode_boxes"
    descriptor = DecodeBoxesDescriptor
    data_types = REAL
    inputs = ("boxes", "scores")
    optional_inputs = ("classes", "anchors", "transform", "size")
    hosted = ("boxes", "scores", "classes", "indices")
    on_host = "cutting the lists to their length"
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "boxes": {"data_type": "F32", "data": [[5, 5, 10, 10], [6, 6, 10, 10], [25, 25, 10, 10]]},
            "scores": {"data_type": "F32", "data": [[0.8, 0.1], [0.9, 0.2], [0.1, 0.7]]},
        }
    }
    workloads = (
        (
            {"data_type": "F32", "shape": [8400, 4], "values": (0, 640)},
            {},
            {"data_type": "F32", "shape": [8400, 80], "values": (0, 0.2501)},
        ),
    )

    def infer(self, inputs: Infos, descriptor: DecodeBoxesDescriptor) -> Infos:
        boxes, scores = inputs["boxes"], inputs["scores"]
        if boxes.shape[:-2] not in ((), (1,)) or boxes.rank < 2 or boxes.shape[-1] < 4:
            raise InvalidRequestError(f"expected [N, 4] or [1, N, 4], got {list(boxes.shape)}", "inputs.boxes.shape")
        each, count = boxes.shape[:-1], boxes.shape[-2]
        require_indexable("boxes", count)
        require_operand("scores", scores, REAL, each + scores.shape[len(each) :][:1], "a value or a row for each box")
        require_elements("scores", scores)
        if classes := inputs.get("classes"):
            if scores.size > count:
                raise InvalidRequestError("the columns of scores are the classes, so leave this out", "inputs.classes")
            shape = each + (1,) * (classes.rank > len(each))
            require_operand("classes", classes, (*REAL, DataType.S32, DataType.S64), shape, "a value for each box")
        self._check_frame(inputs, descriptor, count)
        most = min(count, descriptor.max_output_size)
        return {
            "boxes": TensorInfo(data_type=DataType.F32, shape=(most, 4)),
            "scores": TensorInfo(data_type=DataType.F32, shape=(most,)),
            **dict.fromkeys(("classes", "indices"), TensorInfo(data_type=DataType.S32, shape=(most,))),
        }

    def _check_frame(self, inputs: Infos, descriptor: DecodeBoxesDescriptor, count: int) -> None:
        for name, shape in ("anchors", (count, 4)), ("transform", (2, 3)), ("size", (2,)):
            if name in inputs:
                require_operand(name, inputs[name], FLOATS, shape, "as described")
        if "anchors" in inputs and descriptor.box_format.startswith("CORNERS"):
            raise InvalidRequestError("corners take none, so leave this out", "inputs.anchors")
        if "anchors" not in inputs and descriptor.box_format is BoxFormat.CENTER_LOG_SIZE:
            raise InvalidRequestError("CENTER_LOG_SIZE needs this input, and none came", "inputs.anchors")
        if descriptor.in_shares and ("size" not in inputs or "transform" in inputs):
            raise InvalidRequestError("it needs the input size, and no transform", "descriptor.in_shares")

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: DecodeBoxesDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        """In F32, as on every back end, so that all fall on the same side of a threshold."""
        given = {name: exact_values(x).astype(np.float32) for name, x in inputs.items()}
        count = given["boxes"].shape[-2]
        corners = _corners(given["boxes"].reshape(count, -1), given.get("anchors"), descriptor.box_format)
        scores = given["scores"].reshape(count, -1)
        classes = scores.argmax(1)
        if "classes" in given:
            classes = np.nan_to_num(given["classes"].ravel().astype(float)).clip(-(2**31), 2**31 - 1).astype(np.int32)
        best = scores.max(1)
        if descriptor.only_classes:
            best = np.where(np.isin(classes, descriptor.only_classes), best, np.float32("nan"))
        kept = kept_boxes(corners, best, classes, descriptor)

        boxes, size = corners[kept] * np.array(descriptor.scale * 2, np.float32), np.tile(given.get("size", np.inf), 2)
        if "transform" in given:
            boxes = boxes * given["transform"].flat[_FACTORS] + given["transform"].flat[_SHIFTS]
        if "size" in given:
            boxes = np.minimum(np.maximum(boxes * size if descriptor.in_shares else boxes, 0), size)
        return {"boxes": boxes, "scores": best[kept], "classes": classes[kept], "indices": kept}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: DecodeBoxesDescriptor, outputs: Values) -> None:
        corners = _lower_corners(schedule, inputs, descriptor.box_format)
        best, classes = _lower_classes(schedule, inputs, descriptor)
        kept, thresholds = outputs["indices"], (descriptor.iou_threshold, descriptor.score_threshold)
        schedule.add(Suppress(corners, best, kept, classes, *thresholds, 1, 1))
        for name, x in ("scores", best), ("classes", classes):
            schedule.copy(View.of(_taken(schedule, x, kept)), outputs[name])

        def entries(name: str, places: list[int]) -> Value:
            flat = schedule.gathered(View.reshaped(schedule.as_f32(inputs[name]), [inputs[name].info.size]))
            return _taken(schedule, flat, schedule.constant(places, DataType.S32))

        boxes, shape = _taken(schedule, corners, kept), outputs["boxes"].info.shape
        operands, stages = [boxes, schedule.constant(descriptor.scale * 2, DataType.F32)], [_MUL]
        if "transform" in inputs:
            operands, stages = (
                [*operands, entries("transform", _FACTORS), entries("transform", _SHIFTS)],
                [_MUL, _MUL, _ADD],
            )
        if "size" in inputs:
            size = entries("size", [0, 1, 0, 1])
            if descriptor.in_shares:
                operands, stages = [*operands, size], [_MUL, _MUL]
            boxes = schedule.pointwise(schedule.temporary(DataType.F32, shape), operands, *stages)
            operands, stages = [boxes, schedule.constant(0, DataType.F32), size], [_MAX, _MIN]
        schedule.pointwise(outputs["boxes"], operands, *stages)

    def work(self, inputs: Infos, descriptor: DecodeBoxesDescriptor, outputs: Infos) -> int:
        return 3 * inputs["scores"].size + 4 * inputs["boxes"].shape[-2] * (32 + outputs["indices"].size)

    def reference_cost(self, inputs: Infos, descriptor: DecodeBoxesDescriptor, outputs: Infos) -> ReferenceCost:
        return ReferenceCost(turns=outputs["indices"].size)

    def finish(self, outputs: Mapping[str, Tensor], descriptor: DecodeBoxesDescriptor) -> dict[str, Tensor]:
        count = np.count_nonzero(outputs["indices"].array >= 0)
        return {name: Tensor(y.array[:count]) for name, y in outputs.items()}

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return {name: of_any_length(info) for name, info in outputs.items()}


def _corners(boxes: Array, anchors: Array | None, box_format: BoxFormat) -> Array:
    if box_format.startswith("CORNERS"):
        return boxes[:, [0, 1, 2, 3] if box_format is BoxFormat.CORNERS else [1, 0, 3, 2]]
    centres, sizes = boxes[:, :2], boxes[:, 2:4]
    if anchors is not None:
        if box_format is BoxFormat.CENTER_LOG_SIZE:
            units = anchors[:, 2:] - anchors[:, :2]
            centres, sizes = centres * units, np.exp(sizes) * units
        centres = centres + (anchors[:, :2] + anchors[:, 2:]) / 2
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _lower_corners(schedule: Schedule, inputs: Values, box_format: BoxFormat) -> Value:
    count, half = inputs["boxes"].info.shape[-2], schedule.constant(0.5, DataType.F32)

    def pairs(name: str) -> list[View]:
        x, step = schedule.as_f32(inputs[name]), -1 if box_format is BoxFormat.CORNERS_YX else 1
        rows = View.reshaped(x, x.info.shape[-2:])
        return [rows.sliced(1, range(at, at + 2)[::step]) for at in (0, 2)]

    def computed(operands: list[Value], *stages: ElementwiseOperation | ActivationLayerInfo) -> Value:
        return schedule.pointwise(schedule.temporary(DataType.F32, (count, 2), *operands), operands, *stages)

    parts = pairs("boxes")
    if not box_format.startswith("CORNERS"):
        centres, sizes = map(schedule.gathered, parts)
        if "anchors" in inputs:
            low, high = map(schedule.gathered, pairs("anchors"))
            if box_format is BoxFormat.CENTER_LOG_SIZE:
                units = computed([high, low], _SUB)
                centres, sizes = computed([centres, units], _MUL), computed([sizes, units], _EXP, _MUL)
            centres = computed([centres, computed([low, high, half], _ADD, _MUL)], _ADD)
        reach = computed([sizes, half], _MUL)
        parts = [View.of(computed([centres, reach], side)) for side in (_SUB, _ADD)]
    corners = schedule.temporary(DataType.F32, (count, 4))
    for at, part in zip((0, 2), parts, strict=True):
        schedule.copy(part, View.of(corners).sliced(1, range(at, at + 2)))
    return corners


def _lower_classes(schedule: Schedule, inputs: Values, descriptor: DecodeBoxesDescriptor) -> tuple[Value, Value]:
    """Each box's score, which is NaN if its class is not wanted, and its class."""
    count, scores = inputs["boxes"].info.shape[-2], schedule.as_f32(inputs["scores"])

    def as_column(x: Value) -> Value:
        return schedule.gathered(View.reshaped(x, [count, 1]))

    along_rows = partial(applied, schedule, reduce.Reduce(), axes=[-1])
    rows = {"input": scores if scores.info.size > count else as_column(scores)}
    best = as_column(along_rows(rows, operation="MAX"))
    if "classes" in inputs:
        classes = as_column(schedule.cast(schedule.as_f32(inputs["classes"]), DataType.S32))
    else:
        classes = as_column(along_rows(rows, operation="ARG_MAX"))
    if descriptor.only_classes:
        wanted = schedule.constant(descriptor.only_classes, DataType.S32)
        matches = applied(schedule, logic.Comparison(), {"a": classes, "b": wanted}, operation="EQUAL")
        choices = {"x": best, "y": schedule.constant(np.nan, DataType.F32)}
        best = applied(
            schedule, logic.Select(), {"condition": along_rows({"input": matches}, operation="MAX")} | choices
        )
    return schedule.gathered(View.reshaped(best, [count])), schedule.gathered(View.reshaped(classes, [count]))


def _taken(schedule: Schedule, x: Value, indices: Value) -> Value:
    return applied(schedule, gather.Gather(), {"input": x, "indices": indices})
