"""Sizes, types, and moving elements."""

from typing import Any

import numpy as np
import onnx

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.converters import ANY_NUMBER, integers
from engine.importers.onnx import converts
from engine.primitives import Value
from schemas import DataType, UnsupportedError

_TYPES: dict[int, DataType] = {
    onnx.helper.np_dtype_to_tensor_dtype(data_type.dtype): DataType.of(data_type.dtype) for data_type in DataType
}


def data_type_of(code: int) -> DataType:
    if code not in _TYPES:
        name = onnx.TensorProto.DataType.Name(code) if code in onnx.TensorProto.DataType.values() else code
        raise UnsupportedError(f"expected a tensor of booleans, integers or floats of 8 to 64 bits, got {name}")
    return _TYPES[code]


@converts("Identity")
def _(b: Builder, x: Value) -> Value:
    return x


@converts("Dropout")
def _(b: Builder, x: Value, ratio: Any = None, training: Any = False, *, seed: int = 0) -> Value:
    if training:
        raise UnsupportedError("the model was exported for training")
    return x


@converts("Shape")
def _(b: Builder, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return b.constant(x.info.shape[start:end], DataType.S64)


@converts("Size")
def _(b: Builder, x: Value) -> Value:
    return b.constant(x.info.size, DataType.S64)


@converts("Cast", to=_TYPES, saturate=(0, 1))
def _(b: Builder, x: Value, *, to: int) -> Value:
    return b.cast(x, _TYPES[to])


@converts("CastLike", saturate=(0, 1))
def _(b: Builder, x: Value, like: Value) -> Value:
    return b.cast(x, like.info.data_type)


@converts("Reshape")
def _(b: Builder, x: Value, shape: Any, *, allowzero: int = 0) -> Value:
    return b.reshape(
        x, [size if size or allowzero else x.info.shape[axis] for axis, size in enumerate(integers(shape))]
    )


@converts("Flatten")
def _(b: Builder, x: Value, *, axis: int = 1) -> Value:
    return shared.flattened(b, x, axis)


@converts("Squeeze")
def _(b: Builder, x: Value, axes: Any = ()) -> Value:
    return shared.squeezed(b, x, integers(axes))


@converts("Unsqueeze")
def _(b: Builder, x: Value, axes: Any) -> Value:
    return shared.unsqueezed(b, x, integers(axes))


@converts("Transpose")
def _(b: Builder, x: Value, *, perm: Any = None) -> Value:
    return b.permute(x, perm or list(reversed(range(x.info.rank))))


@converts("Concat")
def _(b: Builder, *parts: Value, axis: int) -> Value:
    return b.concatenate(parts, axis)


@converts("Split", gives=ANY_NUMBER)
def _(b: Builder, x: Value, split: Any = (), *, axis: int = 0, num_outputs: int = 0, count: int) -> list[Value]:
    size = x.info.shape[axis]
    each = -(-size // count)
    return shared.split(b, x, axis, integers(split) or [max(0, min(each, size - n * each)) for n in range(count)])


@converts("Slice")
def _(b: Builder, x: Value, starts: Any, ends: Any, axes: Any = (), steps: Any = ()) -> Value:
    axes = integers(axes) or range(len(starts))
    # Unlike in NumPy, a start before the first element means the first, even going backward.
    starts = [max(start, -x.info.shape[axis]) for axis, start in zip(axes, integers(starts), strict=True)]
    parts = map(slice, starts, integers(ends), integers(steps) or [1] * len(starts))
    return b.slice(x, dict(zip(axes, parts, strict=True)))


@converts("Gather")
def _(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return b("gather", x, indices, axis=axis)


@converts("Expand")
def _(b: Builder, x: Value, shape: Any) -> Value:
    return b("broadcast_to", x, shape=np.broadcast_shapes(x.info.shape, tuple(integers(shape))))


@converts("Tile")
def _(b: Builder, x: Value, repeats: Any) -> Value:
    return shared.tiled(b, x, integers(repeats))


@converts("Pad", mode=("constant", "reflect", "edge", "wrap"))
def _(b: Builder, x: Value, pads: Any, value: Any = (), axes: Any = (), *, mode: Any = "constant") -> Value:
    widths = np.zeros((x.info.rank, 2), np.int64)
    widths[integers(axes) or slice(None)] = np.reshape(pads, (2, -1)).T
    cuts = {axis: slice(max(-before, 0), min(after, 0) or None) for axis, (before, after) in enumerate(widths.tolist())}
    widths = widths.clip(0)
    if mode == "constant":
        return b.slice(shared.padded(b, x, widths.tolist(), float(np.sum(value))), cuts)
    x = b.slice(x, cuts)
    if mode == "reflect" and (widths.max(1) < x.info.shape).all():
        return b("pad", x, pad_list=widths.tolist(), mode=mode)
    for axis in np.flatnonzero(widths.any(1)).tolist():
        shared.require_side(x.info.shape[axis] + widths[axis].sum())
        x = b(
            "gather", x, b.constant(np.pad(np.arange(x.info.shape[axis]), widths[axis], mode), DataType.S32), axis=axis
        )
    return x


@converts("DepthToSpace", mode=("DCR", "CRD"))
def _(b: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    if mode == "CRD":
        order = np.arange(x.info.shape[1]).reshape(-1, blocksize**2).T
        x = b("gather", x, b.constant(order.ravel(), DataType.S32), axis=1)
    return b("depth_to_space", x, block_size=blocksize)


@converts("SpaceToDepth", mode=("DCR",))
def _(b: Builder, x: Value, *, blocksize: int) -> Value:
    return b("space_to_depth", x, block_size=blocksize)
