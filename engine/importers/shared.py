"""What ONNX and TFLite spell differently, and mean alike."""

import math
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from engine.graph.builder import Builder
from engine.primitives import Value
from schemas import DataType, InvalidRequestError, QuantizationInfo, UnsupportedError
from schemas.data_type import ALL_INTEGERS, FLOATS, INTEGERS
from schemas.errors import one_of, shorten
from schemas.image import MAX_SIDE
from schemas.layout import resolve_axis
from schemas.values import Array

Pads = Sequence[Sequence[int]]

_AFFINE = {"uint8": DataType.QASYMM8, "int8": DataType.QASYMM8_SIGNED, "int16": DataType.QSYMM16}


def axis_in(x: Value, axis: int) -> int:
    """`axis`, counted from the front."""
    return resolve_axis(axis, x.info.rank, x.info.layout)


def distinct_axes(axes: Sequence[int], rank: int) -> list[int]:
    """Counted from the front."""
    if not all(-rank <= axis < rank for axis in axes) or len({axis % rank for axis in axes}) < len(axes):
        raise InvalidRequestError(
            f"expected distinct axes of a tensor of rank {rank}, got {shorten(str(axes))}", "axes"
        )
    return [axis % rank for axis in axes]


def require_rank(x: Value, ranks: Sequence[int], field: str) -> None:
    if x.info.rank not in ranks:
        raise InvalidRequestError(f"expected rank {one_of(ranks)}, got {list(x.info.shape)}", field)


def require_count(entries: Sized, count: int, field: str) -> None:
    if len(entries) != count:
        raise InvalidRequestError(f"expected {count} {'entry' if count == 1 else 'entries'}, got {len(entries)}", field)


def require_positive(numbers: Sequence[int], field: str) -> None:
    if (least := min(numbers, default=1)) < 1:
        raise InvalidRequestError(f"expected at least 1, got {least}", field)


def affine(dtype: np.dtype, scales: Array, offsets: Array, axis: int) -> dict[str, Any]:
    """The metadata of such integers. Exporters give a scale of 0 to a channel that holds only zeros."""
    if dtype.name not in _AFFINE or (dtype.itemsize > 1 and offsets.any()):
        raise UnsupportedError(f"expected quantized integers of 8 bits, or symmetric ones of 16, got {dtype.name}")
    if not scales.size or not offsets.size:
        raise InvalidRequestError("expected a scale and a zero point, got an empty tensor", "quantization")
    scale = np.where(scales == 0, np.finfo(np.float32).smallest_normal, scales).astype(np.float32).ravel()
    offset = offsets.ravel()[: 1 if (offsets == offsets.flat[0]).all() else None]
    fields = {"scale": scale, "offset": offset, "axis": axis if max(scale.size, offset.size) > 1 else None}
    return {"data_type": _AFFINE[dtype.name], "quantization": QuantizationInfo.parse(fields, "quantization")}


