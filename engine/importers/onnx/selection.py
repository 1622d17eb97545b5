"""Picking the best values and boxes. ONNX's indices are S64."""

from itertools import product

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.onnx import converts
from engine.primitives import Value
from schemas import DataType, InvalidRequestError, UnsupportedError
from schemas.data_type import FLOATS, INTEGERS

_MOST_CLASSES = 4096


@converts("ArgMax", "ArgMin")
def arg_extreme(
    b: Builder, x: Value, *, op: str, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Value:
    axis = shared.axis_in(x, axis)
    ordered = b.slice(x, {axis: slice(None, None, -1 if select_last_index else 1)})
    y = shared.reduced(b, ordered, f"ARG_{op[3:].upper()}", [axis], keepdims == 1)
    if select_last_index:
        y = b.apply("SUB", b.constant(x.info.shape[axis] - 1, DataType.S32), y)
    return b.cast(y, DataType.S64)


@converts("TopK", gives=2, sorted=(0, 1))
def top_k(b: Builder, x: Value, k: int, *, axis: int = -1, largest: int = 1) -> list[Value]:
    def turned(values: Value) -> Value:
        """The values with their order reversed. Applied twice, it gives them back."""
        if largest:
            return values
        if values.info.data_type in FLOATS:
            return b.apply("MUL", values, -1)
        if values.info.data_type not in INTEGERS:
            raise UnsupportedError(
                f"expected floats or integers of up to 32 bits, got {values.info.data_type}", "input"
            )
        return b(
            "elementwise", b.constant(np.invert(np.zeros((), values.info.data_type.dtype))), values, operation="SUB"
        )

    values, indices = shared.top_k(b, turned(x), k, axis)
    return [turned(values), b.cast(indices, DataType.S64)]


@converts("NonMaxSuppression", hosted=True)
def suppression(
    b: Builder,
    boxes: Value,
    scores: Value,
    most: int = 0,
    overlap: float = 0,
    least: float = -np.inf,
    *,
    center_point_box: int = 0,
) -> Value:
    shared.require_rank(scores, [3], "scores")
    items, classes, count = scores.info.shape
    if boxes.info.shape != (items, count, 4):
        raise InvalidRequestError(
            f"expected {[items, count, 4]}, as the scores say, got {list(boxes.info.shape)}", "boxes"
        )
    if not 0 < items * classes <= _MOST_CLASSES:
        raise UnsupportedError(f"expected 1 to {_MOST_CLASSES} classes over the batch, got {items * classes}")
    corners = (
        shared.corner_boxes(b, *shared.split(b, boxes, 2, [2, 2]))
        if center_point_box
        else shared.ordered_corners(b, boxes)
    )
    how = {
        "iou_threshold": overlap,
        "score_threshold": shared.just_over(least),
        "max_output_size": max(0, min(most, count)),
    }
    by_item = [b.reshape(part, [count, 4]) for part in shared.split(b, corners, 0, [1] * items)]
    pairs, kept = list(product(range(items), range(classes))), []
    for item, label in pairs:
        own = b.reshape(b.slice(scores, {0: slice(item, item + 1), 1: slice(label, label + 1)}), [count])
        kept.append(b("non_max_suppression", by_item[item], own, **how))
    each = kept[0].info.size
    owners = b("broadcast_to", b.constant(np.reshape(pairs, (-1, 1, 2)), DataType.S64), shape=[len(pairs), each, 2])
    indices = b.reshape(b.cast(b.concatenate(kept, 0), DataType.S64), [len(pairs), each, 1])
    return b("keep_rows", b.reshape(b.concatenate([owners, indices], 2), [len(pairs) * each, 3]))
