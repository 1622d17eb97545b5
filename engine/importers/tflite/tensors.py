"""Sizes, types, and moving elements."""

from collections.abc import Sequence

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.converters import ANY_NUMBER, integers
from engine.importers.tflite import converts
from engine.importers.tflite.arithmetic import FUSED, INDEX_TYPES
from engine.importers.tflite.quantization import Coding
from engine.primitives import Value
from schemas import DataType, InvalidRequestError
from schemas.values import Array


def _pairs(margins: Array, count: int) -> list[list[int]]:
    """What goes before and after each of `count` axes."""
    numbers = integers(margins)
    shared.require_count(numbers, 2 * count, "paddings")
    return [numbers[at : at + 2] for at in range(0, len(numbers), 2)]


def _zero(result: Coding) -> int:
    """Padding is the zero point. It is 0 as a real value, unless our quantized types cannot have that zero point."""
    if result.quantization and result.dtype == np.int16:
        return int(result.quantization.offsets[0])
    return 0


@converts("CAST", "QUANTIZE", "DEQUANTIZE", "DENSIFY")
def convert(b: Builder, x: Value) -> Value:
    """The reader gives every result its type, and fills in sparse weights."""
    return x


@converts("SHAPE", out_type=INDEX_TYPES)
def shape_of(b: Builder, x: Value) -> Value:
    return b.constant(x.info.shape, DataType.S64)


@converts("RANK")
def rank_of(b: Builder, x: Value) -> Value:
    return b.constant(x.info.rank, DataType.S32)


@converts("RANGE")
def progression(b: Builder, start: Array, limit: Array, delta: Array) -> Value:
    return shared.progression(b, start, limit, delta)


@converts("ZEROS_LIKE")
def zeros(b: Builder, x: Value) -> Value:
    return b("broadcast_to", b.constant(0, x.info.data_type), shape=x.info.shape)