def byte_range(b: Builder, x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """The scale and the zero point, both F32, with which U8 just covers 0 and the values along `axes`."""
    low, high = (b.apply(side, reduced(b, x, side, axes, True), 0) for side in ("MIN", "MAX"))
    scale = b.select(b.compare("NOT_EQUAL", low, high), b.apply("DIV", b.apply("SUB", high, low), 255), 1)
    return scale, b.activate(b.activate(b.apply("DIV", low, scale), "ABS"), "ROUND")


def dilated(taps: Sequence[int], dilations: Sequence[int]) -> list[int]:
    """The elements that a window spans along each axis."""
    return [(count - 1) * dilation + 1 for count, dilation in zip(taps, dilations, strict=True)]


def same_padding(sizes: Sequence[int], spans: Sequence[int], strides: Sequence[int], extra_first: bool = False) -> Pads:
    """What makes each axis ⌈size / stride⌉ long."""
    require_positive(strides, "strides")
    totals = (
        max(0, (size - 1) // stride * stride + span - size)
        for size, span, stride in zip(sizes, spans, strides, strict=True)
    )
    return [halves(total, extra_first) for total in totals]


def halves(total: int, extra_first: bool = False) -> tuple[int, int]:
    return (total - total // 2, total // 2) if extra_first else (total // 2, total - total // 2)


def sliding(strides: Sequence[int], pads: Pads) -> dict[str, Any]:
    (stride_y, stride_x), ((top, bottom), (left, right)) = strides, pads
    return {
        "stride_y": stride_y,
        "stride_x": stride_x,
        "pad_top": top,
        "pad_bottom": bottom,
        "pad_left": left,
        "pad_right": right,
    }


def size_2d(pair: Sequence[int]) -> dict[str, int]:
    return dict(zip(("height", "width"), pair, strict=True))


def padded(b: Builder, x: Value, pads: Pads, value: float) -> Value:
    """Exporters put −∞ around the input of a max pool. What a descriptor cannot hold is joined on as a constant."""
    if math.isfinite(value) and float(value) == value:
        return b("pad", x, pad_list=pads, value=value)
    data_type = x.info.data_type
    if data_type.dtype.kind != "f" and not (data_type is DataType.S64 and -(2**63) <= value < 2**63):
        raise InvalidRequestError(f"expected a value that {data_type} holds, got {value}", "value")
    filler = b.constant(value, data_type)
    for axis, pad in enumerate(pads):
        if any(pad):
            outer, inner = x.info.shape[:axis], x.info.shape[axis + 1 :]
            before, after = (b("broadcast_to", filler, shape=[*outer, width, *inner]) for width in pad)
            x = b.concatenate([b.in_layout(part, x.info.layout) for part in (before, x, after)], axis)
    return x


def deconvolved(
    b: Builder, x: Value, w: Value, bias: Value | None, strides: Sequence[int], pads: Pads, groups: int = 1
) -> Value:
    """A negative padding adds elements that hold only the bias."""
    cuts, added = np.maximum(pads, 0).tolist(), np.maximum(np.negative(pads), 0).tolist()
    if not np.any(added):
        return b("deconvolution", x, w, bias, pad_stride_info=sliding(strides, cuts), groups=groups)
    if x.info.data_type is DataType.F16:  # The sums are not rounded before their bias is added.
        x, w, bias = b.cast(x, DataType.F32), b.cast(w, DataType.F32), bias and b.cast(bias, DataType.F32)
        return b.cast(deconvolved(b, x, w, bias, strides, pads, groups), DataType.F16)
    y = b("deconvolution", x, w, pad_stride_info=sliding(strides, cuts), groups=groups)
    is_nhwc = x.info.layout == "NHWC"
    y = b("pad", y, pad_list=[(0, 0), *added, (0, 0)] if is_nhwc else [(0, 0), (0, 0), *added])
    return b.apply("ADD", y, bias if is_nhwc else b.reshape(bias, [-1, 1, 1])) if bias else y


def resampled(b: Builder, x: Value, rows: Array, columns: Array) -> Value:
    """The maps of [N, H, W, C], read at positions that may lie outside them."""
    require_rank(x, [4], "input")
    height, width = x.info.shape[1:3]
    return b("resample", x, rows=rows.clip(0, height - 1).tolist(), columns=columns.clip(0, width - 1).tolist())


def require_side(count: int) -> None:
    """Refuses an axis that is too long for a table with an entry for each element."""
    if not 0 < count <= MAX_SIDE:
        raise InvalidRequestError(f"expected an output of 1 to {MAX_SIDE} a side, got {count}")


def indices(count: int) -> Array:
    """0 up to the length of a resized axis."""
    require_side(count)
    return np.arange(count, dtype=np.float64)


def split(b: Builder, x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    axis = axis_in(x, axis)
    if sum(sizes) != x.info.shape[axis] or min(sizes, default=-1) < 0:
        raise InvalidRequestError(f"expected parts that add up to {x.info.shape[axis]}, got {shorten(str(sizes))}")
    ends = np.cumsum(sizes).tolist()
    return [b.slice(x, {axis: slice(end - size, end)}) for size, end in zip(sizes, ends, strict=True)]


def squeezed(b: Builder, x: Value, axes: Sequence[int] | None) -> Value:
    shape = x.info.shape
    single = {axis for axis, size in enumerate(shape) if size == 1}
    gone = {axis_in(x, axis) for axis in axes} if axes else single
    if not gone <= single:
        raise InvalidRequestError(f"expected axes of size 1, got the axes {sorted(gone)} of {list(shape)}", "axes")
    return b.reshape(x, [size for axis, size in enumerate(shape) if axis not in gone])


def unsqueezed(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    rank, sizes = x.info.rank + len(axes), list(x.info.shape[::-1])
    new = set(distinct_axes(axes, rank))
    return b.reshape(x, [1 if axis in new else sizes.pop() for axis in range(rank)])


def flattened(b: Builder, x: Value, axis: int) -> Value:
    """A matrix, whose columns are the axes from `axis` on."""
    axis = axis if axis == x.info.rank else axis_in(x, axis)
    return b.reshape(x, [math.prod(x.info.shape[:axis]), math.prod(x.info.shape[axis:])])


def divided(b: Builder, x: Value, divisor: Value, operation: str = "DIV") -> Value:
    """DIV of plain integers drops its fraction, as it does in ONNX Runtime and LiteRT."""
    if x.info.data_type not in ALL_INTEGERS:
        return b.apply(operation, x, divisor)
    if b.is_known(divisor) and not b.known(divisor).all():
        raise InvalidRequestError("an integer is divided by zero")
    return b(
        "truncate" if operation == "DIV" else "elementwise", x, divisor, operation=operation, convert_policy="WRAP"
    )


def raised(b: Builder, x: Value, exponent: Value) -> Value:
    """A power, in the type of `x`."""
    data_type = x.info.data_type
    if data_type not in ALL_INTEGERS:
        return b.apply("POWER", x, b.cast(exponent, data_type))
    if exponent.info.data_type not in ALL_INTEGERS and not (b.is_known(exponent) and _are_whole(b.known(exponent))):
        if not (b.is_constant(x) and b.is_constant(exponent)):
            raise UnsupportedError(f"expected whole exponents for a base of {data_type}", "exponent")
        return b.cast(raised(b, b.cast(x, DataType.F64), exponent), data_type)
    wide = data_type if exponent.info.data_type is data_type else DataType.S64
    y = b("truncate", b.cast(x, wide), b.cast(exponent, wide), operation="POWER", convert_policy="WRAP")
    return b.cast(y, data_type)


def _are_whole(numbers: Array) -> bool:
    return bool(((numbers == np.floor(numbers)) & np.isfinite(numbers)).all())


def sign(b: Builder, x: Value) -> Value:
    """Zeros and NaN stay as they are."""
    one = b.constant(1, x.info.data_type)
    if x.info.data_type.dtype.kind == "u":
        return b.apply("MIN", x, one)
    not_positive = b.select(b.compare("LESS", x, 0), b.constant(-1, x.info.data_type), x)
    return b.select(b.compare("GREATER", x, 0), one, not_positive)


def progression(b: Builder, start: Array, limit: Array, delta: Array) -> Value:
    if len({x.dtype for x in (start, limit, delta)}) > 1 or start.dtype.kind == "b":
        raise InvalidRequestError("expected numbers of one type")
    if not all(x.size == 1 and np.isfinite(x).all() for x in (start, limit, delta)) or not delta.item():
        raise InvalidRequestError(
            "expected one finite number each for start, limit and delta, and a delta that is not 0"
        )
    if (count := max(0, (limit.item() - start.item()) / delta.item())) >= 2**31:
        raise UnsupportedError(f"expected a range of under 2^31 elements, got {count:,.0f}")
    # Each element is the one before plus `delta`, with that sum's rounding.
    first, step = (b.constant(x.reshape(1)) for x in (start, delta))
    terms = b.concatenate([first, b("broadcast_to", step, shape=[math.ceil(count)])], 0)
    return b("cumulative_sum", b.slice(terms, {0: slice(-1)}))


def positions_along(b: Builder, shape: Sequence[int], axis: int) -> Value:
    """Each element's index along one axis, as S64 that broadcasts to `shape`."""
    ones = b("broadcast_to", b.constant(1, DataType.S64), shape=[shape[axis], *[1] * (len(shape) - 1 - axis)])
    return b("cumulative_sum", ones, axis=0, exclusive=True)


def one_hot(b: Builder, indices: Value, depth: int, on: Value, off: Value, axis: int) -> Value:
    (axis,) = distinct_axes([axis], indices.info.rank + 1)
    require_positive([depth], "depth")
    places = unsqueezed(b, b.cast(indices, DataType.S64), [axis])
    shape = (*indices.info.shape[:axis], depth, *indices.info.shape[axis:])
    return b.select(b.compare("EQUAL", places, positions_along(b, shape, axis)), on, off)


def non_zero(b: Builder, x: Value, transposed: bool) -> Value:
    """S64 coordinates, which the host cuts to their number."""
    rows = b.cast(b("non_zero", x if x.info.rank else b.reshape(x, [1])), DataType.S64)
    return b("keep_columns", b.permute(rows, [1, 0])) if transposed else b("keep_rows", rows)


def of_length(b: Builder, x: Value, axis: int, length: int) -> Value:
    """Cut, or filled up with zeros."""
    pads = [(0, max(0, length - size) if index == axis else 0) for index, size in enumerate(x.info.shape)]
    return b("pad", x, pad_list=pads) if any(map(any, pads)) else b.slice(x, {axis: slice(length)})


def reduced(b: Builder, x: Value, operation: str, axes: Sequence[int], keep_dims: bool) -> Value:
    """The mean of plain integers drops its fraction, as it does in ONNX Runtime and LiteRT."""
    if not axes:
        return b.apply("MUL", x, x) if operation == "SUM_SQUARE" else x
    unique = sorted({axis_in(x, axis) for axis in axes})
    count = math.prod(x.info.shape[axis] for axis in unique)
    if not count and not operation.startswith("ARG"):
        shape = [1 if axis in unique else size for axis, size in enumerate(x.info.shape)]
        y = b("broadcast_to", b.constant(_of_nothing(operation, x.info.data_type.dtype), x.info.data_type), shape=shape)
    elif operation == "MEAN" and x.info.data_type in (*INTEGERS, DataType.S64):
        total = b("reduce", b.cast(x, DataType.S64), operation="SUM", axes=unique)
        y = b.cast(divided(b, total, b.constant(count, DataType.S64)), x.info.data_type)
    else:
        y = b("reduce", x, operation=operation, axes=unique)
    return y if keep_dims else squeezed(b, y, unique)


def _of_nothing(operation: str, dtype: np.dtype) -> float:
    if operation not in ("MIN", "MAX"):
        return operation == "PROD"
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if operation == "MIN" else np.iinfo(dtype).min
    return operation == "MIN" if dtype.kind == "b" else np.inf if operation == "MIN" else -np.inf


def top_k(b: Builder, x: Value, k: int, axis: int = -1) -> list[Value]:
    """The values and their indices."""
    if k == 0:
        nothing = b.slice(x, {axis_in(x, axis): slice(0)})
        return [nothing, b.constant(np.zeros(nothing.info.shape), DataType.S32)]
    if x.info.data_type not in (DataType.S64, DataType.U64):
        return b.outputs_of("top_k", x, k=k, axis=axis)
    # The operator ranks 32 bits and keeps the order of equals, so it sorts by the low half and then by the high.
    high = b("bitwise", x, b.constant(32, x.info.data_type), operation="RIGHT_SHIFT")
    high = b.cast(high, DataType.S32 if x.info.data_type is DataType.S64 else DataType.U32)
    _, by_low = top_k(b, b.cast(x, DataType.U32), x.info.shape[axis_in(x, axis)], axis)
    _, by_high = top_k(b, b("gather_elements", high, by_low, axis=axis), k, axis)
    indices = b("gather_elements", by_low, by_high, axis=axis)
    return [b("gather_elements", x, indices, axis=axis), indices]


def log_sum_exp(b: Builder, x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """log Σ exp(x) in F32, as two terms: the maximum, and the small rest."""
    if x.info.data_type not in FLOATS:
        raise UnsupportedError(f"expected {one_of(FLOATS)}, got {x.info.data_type}", "input")
    # The maximum is kept finite, since an infinity minus itself is NaN.
    limit = float(np.finfo(np.float32).max)
    most = b.activate(b.cast(reduced(b, x, "MAX", axes, True), DataType.F32), "LU_BOUNDED_RELU", limit, -limit)
    powers = b.activate(b.apply("SUB", b.cast(x, DataType.F32), most), "EXP")
    return most, b.activate(reduced(b, powers, "SUM", axes, True), "LOG")


def log_softmax(b: Builder, x: Value, axis: int) -> Value:
    most, rest = log_sum_exp(b, x, [axis])
    return b.cast(b.apply("SUB", b.apply("SUB", b.cast(x, DataType.F32), most), rest), x.info.data_type)


def corner_boxes(b: Builder, centres: Value, sizes: Value) -> Value:
    """[..., 4] from two of [..., 2]."""
    half = b.apply("MUL", sizes, 0.5)
    return b.concatenate([b.apply("SUB", centres, half), b.apply("ADD", centres, half)], -1)


def gelu(b: Builder, x: Value, approximate: bool) -> Value:
    """The approximation is x·(1 + tanh(√(2/π)·(x + 0.044715·x³))) / 2."""
    if not approximate:
        return b.activate(x, "GELU")
    inner = b.apply("MUL", b.activate(b.activate(x, "SQUARE"), "LINEAR", 0.044715, 1), x)
    return b.apply("MUL", b.activate(b.apply("MUL", inner, math.sqrt(8 / math.pi)), "LOGISTIC"), x)


def ordered_corners(b: Builder, boxes: Value) -> Value:
    """Each box as its least and its greatest corner, from any two opposite ones."""
    first, second = split(b, boxes, -1, [2, 2])
    return b.concatenate([b.apply("MIN", first, second), b.apply("MAX", first, second)], -1)


def just_over(score: float) -> float:
    """The least F32 that is greater."""
    with np.errstate(over="ignore"):
        return float(np.nextafter(np.float32(score), np.float32("inf")))
