"""Convolution and its transpose."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_rank
from engine.operators.common.sliding import from_nhwc, nhwc_order, slides, tap_of, to_nhwc
from engine.operators.nn.products.operands import (
    check_bias,
    check_factors,
    factors_of,
    finished,
    product_into,
    product_result,
    strides_of,
)
from engine.primitives import Slide
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from engine.program.traits import Trait
from schemas import (
    ConvolutionDescriptor,
    ConvolutionMethod,
    DataLayout,
    DeconvolutionDescriptor,
    DimensionRoundingType,
    InvalidRequestError,
    PadStrideInfo,
    Tensor,
    TensorInfo,
    UnsupportedError,
    WeightsInfo,
)
from schemas.data_type import FLOATS, REAL
from schemas.values import Array

_MOST_UPSAMPLING = 32
"""A deconvolution takes a primitive for each pair of phases."""

_EXAMPLE_INPUTS = {
    "input": {"data_type": "F32", "shape": [1, 1, 2, 3], "data": [1, 2, 3, 4, 5, 6]},
    "weights": {"data_type": "F32", "shape": [1, 1, 2, 2], "data": [1, 0, 0, -1]},
    "bias": {"data_type": "F32", "shape": [1], "data": [0.5]},
}
_MAP = {"data_type": "F32", "shape": [1, 56, 56, 64], "layout": "NHWC"}


class Convolution(Operator[ConvolutionDescriptor]):
    """Each kernel's sum of products over a sliding window, then the bias and the activation, on rank 4.

    The weights are OIHW with an NCHW input and OHWI with an NHWC one, where I = channels / `groups`. The kernel is not
    flipped. WINOGRAD takes floats and a 3×3 kernel, with a stride, dilation and groups of 1.
    """

    name = "convolution"
    traits = (Trait.PRODUCT, Trait.TAKES_EPILOGUE, Trait.PREFERS_CHANNELS_LAST)
    descriptor = ConvolutionDescriptor
    data_types = REAL
    inputs = ("input", "weights")
    optional_inputs = ("bias",)
    weights = ("weights", "bias")
    example: ClassVar[dict[str, Any]] = {"inputs": _EXAMPLE_INPUTS, "descriptor": {"pad_stride_info": {"pad_x": 1}}}
    workloads = ((_MAP, {"pad_stride_info": {"pad_x": 1, "pad_y": 1}}, {"data_type": "F32", "shape": [64, 3, 3, 64]}),)

    def infer(self, inputs: Infos, descriptor: ConvolutionDescriptor) -> Infos:
        x, w = inputs["input"], inputs["weights"]
        output_channels, *taps, _ = _check_kernels(inputs, descriptor.groups, descriptor.weights_info)
        rows, columns = _windows(x, taps, descriptor)
        if _method(descriptor) is ConvolutionMethod.WINOGRAD:
            _check_winograd(x, rows, columns, descriptor)
        layout = _output_layout(x, descriptor)
        shape = from_nhwc([x.shape[0], rows.outputs, columns.outputs, output_channels], layout)
        return {"output": product_result(x, w, descriptor, shape, layout=layout)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ConvolutionDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, w = _factors(inputs, descriptor.weights_info)
        rows, columns = _windows(inputs["input"].info, w.shape[1:3], descriptor)
        sums = np.zeros((len(x), rows.outputs, columns.outputs, len(w)))
        for i, j in np.ndindex(w.shape[1:3]):
            sums += _mixed(tap_of(tap_of(x, 1, rows, i), 2, columns, j), w[:, i, j], descriptor.groups)
        return _finished(sums, inputs, descriptor, outputs["output"])

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ConvolutionDescriptor, outputs: Values) -> None:
        x, y, info = inputs["input"], outputs["output"], descriptor.weights_info
        output_channels, *taps, channels = shape = _kernel_shape(x.info, inputs["weights"].info, info)
        rows, columns = _windows(x.info, taps, descriptor)
        tile = descriptor.winograd_info and descriptor.winograd_info.output_tile_size
        with product_into(y, schedule, x, inputs["weights"], inputs.get("bias"), descriptor.activation) as operands:
            weights = View.of(operands.weights)
            if info.are_reshaped:
                weights = weights.permuted([1, 0]).split(1, *from_nhwc(shape, x.info.layout)[1:])
            primitive = operands.convolve(
                items=x.info.shape[0],
                rows=rows,
                columns=columns,
                groups=descriptor.groups,
                channels=channels,
                output_channels=output_channels // descriptor.groups,
                source_strides=strides_of(View.of(operands.source).permuted(nhwc_order(x.info.layout))),
                weight_strides=strides_of(weights.permuted(nhwc_order(x.info.layout))),
                target_strides=strides_of(View.of(operands.target).permuted(nhwc_order(y.info.layout))),
                method=_method(descriptor),
                winograd_tile=tile.width if tile else 0,
            )
            schedule.add(primitive)

    def work(self, inputs: Infos, descriptor: ConvolutionDescriptor, outputs: Infos) -> int:
        depth = math.prod(_kernel_shape(inputs["input"], inputs["weights"], descriptor.weights_info)[1:])
        return super().work(inputs, descriptor, outputs) + outputs["output"].size * depth // 4

    def reference_cost(self, inputs: Infos, descriptor: ConvolutionDescriptor, outputs: Infos) -> ReferenceCost:
        """At each tap it gathers all channels for each row of results, and then for each result."""
        x = inputs["input"]
        _, *taps, _ = _kernel_shape(x, inputs["weights"], descriptor.weights_info)
        (items, _, width, channels), (rows, columns) = to_nhwc(x.shape, x.layout), _windows(x, taps, descriptor)
        gathered = items * rows.outputs * max(width, columns.outputs) * channels
        return ReferenceCost(max(0, gathered - x.size), math.prod(taps))


class Deconvolution(Operator[DeconvolutionDescriptor]):
    """The transposed convolution, on rank 4: each input element adds its kernel at `stride` times its own position.

    The weights are as for `convolution`, with O the output channels. An axis grows to (size − 1)·stride + kernel −
    padding. The stride is at most 32.
    """

    name = "deconvolution"
    traits = (Trait.PRODUCT, Trait.TAKES_EPILOGUE, Trait.PREFERS_CHANNELS_LAST)
    descriptor = DeconvolutionDescriptor
    data_types = REAL
    inputs = ("input", "weights")
    optional_inputs = ("bias",)
    weights = ("weights", "bias")
    example: ClassVar[dict[str, Any]] = {"inputs": _EXAMPLE_INPUTS, "descriptor": {"pad_stride_info": {"stride_x": 2}}}
    workloads = (
        (_MAP, {"pad_stride_info": {"stride_x": 2, "stride_y": 2}}, {"data_type": "F32", "shape": [32, 2, 2, 64]}),
    )

    def infer(self, inputs: Infos, descriptor: DeconvolutionDescriptor) -> Infos:
        x, info, field = inputs["input"], descriptor.pad_stride_info, "descriptor.pad_stride_info"
        output_channels, *taps, _ = _check_kernels(inputs, descriptor.groups, WeightsInfo())
        if max(info.strides) > _MOST_UPSAMPLING:
            raise UnsupportedError(f"expected a stride of at most {_MOST_UPSAMPLING}, got {max(info.strides)}", field)
        if info.round is not DimensionRoundingType.FLOOR:
            raise InvalidRequestError("a deconvolution's size needs no rounding, so leave this out", f"{field}.round")
        sizes = list(map(_grown, to_nhwc(x.shape, x.layout)[1:3], taps, info.strides, info.padding))
        if min(sizes) < 1:
            raise InvalidRequestError("the padding cuts away the whole output", field)
        shape = from_nhwc([x.shape[0], *sizes, output_channels], x.layout)
        return {"output": product_result(x, inputs["weights"], descriptor, shape, layout=x.layout)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: DeconvolutionDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        (x, w), y, info = _factors(inputs, WeightsInfo()), outputs["output"], descriptor.pad_stride_info
        sums = np.zeros(to_nhwc(y.shape, y.layout))
        for taps in np.ndindex(w.shape[1:3]):
            sources, targets = [], []
            for axis, tap, stride, (before, _) in zip((1, 2), taps, info.strides, info.padding, strict=True):
                elements = np.arange(x.shape[axis]) * stride + tap - before
                sources.append(np.flatnonzero((elements >= 0) & (elements < sums.shape[axis])))
                targets.append(elements[sources[-1]])
            used = x.take(sources[0], 1).take(sources[1], 2)
            sums[:, targets[0][:, None], targets[1]] += _mixed(used, w[:, taps[0], taps[1]], descriptor.groups)
        return _finished(sums, inputs, descriptor, y)

    def lower(self, schedule: Schedule, inputs: Values, descriptor: DeconvolutionDescriptor, outputs: Values) -> None:
        x, y, info = inputs["input"], outputs["output"], descriptor.pad_stride_info
        with product_into(y, schedule, x, inputs["weights"], inputs.get("bias"), descriptor.activation) as operands:
            source, weights, target = (
                View.of(value).permuted(nhwc_order(x.info.layout))
                for value in (operands.source, operands.weights, operands.target)
            )
            axes = (
                _phases(source.shape[axis], weights.shape[axis], target.shape[axis], stride, before)
                for axis, stride, (before, _) in zip((1, 2), info.strides, info.padding, strict=True)
            )
            for (rows, row_taps, row_elements), (columns, column_taps, column_elements) in product(*axes):
                primitive = operands.convolve(
                    items=source.shape[0],
                    rows=rows,
                    columns=columns,
                    groups=descriptor.groups,
                    channels=weights.shape[3],
                    output_channels=weights.shape[0] // descriptor.groups,
                    source_strides=strides_of(source),
                    weight_strides=strides_of(weights.sliced(1, row_taps).sliced(2, column_taps)),
                    target_strides=strides_of(target.sliced(1, row_elements).sliced(2, column_elements)),
                )
                schedule.add(primitive)

    def work(self, inputs: Infos, descriptor: DeconvolutionDescriptor, outputs: Infos) -> int:
        elements = math.prod(to_nhwc(inputs["input"].shape, inputs["input"].layout)[:3])
        return super().work(inputs, descriptor, outputs) + elements * inputs["weights"].size // 4

    def reference_cost(self, inputs: Infos, descriptor: DeconvolutionDescriptor, outputs: Infos) -> ReferenceCost:
        _, *taps, _ = _kernel_shape(inputs["input"], inputs["weights"], WeightsInfo())
        return ReferenceCost(turns=math.prod(taps))


def _kernel_shape(x: TensorInfo, w: TensorInfo, info: WeightsInfo) -> list[int]:
    """The output channels, their height and width, and their channels."""
    if not info.are_reshaped:
        return to_nhwc(w.shape, x.layout)
    height, width = info.kernel_height or 1, info.kernel_width or 1
    return [w.shape[1], height, width, w.shape[0] // (height * width)]


def _check_kernels(inputs: Infos, groups: int, info: WeightsInfo) -> list[int]:
    x, w = inputs["input"], inputs["weights"]
    require_rank("input", x, [4])
    require_rank("weights", w, [2 if info.are_reshaped else 4])
    check_factors(inputs, "input", "weights", channel_axis=int(info.are_reshaped))
    if not all(x.shape[1:]):
        raise InvalidRequestError(f"expected at least one element, got {list(x.shape)}", "inputs.input.shape")
    if w.layout is not DataLayout.UNKNOWN and nhwc_order(w.layout) != nhwc_order(x.layout):
        raise InvalidRequestError(f"expected the input's layout, got {w.layout}", "inputs.weights.layout")
    output_channels, height, width, _ = shape = _kernel_shape(x, w, info)
    for name, size in ("num_kernels", output_channels), ("kernel_height", height), ("kernel_width", width):
        if getattr(info, name) not in (None, size):
            raise InvalidRequestError(
                f"expected {size}, as the weights have, got {getattr(info, name)}", f"descriptor.weights_info.{name}"
            )
    channels = to_nhwc(x.shape, x.layout)[3]
    if channels % groups or output_channels % groups:
        raise InvalidRequestError(
            f"expected a divisor of the {channels} channels and the {output_channels} kernels, got {groups}",
            "descriptor.groups",
        )
    depth = channels // groups
    if w.size != output_channels * height * width * depth:
        expected = (
            [height * width * depth, output_channels] if info.are_reshaped else from_nhwc([*shape[:3], depth], x.layout)
        )
        raise InvalidRequestError(
            f"expected {expected} for {depth} channels in a group, got {list(w.shape)}", "inputs.weights.shape"
        )
    check_bias(inputs, output_channels)
    return shape


def _check_winograd(x: TensorInfo, rows: Slide, columns: Slide, descriptor: ConvolutionDescriptor) -> None:
    windows = {(slide.taps, slide.stride, slide.dilation) for slide in (rows, columns)}
    if x.data_type not in FLOATS or windows != {(3, 1, 1)} or descriptor.groups != 1:
        raise UnsupportedError(
            "WINOGRAD takes floats and a 3×3 kernel, with a stride, dilation and groups of 1", "descriptor.method"
        )
    if info := descriptor.winograd_info:
        agreements = {
            "kernel_size": not info.kernel_size or info.kernel_size.pair == (3, 3),
            "input_dimensions": not info.input_dimensions or info.input_dimensions.pair == (rows.size, columns.size),
            "convolution_info": not info.convolution_info or _alike(info.convolution_info, descriptor.pad_stride_info),
        }
        for name, agrees in agreements.items():
            if not agrees:
                raise InvalidRequestError("it differs from the rest of the request", f"descriptor.winograd_info.{name}")


def _alike(first: PadStrideInfo, second: PadStrideInfo) -> bool:
    return (first.strides, first.padding) == (second.strides, second.padding)


def _method(descriptor: ConvolutionDescriptor) -> ConvolutionMethod:
    return ConvolutionMethod.WINOGRAD if descriptor.winograd_info else descriptor.method


def _output_layout(x: TensorInfo, descriptor: ConvolutionDescriptor) -> DataLayout:
    info = descriptor.winograd_info
    return info.output_data_layout if info and info.output_data_layout is not DataLayout.UNKNOWN else x.layout


def _windows(x: TensorInfo, taps: Sequence[int], descriptor: ConvolutionDescriptor) -> list[Slide]:
    sizes = to_nhwc(x.shape, x.layout)[1:3]
    return slides(sizes, taps, descriptor.pad_stride_info, "inputs.weights.shape", descriptor.dilation.pair)


def _grown(size: int, taps: int, stride: int, padding: tuple[int, int]) -> int:
    return (size - 1) * stride + taps - sum(padding)


def _phases(size: int, taps: int, outputs: int, stride: int, before: int) -> Iterator[tuple[Slide, range, range]]:
    """Outputs a stride apart use the same taps, so each such set is a plain convolution with those, reversed."""
    for first in range(min(stride, outputs)):
        last_source, first_tap = divmod(first + before, stride)
        elements, used = range(first, outputs, stride), range(first_tap, taps, stride)[::-1]
        if used:
            yield Slide(size, len(elements), len(used), before=len(used) - 1 - last_source), used, elements
        else:  # A window past the source leaves the bias alone.
            yield Slide(size, len(elements), before=-size), range(1), elements


def _factors(inputs: Mapping[str, Tensor], info: WeightsInfo) -> tuple[Array, Array]:
    """The reference's input as NHWC, and its weights as OHWI."""
    x, w = factors_of(inputs["input"], inputs["weights"])
    layout = inputs["input"].info.layout
    if info.are_reshaped:
        w = w.T.reshape(from_nhwc(_kernel_shape(inputs["input"].info, inputs["weights"].info, info), layout))
    return x.transpose(nhwc_order(layout)), w.transpose(nhwc_order(layout))


def _mixed(x: Array, w: Array, groups: int) -> Array:
    """One tap, from [..., channels] and [output channels, channels of a group] to [..., output channels]."""
    elements, depth = math.prod(x.shape[:-1]), w.shape[1]
    sums = x.reshape(elements, groups, depth).swapaxes(0, 1) @ w.reshape(groups, -1, depth).swapaxes(1, 2)
    return np.asarray(sums.swapaxes(0, 1).reshape(*x.shape[:-1], len(w)))


def _finished(
    sums: Array,
    inputs: Mapping[str, Tensor],
    descriptor: ConvolutionDescriptor | DeconvolutionDescriptor,
    y: TensorInfo,
) -> dict[str, ArrayLike]:
    x, w, order = inputs["input"].info, inputs["weights"].info, from_nhwc(range(4), y.layout)
    return {"output": finished(sums, x, w, inputs.get("bias"), descriptor.activation, y, order)}
