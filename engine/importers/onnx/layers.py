"""Products, windows and normalization."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.onnx import converts
from engine.primitives import Slide, Value
from schemas import DataType, InvalidRequestError, UnsupportedError

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _maps(b: Builder, x: Value) -> Value:
    """A signal is a map of one row."""
    if x.info.rank not in (3, 4):
        raise UnsupportedError(f"expected one or two spatial axes, got {x.info.rank - 2}")
    return x if x.info.rank == 4 else shared.unsqueezed(b, x, [2])


def _like(b: Builder, y: Value, x: Value) -> Value:
    return y if x.info.rank == 4 else shared.squeezed(b, y, [2])


def _pair(x: Value, values: Sequence[int], field: str, least: int = 1) -> list[int]:
    """For the rows and the columns, from an entry for each spatial axis of `x`, or from none."""
    if values:
        shared.require_count(values, x.info.rank - 2, field)
    if (wrong := next((value for value in values if not least <= value < 2**31), None)) is not None:
        raise InvalidRequestError(f"expected {least} to 2^31 − 1, got {wrong}", field)
    return [least, least, *values][-2:]


def _pads(x: Value, spans: Sequence[int], strides: Sequence[int], pads: Sequence[int], auto_pad: str) -> shared.Pads:
    if auto_pad.startswith("SAME"):
        return shared.same_padding([1, *x.info.shape[2:]][-2:], spans, strides, auto_pad == "SAME_LOWER")
    if auto_pad == "VALID" or not pads:
        return [(0, 0), (0, 0)]
    axes = x.info.rank - 2
    shared.require_count(pads, 2 * axes, "pads")
    return list(zip(_pair(x, pads[:axes], "pads", 0), _pair(x, pads[axes:], "pads", 0), strict=True))


def _kernels(b: Builder, w: Value, x: Value, kernel_shape: Sequence[int]) -> Value:
    shared.require_rank(w, [x.info.rank], "weights")
    if kernel_shape and tuple(kernel_shape) != w.info.shape[2:]:
        raise InvalidRequestError(f"expected {list(w.info.shape[2:])}, as the weights have", "kernel_shape")
    return _maps(b, w)


def _with_gaps(b: Builder, w: Value, dilations: Sequence[int]) -> Value:
    """Kernels with zeros between their taps."""
    if max(dilations) == 1:
        return w
    (first, second, height, width), (down, across) = w.info.shape, dilations
    gaps = [(0, 0), (0, 0), (0, down - 1), (0, 0), (0, across - 1)]
    spread = b("pad", b.reshape(w, [first * second, height, 1, width, 1]), pad_list=gaps)
    rows, columns = shared.dilated((height, width), dilations)
    return b.slice(
        b.reshape(spread, [first, second, height * down, width * across]), {2: slice(rows), 3: slice(columns)}
    )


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
    maps, w = _maps(b, x), _kernels(b, w, x, kernel_shape)
    dilations, strides = _pair(x, dilations, "dilations"), _pair(x, strides, "strides")
    spans = shared.dilated(w.info.shape[2:], dilations)
    how = {"pad_stride_info": shared.sliding(strides, _pads(x, spans, strides, pads, auto_pad)), "groups": group}
    y = b("convolution", maps, w, bias, dilation=shared.size_2d(dilations), output_data_type=_sum_type(x), **how)
    return _like(b, y, x)


@converts("ConvTranspose", auto_pad=_AUTO_PADS)
def transposed_convolution(
    b: Builder,
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    maps, w = _maps(b, x), _with_gaps(b, _kernels(b, w, x, kernel_shape), _pair(x, dilations, "dilations"))
    strides, extra = _pair(x, strides, "strides"), _pair(x, output_padding, "output_padding", 0)
    channels, kernels, *taps = w.info.shape
    if group < 1 or channels % group:
        raise InvalidRequestError(f"expected a divisor of the {channels} channels, got {group}", "group")
    sizes = np.array(maps.info.shape[2:])
    cuts = np.array(_pads(x, taps, strides, pads, "NOTSET"))
    if output_shape or auto_pad.startswith("SAME"):
        # Some exporters put the batch and the channels into `output_shape`.
        stated = output_shape[2:] if len(output_shape) == x.info.rank else output_shape
        wanted = _pair(x, stated, "output_shape") if stated else sizes * strides
        totals = (sizes - 1) * strides + taps + extra - wanted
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
    shared.require_rank(w, [2], "w")
    if (
        x.info.rank and not x.info.shape[0 if transA else -1] and not w.info.shape[bool(transB)]
    ):  # Each sum is one zero.
        x, w = shared.of_length(b, x, 0 if transA else x.info.rank - 1, 1), shared.of_length(b, w, bool(transB), 1)
    if x.info.rank not in (0, 2) and not transA:
        *leading, depth = x.info.shape
        y = gemm(b, b.reshape(x, [math.prod(leading), depth]), w, c, alpha=alpha, beta=beta, transB=transB)
        return b.reshape(y, [*leading, y.info.shape[1]])
    if alpha == beta == 1 and not transA and (c is None or c.info.shape == (w.info.shape[0 if transB else 1],)):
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


@converts("MaxPool", "AveragePool", auto_pad=_AUTO_PADS, storage_order=(0, 1))
def pooling(
    b: Builder,
    x: Value,
    *,
    op: str,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    if x.info.rank > 4 or max(dilations, default=1) > 1:
        windows = _windows(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
        return _pooled_by_axes(b, x, windows, op == "MaxPool", bool(count_include_pad))
    maps = _maps(b, x)
    shared.require_count(kernel_shape, x.info.rank - 2, "kernel_shape")
    _pair(x, dilations, "dilations")
    taps, strides = _pair(x, kernel_shape, "kernel_shape"), _pair(x, strides, "strides")
    sliding = shared.sliding(strides, _pads(x, taps, strides, pads, auto_pad))
    sliding["round"] = "CEIL" if ceil_mode else "FLOOR"
    how = {"pool_type": "MAX" if op == "MaxPool" else "AVG", "exclude_padding": not count_include_pad}
    return _like(b, b("pooling", maps, pool_size=shared.size_2d(taps), pad_stride_info=sliding, **how), x)


def _windows(
    x: Value,
    taps: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
    auto_pad: str,
    ceil_mode: int,
) -> list[Slide]:
    """Along any number of spatial axes."""
    sizes, axes = x.info.shape[2:], x.info.rank - 2
    strides, dilations, pads = strides or [1] * axes, dilations or [1] * axes, pads or [0] * 2 * axes
    for field, entries in ("kernel_shape", taps), ("strides", strides), ("dilations", dilations), ("input", sizes):
        shared.require_count(entries, axes, field)
        shared.require_positive(entries, field)
    shared.require_count(pads, 2 * axes, "pads")
    spans = shared.dilated(taps, dilations)
    pairs: shared.Pads = list(zip(pads[:axes], pads[axes:], strict=True)) if auto_pad == "NOTSET" else [(0, 0)] * axes
    if auto_pad.startswith("SAME"):
        pairs = shared.same_padding(sizes, spans, strides, auto_pad == "SAME_LOWER")
    windows = []
    for size, count, stride, dilation, span, (before, after) in zip(
        sizes, taps, strides, dilations, spans, pairs, strict=True
    ):
        if not 0 <= min(before, after) <= max(before, after) < span:
            raise InvalidRequestError(f"expected 0 to {span - 1}, got {before} and {after}", "pads")
        outputs = (before + size + after - span + (stride - 1 if ceil_mode else 0)) // stride + 1
        outputs -= (outputs - 1) * stride >= before + size  # A last window may not start past the input.
        shared.require_side(max(span, stride))
        shared.require_side(outputs * count)
        windows.append(Slide(size, outputs, count, stride, before, after, dilation))
    return windows


def _pooled_by_axes(b: Builder, x: Value, windows: Sequence[Slide], is_max: bool, counts_padding: bool) -> Value:
    """For the windows that `pooling` lacks: axis by axis, each window's elements are gathered and reduced."""
    y = x if is_max else b.cast(x, DataType.F32)
    for axis, window in enumerate(windows, 2):
        elements = (
            np.arange(window.outputs)[:, None] * window.stride
            + np.arange(window.taps) * window.dilation
            - window.before
        )
        is_inside = (elements >= 0) & (elements < window.size)
        # Padding repeats an element of its window, which changes no maximum, or lies outside and so gives 0.
        spare = np.take_along_axis(elements, is_inside.argmax(1)[:, None], 1) if is_max else window.size
        gathered = b("gather", y, b.constant(np.where(is_inside, elements, spare), DataType.S32), axis=axis)
        y = shared.reduced(b, gathered, "MAX" if is_max else "SUM", [axis + 1], False)
        if not is_max:
            if counts_padding and window.dilation > 1 and elements.max() >= window.size + window.after:
                # ONNX's own cases count the taps past the padding, and ONNX Runtime does not.
                raise UnsupportedError("expected dilated windows that end within the padding", "count_include_pad")
            counts = (elements < window.size + window.after if counts_padding else is_inside).sum(1)
            y = b.apply("DIV", y, counts.reshape(-1, *[1] * (x.info.rank - 1 - axis)))
    return b.cast(y, x.info.data_type)


