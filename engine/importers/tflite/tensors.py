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


@converts("CAST", "QUANTIZE", "DEQUANTIZE")
def convert(b: Builder, x: Value) -> Value:
    """The reader gives every result its type."""
    return x


@converts("SHAPE", out_type=INDEX_TYPES)
def shape_of(b: Builder, x: Value) -> Value:
    return b.constant(x.info.shape, DataType.S64)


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


@converts("GATHER", batch_dims=(0,))
def gather(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return b("gather", x, indices, axis=axis)


@converts("BROADCAST_TO")
def broadcast_to(b: Builder, x: Value, shape: Sequence[int]) -> Value:
    return b("broadcast_to", x, shape=shape)


@converts("FILL")
def fill(b: Builder, shape: Sequence[int], x: Value) -> Value:
    return b("broadcast_to", x, shape=shape)


@converts("TILE")
def tile(b: Builder, x: Value, repeats: Sequence[int]) -> Value:
    return shared.tiled(b, x, repeats)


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
