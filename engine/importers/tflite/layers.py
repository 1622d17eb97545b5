"""Products, windows, resizing and normalization."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from tflite import ActivationFunctionType, Padding

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.tflite import converts, hybrid
from engine.importers.tflite.arithmetic import FUSED
from engine.importers.tflite.quantization import Coding
from engine.importers.tflite.schema import FileTensor
from engine.primitives import Value
from schemas import DataType
from schemas.data_type import FLOATS
from schemas.values import Array

_PADDINGS = (Padding.SAME, Padding.VALID)


def _maps(b: Builder, x: Value) -> Value:
    shared.require_rank(x, [4], "input")
    return b.in_layout(x, "NHWC")


def _require_weights(w: Value, rank: int) -> None:
    shared.require_rank(w, [rank], "weights")
    shared.require_positive(w.info.shape, "weights.shape")


def _row(b: Builder, bias: Value | None) -> Value | None:
    """LiteRT only counts the values of a bias, whatever its shape."""
    return bias and b.reshape(bias, [-1])


def _pads(x: Value, spans: Sequence[int], strides: Sequence[int], padding: int) -> shared.Pads:
    return shared.same_padding(x.info.shape[1:3], spans, strides) if padding == Padding.SAME else [(0, 0)] * 2


@converts("CONV_2D", "DEPTHWISE_CONV_2D", padding=_PADDINGS, **FUSED)
def convolution(
    b: Builder,
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    op: str,
    stated_inputs: Mapping[int, FileTensor],
    padding: int,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
) -> Value:
    _require_weights(w, 4)
    x = _maps(b, x)
    w, dilations = w if op == "CONV_2D" else b.permute(w, [3, 1, 2, 0]), (dilation_h_factor, dilation_w_factor)
    strides, groups = (stride_h, stride_w), x.info.shape[3] // w.info.shape[3]
    pads = _pads(x, shared.dilated(w.info.shape[1:3], dilations), strides, padding)
    how = {"pad_stride_info": shared.sliding(strides, pads), "dilation": shared.size_2d(dilations), "groups": groups}
    if groups == 1 and (stored := hybrid.stored_weights(b, w, stated_inputs)):
        return hybrid.product(b, partial(b, "convolution", **how), x, stored, _row(b, bias))
    return b("convolution", x, w, _row(b, bias), **how)


@converts("TRANSPOSE_CONV", padding=_PADDINGS, **FUSED)
def transposed_convolution(
    b: Builder,
    shape: Sequence[int],
    w: Value,
    x: Value,
    bias: Value | None = None,
    *,
    padding: int,
    stride_h: int,
    stride_w: int,
) -> Value:
    _require_weights(w, 4)
    shared.require_count(shape, 4, "shape")
    x = _maps(b, x)
    wanted, taps, strides, pads = shape[1:3], w.info.shape[1:3], (stride_h, stride_w), []
    same = shared.same_padding(wanted, taps, strides)
    for axis in 0, 1:
        before = same[axis][0] if padding == Padding.SAME else 0
        whole = (x.info.shape[1 + axis] - 1) * strides[axis] + taps[axis]
        pads.append((before, whole - before - wanted[axis]))
    return shared.deconvolved(b, x, w, _row(b, bias), strides, pads)


@converts("FULLY_CONNECTED", weights_format=(0,), fused_activation_function=range(ActivationFunctionType.SIGN_BIT))
def fully_connected(
    b: Builder,
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    stated_inputs: Mapping[int, FileTensor],
    keep_num_dims: bool = False,
    fused_activation_function: int = 0,
) -> Value:
    _require_weights(w, 2)
    rows, multiply = b.reshape(x, [-1, w.info.shape[1]]), partial(b, "fully_connected")
    stored = hybrid.stored_weights(b, w, stated_inputs)
    y = hybrid.product(b, multiply, rows, stored, _row(b, bias)) if stored else multiply(rows, w, _row(b, bias))
    if fused_activation_function == ActivationFunctionType.TANH:  # No other operator heeds this one.
        y = b.activate(y, "TANH")
    return b.reshape(y, [*x.info.shape[:-1], w.info.shape[0]]) if keep_num_dims else y


@converts("BATCH_MATMUL")
def batch_matmul(b: Builder, x: Value, w: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    return b("gemm", x, w, transpose_a=adj_x, transpose_b=adj_y)


@converts("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D", padding=_PADDINGS, **FUSED)
def pooling(
    b: Builder, x: Value, *, op: str, padding: int, stride_h: int, stride_w: int, filter_height: int, filter_width: int
) -> Value:
    x = _maps(b, x)
    taps, kind = (filter_height, filter_width), op.partition("_")[0].replace("AVERAGE", "AVG")
    strides = stride_h, stride_w
    how = {
        "pool_size": shared.size_2d(taps),
        "pad_stride_info": shared.sliding(strides, _pads(x, taps, strides, padding)),
    }
    return b("pooling", x, pool_type=kind, exclude_padding=True, **how)


@converts("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(
    b: Builder,
    x: Value,
    size: Sequence[int],
    *,
    op: str,
    result: Coding,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Value:
    def fixed_point_positions(old: int, new: int) -> Array:
        """Source positions with ten bits of fraction, as LiteRT blends 16-bit integers."""
        if align_corners and new > 1:
            step = (1024 * (old - 1) + (new - 1) // 2) // (new - 1)
        else:
            step = (1024 * old + new // 2) // new
        start = step // 2 - 512 if half_pixel_centers else 0
        return np.asarray((start + shared.indices(new) * step) / 1024)

    def positions(old: int, new: int) -> Array:
        """Source positions in F32, which decides the nearest pixel of a tie."""
        step = (
            np.float32(old - 1) / np.float32(new - 1)
            if align_corners and new > 1
            else np.float32(old) / np.float32(new)
        )
        at = ((shared.indices(new) + 0.5 * half_pixel_centers).astype(np.float32) * step).astype(np.float64)
        return at - 0.5 * half_pixel_centers if op == "RESIZE_BILINEAR" else np.floor(at + 0.5 * align_corners)

    shared.require_rank(x, [4], "input")
    shared.require_count(size, 2, "size")
    shared.require_positive([*x.info.shape[1:3], *size], "size")
    place = fixed_point_positions if op == "RESIZE_BILINEAR" and result.dtype == np.int16 else positions
    rows, columns = map(place, x.info.shape[1:3], size)
    if op == "RESIZE_BILINEAR" or x.info.data_type in FLOATS:
        return shared.resampled(b, x, rows, columns)
    for axis, nearest in (1, rows), (2, columns):  # A map of labels.
        x = b("gather", x, b.constant(nearest.clip(0, x.info.shape[axis] - 1), DataType.S32), axis=axis)
    return x


@converts("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(b: Builder, x: Value, *, radius: int, bias: float, alpha: float, beta: float) -> Value:
    how = {"norm_size": 2 * radius + 1, "alpha": alpha, "beta": beta, "kappa": bias, "is_scaled": False}
    return b("normalization", _maps(b, x), type="CROSS_MAP", **how)


@converts("L2_NORMALIZATION", **FUSED)
def l2_normalization(b: Builder, x: Value) -> Value:
    return b("l2_normalize", x)


@converts("SOFTMAX")
def softmax(b: Builder, x: Value, *, beta: float = 0) -> Value:
    return b("softmax", x, beta=beta)


@converts("LOG_SOFTMAX")
def log_softmax(b: Builder, x: Value) -> Value:
    return shared.log_softmax(b, x, -1)