@converts("REVERSE_V2")
def reverse(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    return b.slice(x, dict.fromkeys(shared.distinct_axes(axes, x.info.rank), slice(None, None, -1)))


@converts("RESHAPE")
def reshape(b: Builder, x: Value, shape: Array | None = None, *, new_shape: Sequence[int] = ()) -> Value:
    """Old files have the shape as an option, with [0] for a scalar, and may give a second input that is no shape."""
    if shape is not None and (shape.ndim == 1 or not new_shape):
        return b.reshape(x, integers(shape))
    return b.reshape(x, [] if list(new_shape) == [0] else new_shape)


@converts("SQUEEZE")
def squeeze(b: Builder, x: Value, *, squeeze_dims: Sequence[int] = ()) -> Value:
    return shared.squeezed(b, x, squeeze_dims)


@converts("EXPAND_DIMS")
def expand_dims(b: Builder, x: Value, axis: int) -> Value:
    return shared.unsqueezed(b, x, [axis])


@converts("TRANSPOSE")
def transpose(b: Builder, x: Value, order: Sequence[int]) -> Value:
    y = b.permute(x, shared.distinct_axes(order, x.info.rank))
    return b.in_layout(y, "NHWC") if y.info.layout == "NCHW" else y


@converts("CONCATENATION", **FUSED)
def concatenation(b: Builder, *parts: Value, axis: int = 0) -> Value:
    return b.concatenate(parts, axis)


@converts("PACK")
def pack(b: Builder, *parts: Value, axis: int = 0) -> Value:
    return b.concatenate([shared.unsqueezed(b, x, [axis]) for x in parts], axis)


@converts("UNPACK", gives=ANY_NUMBER)
def unpack(b: Builder, x: Value, *, count: int, axis: int = 0) -> list[Value]:
    return [shared.squeezed(b, part, [axis]) for part in shared.split(b, x, axis, [1] * count)]


@converts("SPLIT", gives=ANY_NUMBER)
def split(b: Builder, axis: int, x: Value, *, count: int) -> list[Value]:
    return shared.split(b, x, axis, [x.info.shape[shared.axis_in(x, axis)] // count] * count)


@converts("SPLIT_V", gives=ANY_NUMBER)
def split_v(b: Builder, x: Value, sizes: Sequence[int], axis: int) -> list[Value]:
    rest = x.info.shape[shared.axis_in(x, axis)] - sum(size for size in sizes if size >= 0)
    return shared.split(b, x, axis, [rest if size < 0 else size for size in sizes])


@converts("SLICE")
def plain_slice(b: Builder, x: Value, starts: Sequence[int], sizes: Sequence[int]) -> Value:
    shared.require_count(starts, x.info.rank, "starts")
    shared.require_count(sizes, x.info.rank, "sizes")
    spans = zip(starts, sizes, strict=True)
    return b.slice(
        x, {axis: slice(start, None if size < 0 else start + size) for axis, (start, size) in enumerate(spans)}
    )


@converts("STRIDED_SLICE", ellipsis_mask=(0,), new_axis_mask=(0,), offset=(False,))
def strided_slice(
    b: Builder,
    x: Value,
    starts: Sequence[int],
    ends: Sequence[int],
    steps: Sequence[int],
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    if not len(starts) == len(ends) == len(steps) <= x.info.rank:
        raise InvalidRequestError(f"expected as many starts, ends and steps, for at most {x.info.rank} axes", "starts")
    if 0 in steps:
        raise InvalidRequestError("expected steps other than 0", "steps")
    parts = {}
    for axis, (start, end, step) in enumerate(zip(starts, ends, steps, strict=True)):
        parts[axis] = slice(None if begin_mask >> axis & 1 else start, None if end_mask >> axis & 1 else end, step)
        if shrink_axis_mask >> axis & 1:
            parts[axis] = slice(start := parts[axis].start or 0, start + 1 or None)
    y, gone = b.slice(x, parts), [axis for axis in parts if shrink_axis_mask >> axis & 1]
    return shared.squeezed(b, y, gone) if gone else y


@converts("GATHER")
def gather(b: Builder, x: Value, indices: Value, *, axis: int = 0, batch_dims: int = 0) -> Value:
    if not batch_dims:
        return b("gather", x, indices, axis=axis)
    axis, shared_axes = shared.axis_in(x, axis), batch_dims + indices.info.rank * (batch_dims < 0)
    if not 0 <= shared_axes <= min(axis, indices.info.rank):
        raise InvalidRequestError(f"expected at most the axis and the indices' rank, got {batch_dims}", "batch_dims")
    # The axes between take the same indices.
    items, between, picks = (
        indices.info.shape[:shared_axes],
        x.info.shape[shared_axes:axis],
        indices.info.shape[shared_axes:],
    )
    tuples = b.reshape(indices, [*items, *[1] * len(between), *picks, 1])
    return b("gather_nd", x, b("broadcast_to", tuples, shape=[*items, *between, *picks, 1]), batch_dims=axis)


@converts("EMBEDDING_LOOKUP")
def embedding(b: Builder, indices: Value, table: Value) -> Value:
    return b("gather", table, indices)


@converts("GATHER_ND")
def gather_nd(b: Builder, x: Value, indices: Value) -> Value:
    return b("gather_nd", x, b.cast(indices, DataType.S32) if indices.info.itemsize < 4 else indices)


@converts("SCATTER_ND")
def scatter_nd(b: Builder, indices: Value, updates: Value, shape: Sequence[int]) -> Value:
    terms = b.cast(updates, DataType.S32) if updates.info.data_type is DataType.BOOL else updates
    start = b("broadcast_to", b.constant(0, terms.info.data_type), shape=shape)
    return b("scatter_nd", start, indices, terms, func="ADD")


@converts("BROADCAST_TO")
def broadcast_to(b: Builder, x: Value, shape: Sequence[int]) -> Value:
    return b("broadcast_to", x, shape=shape)


@converts("FILL")
def fill(b: Builder, shape: Sequence[int], x: Value) -> Value:
    return b("broadcast_to", x, shape=shape)


@converts("TILE")
def tile(b: Builder, x: Value, repeats: Sequence[int]) -> Value:
    shared.require_count(repeats, x.info.rank, "repeats")
    return b("tile", x, multiples=repeats)


@converts("PAD", "PADV2")
def pad(b: Builder, x: Value, pads: Array, value: float | None = None, *, result: Coding) -> Value:
    return shared.padded(b, x, _pairs(pads, x.info.rank), _zero(result) if value is None else float(value))


@converts("MIRROR_PAD")
def mirror_pad(b: Builder, x: Value, pads: Array, *, mode: int = 0) -> Value:
    return b("pad", x, pad_list=_pairs(pads, x.info.rank), mode="SYMMETRIC" if mode else "REFLECT")


@converts("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def depth_and_space(b: Builder, x: Value, *, op: str, block_size: int) -> Value:
    return b(op.lower(), b.in_layout(x, "NHWC"), block_size=block_size)


@converts("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND")
def batch_and_space(b: Builder, x: Value, block: Sequence[int], margins: Array, *, op: str) -> Value:
    field = "crops" if op == "BATCH_TO_SPACE_ND" else "pad_list"
    shared.require_rank(x, [3, 4], "input")
    shared.require_count(block, x.info.rank - 2, "block")
    pairs = _pairs(margins, len(block))
    if x.info.rank == 4:
        return b(op.lower(), b.in_layout(x, "NHWC"), block_shape=block, **{field: pairs})
    # A sequence is a map of one column.
    column = b.in_layout(shared.unsqueezed(b, x, [2]), "NHWC")
    return shared.squeezed(b, b(op.lower(), column, block_shape=[*block, 1], **{field: [*pairs, [0, 0]]}), [2])
