"""Sizes, types, and moving elements."""

from typing import Any

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.converters import ANY_NUMBER, integers
from engine.importers.tflite import converts
from engine.importers.tflite.layers import FUSED
from engine.primitives import Value
from schemas import DataType


@converts("CAST", "QUANTIZE", "DEQUANTIZE")
def _(b: Builder, x: Value) -> Value:
    """The reader gives every result its type."""
    return x


@converts("SHAPE")
def _(b: Builder, x: Value) -> Value:
    return b.constant(x.info.shape, DataType.S64)


@converts("REDUCE_PROD")
def _(b: Builder, sizes: Any, axes: Any, *, keep_dims: bool = False) -> Value:
    return b.constant(sizes.prod(tuple(integers(axes)), keepdims=keep_dims))


@converts("RESHAPE")
def _(b: Builder, x: Value, shape: Any = None, *, new_shape: Any = ()) -> Value:
    return b.reshape(x, integers(new_shape if shape is None else shape))


@converts("SQUEEZE")
def _(b: Builder, x: Value, *, squeeze_dims: Any = ()) -> Value:
    return shared.squeezed(b, x, squeeze_dims)


@converts("EXPAND_DIMS")
def _(b: Builder, x: Value, axis: Any) -> Value:
    return shared.unsqueezed(b, x, integers(axis))


@converts("TRANSPOSE")
def _(b: Builder, x: Value, order: Any) -> Value:
    y = b.permute(x, integers(order))
    return b.in_layout(y, "NHWC") if y.info.layout == "NCHW" else y


@converts("CONCATENATION", **FUSED)
def _(b: Builder, *parts: Value, axis: int = 0) -> Value:
    return b.concatenate(parts, axis)


@converts("PACK")
def _(b: Builder, *parts: Value, axis: int = 0) -> Value:
    return b.concatenate([shared.unsqueezed(b, x, [axis]) for x in parts], axis)


@converts("UNPACK", gives=ANY_NUMBER)
def _(b: Builder, x: Value, *, count: int, axis: int = 0) -> list[Value]:
    return [shared.squeezed(b, part, [axis]) for part in shared.split(b, x, axis, [1] * count)]


@converts("SPLIT", gives=ANY_NUMBER)
def _(b: Builder, axis: Any, x: Value, *, count: int) -> list[Value]:
    return shared.split(b, x, axis.item(), [x.info.shape[axis.item()] // count] * count)


@converts("SPLIT_V", gives=ANY_NUMBER)
def _(b: Builder, x: Value, sizes: Any, axis: Any) -> list[Value]:
    rest = x.info.shape[axis.item()] - sizes.clip(0).sum()
    return shared.split(b, x, axis.item(), integers(np.where(sizes < 0, rest, sizes)))


@converts("SLICE")
def _(b: Builder, x: Value, starts: Any, sizes: Any) -> Value:
    spans = zip(integers(starts), integers(sizes), strict=True)
    return b.slice(
        x, {axis: slice(start, None if size < 0 else start + size) for axis, (start, size) in enumerate(spans)}
    )


@converts("STRIDED_SLICE", ellipsis_mask=(0,), new_axis_mask=(0,), offset=(False,))
def _(
    b: Builder,
    x: Value,
    starts: Any,
    ends: Any,
    steps: Any,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    parts = {}
    for axis, (start, end, step) in enumerate(zip(integers(starts), integers(ends), integers(steps), strict=True)):
        parts[axis] = slice(None if begin_mask >> axis & 1 else start, None if end_mask >> axis & 1 else end, step)
        if shrink_axis_mask >> axis & 1:
            parts[axis] = slice(start := parts[axis].start or 0, start + 1 or None)
    y, gone = b.slice(x, parts), [axis for axis in parts if shrink_axis_mask >> axis & 1]
    return shared.squeezed(b, y, gone) if gone else y


@converts("GATHER", batch_dims=(0,))
def _(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return b("gather", x, indices, axis=axis)


@converts("BROADCAST_TO")
def _(b: Builder, x: Value, shape: Any) -> Value:
    return b("broadcast_to", x, shape=integers(shape))


@converts("FILL")
def _(b: Builder, shape: Any, x: Value) -> Value:
    return b("broadcast_to", x, shape=integers(shape))


@converts("TILE")
def _(b: Builder, x: Value, repeats: Any) -> Value:
    return shared.tiled(b, x, integers(repeats))


@converts("PAD", "PADV2")
def _(b: Builder, x: Value, pads: Any, value: Any = 0) -> Value:
    return shared.padded(b, x, pads.tolist(), np.asarray(value).item())


@converts("MIRROR_PAD")
def _(b: Builder, x: Value, pads: Any, *, mode: int = 0) -> Value:
    return b("pad", x, pad_list=pads.tolist(), mode="SYMMETRIC" if mode else "REFLECT")


@converts("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def _(b: Builder, x: Value, *, op: str, block_size: int) -> Value:
    return b(op.lower(), b.in_layout(x, "NHWC"), block_size=block_size)


@converts("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND")
def _(b: Builder, x: Value, block: Any, margins: Any, *, op: str) -> Value:
    field = "crops" if op == "BATCH_TO_SPACE_ND" else "pad_list"
    return b(op.lower(), b.in_layout(x, "NHWC"), block_shape=integers(block), **{field: margins.tolist()})