@converts("GlobalAveragePool", "GlobalMaxPool")
def global_pooling(b: Builder, x: Value, *, op: str) -> Value:
    return shared.reduced(b, x, "MAX" if op == "GlobalMaxPool" else "MEAN", range(2, x.info.rank), True)


@converts("BatchNormalization", training_mode=(0,), spatial=(1,))
def batch_normalization(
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
def instance_normalization(b: Builder, x: Value, gamma: Value, beta: Value, *, epsilon: float = 1e-5) -> Value:
    return b("instance_normalization", x, gamma, beta, epsilon=epsilon)


def _standardized(b: Builder, x: Value, rows: int, epsilon: float) -> Value:
    lines = b.reshape(x, [1, rows, x.info.size // max(rows, 1)])
    return b.reshape(b("instance_normalization", lines, epsilon=epsilon), x.info.shape)


def _normalized(b: Builder, x: Value, gamma: Value, beta: Value | None, axis: int, **how: Any) -> Value:
    row = x.info.shape[axis:]
    if all(term.info.rank <= len(row) for term in filter(None, (gamma, beta))):
        return b("layer_normalization", x, gamma, beta, axis=axis, **how)
    y = b.apply("MUL", b("layer_normalization", x, axis=axis, **how), gamma)
    return b.apply("ADD", y, beta) if beta else y


@converts("RMSNormalization", in_f32=True, stash_type=(1,))
def rms_normalization(b: Builder, x: Value, gamma: Value, *, axis: int = -1, epsilon: float = 1e-5) -> Value:
    return _normalized(b, x, gamma, None, shared.axis_in(x, axis), epsilon=epsilon, subtract_mean=False)


@converts("LpNormalization", in_f32=True, p=(1, 2))
def unit_length(b: Builder, x: Value, *, axis: int = -1, p: int = 2) -> Value:
    if p == 1:
        norm = shared.reduced(b, b.activate(x, "ABS"), "SUM", [axis], True)
    else:
        norm = b.activate(shared.reduced(b, x, "SUM_SQUARE", [axis], True), "SQRT")
    return b.select(b.compare("NOT_EQUAL", norm, 0), b.apply("DIV", x, norm), 0)


@converts("LayerNormalization", gives=3, in_f32=True, stash_type=(1,))
def layer_normalization(
    b: Builder, x: Value, gamma: Value, beta: Value | None = None, *, axis: int = -1, epsilon: float = 1e-5, count: int
) -> list[Value]:
    axis = shared.axis_in(x, axis)
    y = _normalized(b, x, gamma, beta, axis, epsilon=epsilon)
    if count == 1:
        return [y]
    axes = range(axis, x.info.rank)
    mean = shared.reduced(b, x, "MEAN", axes, True)
    variance = shared.reduced(b, b.activate(b.apply("SUB", x, mean), "SQUARE"), "MEAN", axes, True)
    return [y, mean, b.activate(b.apply("ADD", variance, epsilon), "RSQRT")]


@converts("GroupNormalization", in_f32=True, stash_type=(1,))
def group_normalization(
    b: Builder, x: Value, gamma: Value, beta: Value, *, num_groups: int, epsilon: float = 1e-5
) -> Value:
    """The terms are per group in opset 18, and later per channel."""
    shared.require_positive([num_groups], "num_groups")
    if x.info.rank < 2 or x.info.shape[1] % num_groups:
        raise InvalidRequestError(f"expected channels in {num_groups} equal groups, got {list(x.info.shape)}", "input")
    if gamma.info.size not in (num_groups, x.info.shape[1]):
        raise InvalidRequestError(f"expected a value per group or per channel, got {gamma.info.size}", "gamma")
    y = b.reshape(_standardized(b, x, x.info.shape[0] * num_groups, epsilon), [x.info.shape[0], gamma.info.size, -1])
    y = b.apply("ADD", b.apply("MUL", y, b.reshape(gamma, [-1, 1])), b.reshape(beta, [-1, 1]))
    return b.reshape(y, x.info.shape)


@converts("LRN")
def local_normalization(
    b: Builder, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Value:
    return b("normalization", x, type="CROSS_MAP", norm_size=size, alpha=alpha, beta=beta, kappa=bias)
