"""Products, windows, resizing and arithmetic."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.converters import integers
from engine.importers.tflite import converts
from engine.primitives import Value
from schemas.values import Array

_SAME = 0
FUSED_ACTIVATIONS = {1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6", 4: "TANH"}
"""The operator that each code stands for. 0 is none."""
FUSED: dict[str, Any] = {"fused_activation_function": (0, *FUSED_ACTIVATIONS)}
"""Declares that an operator may have one. The reader applies it."""

_OPERATIONS = {"ADD_N": "ADD", "MINIMUM": "MIN", "MAXIMUM": "MAX", "POW": "POWER"}
_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    **{
        name: (name,)
        for name in ("RELU", "LOGISTIC", "TANH", "HARD_SWISH", "ELU", "ABS", "SQUARE", "SQRT", "EXP", "LOG")
    },
    "RELU6": ("BOUNDED_RELU", 6),
    "RELU_0_TO_1": ("BOUNDED_RELU", 1),
    "RELU_N1_TO_1": ("LU_BOUNDED_RELU", 1, -1),
    "NEG": ("LINEAR", -1, -0.0),
}
_REDUCTIONS = {"MEAN": "MEAN", "SUM": "SUM", "REDUCE_MIN": "MIN", "REDUCE_MAX": "MAX"}


def _sliding(x: Value, spans: Sequence[int], strides: Sequence[int], padding: int) -> dict[str, Any]:
    pads = shared.same_padding(x.info.shape[1:3], spans, strides) if padding == _SAME else [(0, 0)] * 2
    return shared.sliding(strides, pads)


@converts("CONV_2D", "DEPTHWISE_CONV_2D", **FUSED)
def _(
    b: Builder,
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    op: str,
    padding: int,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
) -> Value:
    w, dilations = w if op == "CONV_2D" else b.permute(w, [3, 1, 2, 0]), (dilation_h_factor, dilation_w_factor)
    spans = shared.dilated(w.info.shape[1:3], dilations)
    how = {"pad_stride_info": _sliding(x, spans, (stride_h, stride_w), padding), "dilation": shared.size_2d(dilations)}
    return b("convolution", b.in_layout(x, "NHWC"), w, bias, groups=x.info.shape[3] // w.info.shape[3], **how)


@converts("TRANSPOSE_CONV", **FUSED)
def _(
    b: Builder, shape: Any, w: Value, x: Value, bias: Value | None = None, *, padding: int, stride_h: int, stride_w: int
) -> Value:
    wanted, taps, strides, pads = integers(shape)[1:3], w.info.shape[1:3], (stride_h, stride_w), []
    same = shared.same_padding(wanted, taps, strides)
    for axis in 0, 1:
        before, whole = same[axis][0] * (padding == _SAME), (x.info.shape[1 + axis] - 1) * strides[axis] + taps[axis]
        pads.append((before, whole - before - wanted[axis]))
    return shared.deconvolved(b, b.in_layout(x, "NHWC"), w, bias, strides, pads)


@converts("FULLY_CONNECTED", weights_format=(0,), **FUSED)
def _(b: Builder, x: Value, w: Value, bias: Value | None = None, *, keep_num_dims: bool = False) -> Value:
    y = b("fully_connected", b.reshape(x, [-1, w.info.shape[1]]), w, bias)
    return b.reshape(y, [*x.info.shape[:-1], w.info.shape[0]]) if keep_num_dims else y


@converts("BATCH_MATMUL")
def _(b: Builder, x: Value, w: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    return b("gemm", x, w, transpose_a=adj_x, transpose_b=adj_y)


@converts("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D", **FUSED)
def _(
    b: Builder, x: Value, *, op: str, padding: int, stride_h: int, stride_w: int, filter_height: int, filter_width: int
) -> Value:
    taps, kind = (filter_height, filter_width), op.partition("_")[0].replace("AVERAGE", "AVG")
    how = {"pool_size": shared.size_2d(taps), "pad_stride_info": _sliding(x, taps, (stride_h, stride_w), padding)}
    return b("pooling", b.in_layout(x, "NHWC"), pool_type=kind, exclude_padding=True, **how)


@converts("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _(
    b: Builder, x: Value, size: Any, *, op: str, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    def positions(old: int, new: int) -> Array:
        """In F32, which decides the nearest pixel of a tie."""
        step = (
            np.float32(old - 1) / np.float32(new - 1)
            if align_corners and new > 1
            else np.float32(old) / np.float32(new)
        )
        at = ((shared.places(new) + 0.5 * half_pixel_centers).astype(np.float32) * step).astype(np.float64)
        return at - 0.5 * half_pixel_centers if op == "RESIZE_BILINEAR" else np.floor(at + 0.5 * align_corners)

    return shared.resampled(b, x, *map(positions, x.info.shape[1:3], integers(size)))


@converts("LOCAL_RESPONSE_NORMALIZATION")
def _(b: Builder, x: Value, *, radius: int, bias: float, alpha: float, beta: float) -> Value:
    how = {"norm_size": 2 * radius + 1, "alpha": alpha, "beta": beta, "kappa": bias, "is_scaled": False}
    return b("normalization", b.in_layout(x, "NHWC"), type="CROSS_MAP", **how)


@converts("L2_NORMALIZATION", **FUSED)
def _(b: Builder, x: Value) -> Value:
    return b("l2_normalize", x)


@converts("SOFTMAX")
def _(b: Builder, x: Value, *, beta: float = 1) -> Value:
    return b("softmax", x, beta=beta)


@converts("LOG_SOFTMAX")
def _(b: Builder, x: Value) -> Value:
    return shared.log_softmax(b, x, -1)


@converts("ADD", "SUB", "MUL", "DIV", "PRELU", *_OPERATIONS, **FUSED)
def _(b: Builder, *operands: Value, op: str) -> Value:
    return reduce(lambda first, second: b.apply(_OPERATIONS.get(op, op), first, second), operands)


@converts("SQUARED_DIFFERENCE")
def _(b: Builder, x: Value, y: Value) -> Value:
    return b.activate(b.apply("SUB", x, y), "SQUARE")


@converts(*_ACTIVATIONS)
def activation(b: Builder, x: Value, *, op: str) -> Value:
    return b.activate(x, *_ACTIVATIONS[op])


@converts("LEAKY_RELU")
def _(b: Builder, x: Value, *, alpha: float) -> Value:
    return b.activate(x, "LEAKY_RELU", alpha)


@converts("GELU")
def _(b: Builder, x: Value, *, approximate: bool = False) -> Value:
    return shared.gelu(b, x, approximate)


@converts("RSQRT")
def _(b: Builder, x: Value) -> Value:
    return b.apply("DIV", b.constant(1, x.info.data_type), b.activate(x, "SQRT"))


@converts(*_REDUCTIONS)
def _(b: Builder, x: Value, axes: Any, *, op: str, keep_dims: bool = False) -> Value:
    return shared.reduced(b, x, _REDUCTIONS[op], integers(axes), keep_dims)


@converts("ARG_MIN", "ARG_MAX")
def _(b: Builder, x: Value, axis: Any, *, op: str) -> Value:
    return shared.reduced(b, x, op, integers(axis), False)
