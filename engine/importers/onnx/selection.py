"""Picking values by their index, and the best values and boxes. ONNX's indices are S64."""

from collections.abc import Sequence

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.onnx import converts
from engine.primitives import Value
from schemas import DataType, InvalidRequestError
from schemas.data_type import FLOATS

_REDUCTIONS = ("none", "add", "mul", "min", "max", "mean")


@converts("Gather")
def gather(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    y = b("gather", x, indices, axis=axis)
    _check_known(b, indices, x.info.shape[axis])
    # Exporters pick each size of a shape this way, and as a constant it needs no working out later.
    if x.info.data_type is DataType.S64 and x.info.rank == y.info.size == 1 and b.is_known(x) and b.is_known(indices):
        return b.constant(b.known(x)[b.known(indices)])
    return y


@converts("GatherElements")
def gather_elements(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    y = b("gather_elements", x, indices, axis=axis)
    _check_known(b, indices, x.info.shape[axis])
    return y


@converts("GatherND")
def gather_nd(b: Builder, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    y = b("gather_nd", x, indices, batch_dims=batch_dims)
    _check_known(b, indices, x.info.shape[batch_dims : batch_dims + indices.info.shape[-1]])
    return y


@converts("ScatterND", reduction=_REDUCTIONS)
def scatter_nd(b: Builder, x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    if reduction == "mean":  # The first value counts too.
        wide, division = (DataType.F32, "DIV") if x.info.data_type in FLOATS else (DataType.S64, "FLOOR_DIV")
        sums = scatter_nd(b, b.cast(x, wide), indices, b.cast(updates, wide), reduction="add")
        first, others = (b("broadcast_to", b.constant(1, wide), shape=own.info.shape) for own in (x, updates))
        return b.cast(b.apply(division, sums, b("scatter_nd", first, indices, others, func="ADD")), x.info.data_type)
    y = b("scatter_nd", x, indices, updates, func="UPDATE" if reduction == "none" else reduction)
    _check_known(b, indices, x.info.shape[: indices.info.shape[-1]])
    return y


@converts("ScatterElements", "Scatter", reduction=_REDUCTIONS)
def scatter_elements(
    b: Builder, x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    shared.require_rank(indices, [x.info.rank], "indices")
    axis, shape, coordinates = shared.axis_in(x, axis), indices.info.shape, []
    for index in range(x.info.rank):
        own = b.cast(indices, DataType.S64) if index == axis else shared.positions_along(b, shape, index)
        coordinates.append(b("broadcast_to", own, shape=shape))
    return scatter_nd(b, x, b("stack", *coordinates, axis=-1), updates, reduction=reduction)


def _check_known(b: Builder, indices: Value, sizes: int | Sequence[int]) -> None:
    """An index outside is a fault of the file, if the file holds it."""
    if b.is_known(indices):
        known, limits = np.broadcast_arrays(b.known(indices), sizes)
        if (outside := (known < -limits) | (known >= limits)).any():
            raise InvalidRequestError(
                f"an axis of size {limits[outside][0]} has no index {known[outside][0]}", "indices"
            )


@converts("NonZero", hosted=True)
def non_zero(b: Builder, x: Value) -> Value:
    return shared.non_zero(b, x, transposed=True)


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
        return b("bitwise", values, operation="NOT")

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
    items, _, count = scores.info.shape
    if boxes.info.shape != (items, count, 4):
        raise InvalidRequestError(
            f"expected {[items, count, 4]}, as the scores say, got {list(boxes.info.shape)}", "boxes"
        )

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
    return b("keep_rows", b.cast(b("non_max_suppression", corners, scores, **how), DataType.S64))
