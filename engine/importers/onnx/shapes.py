"""Sizes, types, and moving elements."""

from collections.abc import Sequence

import numpy as np
import onnx

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.converters import ANY_NUMBER
from engine.importers.onnx import converts
from engine.operators.common.checks import broadcast_shape
from engine.primitives import Value
from schemas import DataType, InvalidRequestError, UnsupportedError
from schemas.values import Array

_TYPES: dict[int, DataType] = {
    onnx.helper.np_dtype_to_tensor_dtype(data_type.dtype): DataType.of(data_type.dtype) for data_type in DataType
}
_OPEN_ENDS = (2**31 - 1, 2**63 - 1)
"""ONNX Runtime reads these as "to the end", in either direction."""


def data_type_of(code: int) -> DataType:
    if code not in _TYPES:
        name = onnx.TensorProto.DataType.Name(code) if code in onnx.TensorProto.DataType.values() else code
        raise UnsupportedError(f"expected a tensor of booleans, integers or floats of 8 to 64 bits, got {name}")
    return _TYPES[code]


@converts("Identity")
def identity(b: Builder, x: Value) -> Value:
    return x


@converts("Dropout", gives=2)
def dropout(b: Builder, x: Value, ratio: float = 0.5, training: bool = False, *, seed: int = 0) -> list[Value]:
    if training and ratio:
        raise UnsupportedError("the model was exported for training")
    return [x, b("broadcast_to", b.constant(True), shape=x.info.shape)]


@converts("ConstantOfShape")
def filled(b: Builder, shape: Sequence[int], *, value: Array | None = None) -> Value:
    value = np.zeros(1, np.float32) if value is None else value.ravel()
    shared.require_count(value, 1, "value")
    return b("broadcast_to", b.constant(value[0]), shape=shape)


@converts("Range", stash_type=(1,))
def progression(b: Builder, start: Array, limit: Array, delta: Array) -> Value:
    return shared.progression(b, start, limit, delta)


@converts("Shape")
def shape_of(b: Builder, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return b.constant(x.info.shape[start:end], DataType.S64)


@converts("Size")
def size_of(b: Builder, x: Value) -> Value:
    return b.constant(x.info.size, DataType.S64)


@converts("Cast", to=_TYPES, saturate=(0, 1))
def cast(b: Builder, x: Value, *, to: int) -> Value:
    return b.cast(x, _TYPES[to])


@converts("CastLike", saturate=(0, 1))
def cast_like(b: Builder, x: Value, like: Value) -> Value:
    return b.cast(x, like.info.data_type)


@converts("Reshape")
def reshape(b: Builder, x: Value, shape: Sequence[int], *, allowzero: int = 0) -> Value:
    if not allowzero and 0 in shape[x.info.rank :]:
        raise InvalidRequestError(f"a 0 copies the size of an axis that {list(x.info.shape)} lacks", "shape")
    return b.reshape(x, [size if size or allowzero else x.info.shape[axis] for axis, size in enumerate(shape)])


@converts("Flatten")
def flatten(b: Builder, x: Value, *, axis: int = 1) -> Value:
    return shared.flattened(b, x, axis)


@converts("Squeeze")
def squeeze(b: Builder, x: Value, axes: Sequence[int] = ()) -> Value:
    return shared.squeezed(b, x, axes)


@converts("Unsqueeze")
def unsqueeze(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    return shared.unsqueezed(b, x, axes)


@converts("Transpose")
def transpose(b: Builder, x: Value, *, perm: Sequence[int] = ()) -> Value:
    return b.permute(x, perm or list(reversed(range(x.info.rank))))


@converts("Concat")
def concatenate(b: Builder, *parts: Value, axis: int) -> Value:
    return b.concatenate(parts, axis)


@converts("Split", gives=ANY_NUMBER)
def split_along(
    b: Builder, x: Value, split: Sequence[int] = (), *, axis: int = 0, num_outputs: int = 0, count: int
) -> list[Value]:
    size = x.info.shape[shared.axis_in(x, axis)]
    if split:
        shared.require_count(split, count, "split")
    each = -(-size // count)
    return shared.split(b, x, axis, split or [max(0, min(each, size - n * each)) for n in range(count)])


@converts("Slice")
def sliced(
    b: Builder,
    x: Value,
    starts: Sequence[int],
    ends: Sequence[int],
    axes: Sequence[int] = (),
    steps: Sequence[int] = (),
) -> Value:
    axes, steps = shared.distinct_axes(axes or range(len(starts)), x.info.rank), steps or [1] * len(starts)
    for field, entries in ("ends", ends), ("axes", axes), ("steps", steps):
        shared.require_count(entries, len(starts), field)
    if 0 in steps:
        raise InvalidRequestError("expected steps that are not 0", "steps")
    parts = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Unlike in NumPy, a start before the first element means the first, even going backward.
        parts[axis] = slice(max(start, -x.info.shape[axis]), None if end in _OPEN_ENDS else end, step)
    return b.slice(x, parts)


@converts("Expand")
def expand(b: Builder, x: Value, shape: Sequence[int]) -> Value:
    return b("broadcast_to", x, shape=broadcast_shape("shape", shape, x.info.shape))


@converts("Tile")
def tile(b: Builder, x: Value, repeats: Sequence[int]) -> Value:
    shared.require_count(repeats, x.info.rank, "repeats")
    return b("tile", x, multiples=repeats)


@converts("Pad", mode=("constant", "reflect", "edge", "wrap"))
def pad(
    b: Builder,
    x: Value,
    pads: Sequence[int],
    value: Sequence[float] = (),
    axes: Sequence[int] = (),
    *,
    mode: str = "constant",
) -> Value:
    axes = shared.distinct_axes(axes, x.info.rank) or range(x.info.rank)
    shared.require_count(pads, 2 * len(axes), "pads")
    widths, cuts = [(0, 0)] * x.info.rank, {}
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        if before + x.info.shape[axis] + after < 0:
            raise InvalidRequestError(f"{before} and {after} cut more than an axis of {x.info.shape[axis]}", "pads")
        widths[axis], cuts[axis] = (max(before, 0), max(after, 0)), slice(max(-before, 0), min(after, 0) or None)
    if mode == "constant":
        shared.require_count(value or [0], 1, "value")
        return b.slice(shared.padded(b, x, widths, value[0] if value else 0), cuts)
    x = b.slice(x, cuts)
    if mode == "reflect" and all(max(width) < size for width, size in zip(widths, x.info.shape, strict=True)):
        return b("pad", x, pad_list=widths, mode=mode)
    for axis, (width, size) in enumerate(zip(widths, x.info.shape, strict=True)):
        if any(width):
            if not size:
                raise InvalidRequestError(f"the axis {axis} is empty, so it has nothing to repeat", "pads")
            shared.require_side(size + sum(width))
            elements = np.pad(np.arange(size), width, mode)  # type: ignore[call-overload]
            x = b("gather", x, b.constant(elements, DataType.S32), axis=axis)
    return x


@converts("DepthToSpace", mode=("DCR", "CRD"))
def depth_to_space(b: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    y = b("depth_to_space", x, block_size=blocksize)
    if mode == "DCR" or not y.info.size:
        return y
    # The same operator, which has now checked the sizes, on channels in its own order.
    return b("depth_to_space", b("channel_shuffle", x, num_groups=y.info.shape[1], axis=1), block_size=blocksize)


@converts("SpaceToDepth", mode=("DCR", "CRD"))
def space_to_depth(b: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    y = b("space_to_depth", x, block_size=blocksize)
    return y if mode == "DCR" else b("channel_shuffle", y, num_groups=blocksize**2, axis=1)
