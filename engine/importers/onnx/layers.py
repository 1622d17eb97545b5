"""Products, windows, normalization and resizing."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.converters import integers
from engine.importers.onnx import converts
from engine.primitives import Value
from schemas import DataType, UnsupportedError
from schemas.values import Array

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
)


def _maps(b: Builder, x: Value) -> Value:
    """A signal is a map of one row."""
    if x.info.rank not in (3, 4):
        raise UnsupportedError(f"expected one or two spatial axes, got {x.info.rank - 2}")
    return x if x.info.rank == 4 else shared.unsqueezed(b, x, [2])


def _like(b: Builder, y: Value, x: Value) -> Value:
    return y if x.info.rank == 4 else shared.squeezed(b, y, [2])


def _pair(values: Sequence[int], default: int = 1) -> list[int]:
    return [default, default, *values][-2:]


def _pads(x: Value, spans: Sequence[int], strides: Sequence[int], pads: Sequence[int], auto_pad: str) -> shared.Pads:
    if auto_pad.startswith("SAME"):
        return shared.same_padding(_pair(x.info.shape[2:]), spans, strides, auto_pad == "SAME_LOWER")
    return list(zip(_pair(pads[: len(pads) // 2], 0), _pair(pads[len(pads) // 2 :], 0), strict=True))


def _sum_type(x: Value) -> DataType | None:
    """Only ConvInteger and MatMulInteger multiply quantized values, and they give the sums themselves."""
    return DataType.S32 if x.info.quantization else None


@converts("Conv", auto_pad=_AUTO_PADS)
def convolution(
    b: Builder,
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    w, dilations, strides = _maps(b, w), _pair(dilations), _pair(strides)
    spans = shared.dilated(w.info.shape[2:], dilations)
    how = {"pad_stride_info": shared.sliding(strides, _pads(x, spans, strides, pads, auto_pad)), "groups": group}
    y = b("convolution", _maps(b, x), w, bias, dilation=shared.size_2d(dilations), output_data_type=_sum_type(x), **how)
    return _like(b, y, x)


@converts("ConvTranspose", auto_pad=_AUTO_PADS, dilations=(1,))
def _(
    b: Builder,
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    maps, w, strides, extra = _maps(b, x), _maps(b, w), _pair(strides), _pair(output_padding, 0)
    channels, kernels, *taps = w.info.shape
    sizes = np.array(maps.info.shape[2:])
    cuts = np.array(_pads(x, taps, strides, pads, "NOTSET"))
    if output_shape or auto_pad.startswith("SAME"):
        totals = (
            (sizes - 1) * strides
            + taps
            + extra
            - (_pair(output_shape[-x.info.rank + 2 :]) if output_shape else sizes * strides)
        )
        cuts = np.array(
            [shared.halves(total, auto_pad != "SAME_UPPER") if total > 0 else (0, total) for total in totals]
        )
    cuts[:, 1] -= extra
    if group == 1:
        w = b.permute(w, [1, 0, 2, 3])
    else:
        w = b.permute(b.reshape(w, [group, channels // group, kernels, *taps]), [0, 2, 1, 3, 4])
        w = b.reshape(w, [group * kernels, channels // group, *taps])
    return _like(b, shared.deconvolved(b, maps, w, bias, strides, cuts.tolist(), group), x)


@converts("Gemm")
def gemm(
    b: Builder,
    x: Value,
    w: Value,
    c: Value | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    if x.info.rank != 2 and not transA:
        *leading, depth = x.info.shape
        y = gemm(b, b.reshape(x, [math.prod(leading), depth]), w, c, alpha=alpha, beta=beta, transB=transB)
        return b.reshape(y, [*leading, y.info.shape[1]])
    if alpha == beta == 1 and not transA and (c is None or c.info.shape == (w.info.shape[1 - transB],)):
        return b("fully_connected", x, w if transB else b.permute(w, [1, 0]), c)
    return b("gemm", x, w, c, alpha=alpha, beta=beta, transpose_a=bool(transA), transpose_b=bool(transB))


@converts("MatMul")
def product(b: Builder, x: Value, w: Value) -> Value:
    if x.info.rank == w.info.rank == 2 and not _sum_type(x):
        return gemm(b, x, w)
    added = [axis for axis, factor in ((-2, x), (-1, w)) if factor.info.rank == 1]
    x, w = (b.reshape(t, shape) if t.info.rank == 1 else t for t, shape in ((x, [1, -1]), (w, [-1, 1])))
    y = b("gemm", x, w, output_data_type=_sum_type(x))
    return shared.squeezed(b, y, added) if added else y


@converts("MaxPool", "AveragePool", auto_pad=_AUTO_PADS, dilations=(1,), storage_order=(0, 1))
def pooling(
    b: Builder,
    x: Value,
    *,
    op: str,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    taps, strides = _pair(kernel_shape), _pair(strides)
    sliding = shared.sliding(strides, _pads(x, taps, strides, pads, auto_pad))
    sliding["round"] = "CEIL" if ceil_mode else "FLOOR"
    how = {"pool_type": "MAX" if op == "MaxPool" else "AVG", "exclude_padding": not count_include_pad}
    return _like(b, b("pooling", _maps(b, x), pool_size=shared.size_2d(taps), pad_stride_info=sliding, **how), x)


@converts("GlobalAveragePool", "GlobalMaxPool")
def global_pooling(b: Builder, x: Value, *, op: str) -> Value:
    return shared.reduced(b, x, "MAX" if op == "GlobalMaxPool" else "MEAN", range(2, x.info.rank), True)


@converts("BatchNormalization", training_mode=(0,), spatial=(1,))
def _(
    b: Builder,
    x: Value,
    gamma: Value,
    beta: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0,
) -> Value:
    return b("batch_normalization", x, mean, variance, gamma, beta, epsilon=epsilon)


@converts("InstanceNormalization")
def _(b: Builder, x: Value, gamma: Value, beta: Value, *, epsilon: float = 1e-5) -> Value:
    return b("instance_normalization", x, gamma, beta, epsilon=epsilon)


def _standardized(b: Builder, x: Value, rows: int, epsilon: float) -> Value:
    return b.reshape(b("instance_normalization", b.reshape(x, [1, rows, -1]), epsilon=epsilon), x.info.shape)


@converts("LayerNormalization", gives=3, stash_type=(1,))
def _(
    b: Builder, x: Value, gamma: Value, beta: Value | None = None, *, axis: int = -1, epsilon: float = 1e-5
) -> list[Value]:
    y = b.apply("MUL", _standardized(b, x, math.prod(x.info.shape[:axis]), epsilon), gamma)
    axes = range(x.info.rank)[axis:]
    mean = shared.reduced(b, x, "MEAN", axes, True)
    variance = shared.reduced(b, b.activate(b.apply("SUB", x, mean), "SQUARE"), "MEAN", axes, True)
    return [b.apply("ADD", y, beta) if beta else y, mean, b.apply("POWER", b.apply("ADD", variance, epsilon), -0.5)]


@converts("GroupNormalization", stash_type=(1,))
def _(b: Builder, x: Value, gamma: Value, beta: Value, *, num_groups: int, epsilon: float = 1e-5) -> Value:
    """The terms are per group in opset 18, and later per channel."""
    y = b.reshape(_standardized(b, x, x.info.shape[0] * num_groups, epsilon), [x.info.shape[0], gamma.info.size, -1])
    y = b.apply("ADD", b.apply("MUL", y, b.reshape(gamma, [-1, 1])), b.reshape(beta, [-1, 1]))
    return b.reshape(y, x.info.shape)


@converts("LRN")
def _(b: Builder, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Value:
    return b("normalization", x, type="CROSS_MAP", norm_size=size, alpha=alpha, beta=beta, kappa=bias)


@converts(
    "Resize",
    "Upsample",
    mode=("nearest", "linear"),
    nearest_mode=_NEAREST,
    coordinate_transformation_mode=_COORDINATES,
    antialias=(0,),
    exclude_outside=(0,),
    keep_aspect_ratio_policy=("stretch",),
)
def _(
    b: Builder,
    x: Value,
    roi: Any = (),
    scales: Any = (),
    sizes: Any = (),
    *,
    opset: int,
    axes: Sequence[int] = (),
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = 0,
    extrapolation_value: float = 0,
) -> Value:
    if opset < 11:  # The scales were the second input.
        scales, coordinate_transformation_mode, nearest_mode = scales if len(scales) else roi, "asymmetric", "floor"
    shape, positions = x.info.shape, {}
    for n, axis in enumerate(range(len(shape))[axis] for axis in axes or range(len(shape))):
        exact = integers(sizes)[n] if len(sizes) else float(np.float32(shape[axis]) * np.float32(scales[n]))
        if exact != shape[axis]:
            at = _positions(shape[axis], exact, coordinate_transformation_mode)
            positions[axis] = _NEAREST[nearest_mode](at) if mode == "nearest" else at
    first = 2 if positions.keys() <= {2, 3} else 1
    if x.info.rank not in (3, 4) or not positions.keys() <= {first, first + 1}:
        raise UnsupportedError(
            f"expected to resize the height and width of maps, got the axes {list(positions)} of {len(shape)}"
        )
    maps = b.reshape(x, (*shape, 1)[:4])
    rows, columns = (positions.get(axis, np.arange(maps.info.shape[axis], dtype=float)) for axis in (first, first + 1))
    there, back = ([0, 2, 3, 1], [0, 3, 1, 2]) if first == 2 else (range(4), range(4))
    y = b.permute(shared.resampled(b, b.permute(maps, there), rows, columns), back)
    return b.reshape(y, y.info.shape[: len(shape)])


def _positions(size: int, exact: float, mode: str) -> Array:
    """`exact` is the size times the scale, of which the output takes the whole part."""
    i = shared.places(count := math.floor(exact))
    if mode == "align_corners" or (mode == "pytorch_half_pixel" and count == 1):
        return np.asarray(i * (size - 1) / (count - 1) if count > 1 else i)
    if mode == "asymmetric":
        return np.asarray(i * size / exact)
    centring = size / 2 * (1 - count / exact) if mode == "half_pixel_symmetric" else 0
    return np.asarray((i + 0.5) * size / exact + centring - (0 if mode == "tf_half_pixel_for_nn" else 0.5))
