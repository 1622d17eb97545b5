"""What convolutions and matrix products share: their types, their bias, and how their sums become results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from engine.numerics.affine import Affine
from engine.operators.common.checks import require_data_type, require_elements, require_one_scale, require_operand
from engine.operators.common.results import exact_values, plain_result, result, stored
from engine.operators.nn.pointwise.activation import IDENTITY, activated
from engine.primitives import Convolve, Scaling, Strides, Value
from engine.primitives.pointwise import is_rare
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos
from schemas import (
    ActivationFunction,
    ActivationLayerInfo,
    DataType,
    ElementwiseOperation,
    InvalidRequestError,
    Tensor,
    TensorInfo,
)
from schemas.data_type import FLOATS, QUANTIZED, REAL
from schemas.descriptors.shared import OutputDescriptor
from schemas.values import Array


def check_factors(inputs: Infos, first: str, second: str, channel_axis: int) -> None:
    x, w = inputs[first], inputs[second]
    require_data_type(second, w, REAL if x.data_type in FLOATS else QUANTIZED)
    require_elements(second, w)
    require_one_scale(first, x)
    require_one_scale(second, w, but_along=[channel_axis])


def bias_types(x: TensorInfo) -> tuple[DataType, ...]:
    return FLOATS if x.data_type in FLOATS else (DataType.S32,)


def check_bias(inputs: Infos, output_channels: int) -> None:
    if "bias" in inputs:
        require_operand(
            "bias", inputs["bias"], bias_types(inputs["input"]), (output_channels,), "one per output channel"
        )


def product_result(
    x: TensorInfo, w: TensorInfo, descriptor: OutputDescriptor, shape: Sequence[int], **fields: Any
) -> TensorInfo:
    if descriptor.output_data_type is not DataType.S32 or not are_bytes(x, w):
        return result(x, descriptor, shape, **fields)
    if dict(descriptor).get("activation"):
        raise InvalidRequestError("an S32 output holds the sums themselves, so leave this out", "descriptor.activation")
    return plain_result(DataType.S32, descriptor, shape, **fields)


def are_bytes(x: TensorInfo, w: TensorInfo) -> bool:
    """Whether the sums are integers. Those of wider types would overflow S32, so they are taken in F32."""
    return x.itemsize == w.itemsize == 1


def sum_scales(x: TensorInfo, w: TensorInfo, per: float = 1) -> Array:
    """What one unit of an integer sum stands for, in units of `per`."""
    exact = Affine.of(x).scales.astype(np.float64) * Affine.of(w).scales / per
    return np.asarray(np.minimum(exact, np.finfo(np.float32).max), np.float32)


def factors_of(x: Tensor, w: Tensor) -> tuple[Array, Array]:
    """The reference's operands, in F64, which holds sums of 8-bit products exactly."""
    if not are_bytes(x.info, w.info):
        return exact_values(x), exact_values(w)
    first, second = ((t.array - Affine.of(t.info).broadcastable()[1]).astype(np.float64) for t in (x, w))
    return first, second


def finished(
    sums: Array,
    x: TensorInfo,
    w: TensorInfo,
    bias: Tensor | None,
    activation: ActivationLayerInfo | None,
    y: TensorInfo,
    order: Sequence[int] | None = None,
) -> Array:
    """The reference's result, from sums whose last axis is the output channel. `order` gives the result's axes."""
    if bias is not None:
        sums = sums + bias.array * (1 if x.data_type in FLOATS or are_bytes(x, w) else sum_scales(x, w))
    arranged = partial(np.transpose, axes=order or range(sums.ndim))
    if not are_bytes(x, w):
        return stored(arranged(activated(sums, activation)), y)
    sums = sums.astype(np.int64).astype(np.int32)
    if y.data_type is DataType.S32:
        return np.asarray(arranged(sums))
    scaling, activation = _scaling(x, w, activation, y)
    scaled = activated((sums.astype(np.float32) * scaling.factors).astype(np.float64), activation)
    if not _is_byte_target(y):
        return stored(arranged(scaled), y)
    steps = np.nan_to_num(np.rint(scaled.astype(np.float32) / np.float32(scaling.divisor)))
    limits = np.iinfo(y.data_type.dtype)
    return np.asarray(arranged(np.clip(steps + scaling.target_offset, limits.min, limits.max)))


class Product:
    """The operands, in the types that `Convolve` takes. `convolve` makes one from the rest of its fields."""

    def __init__(
        self,
        schedule: Schedule,
        x: Value,
        w: Value,
        bias: Value | None,
        activation: ActivationLayerInfo | None,
        target: Value,
    ) -> None:
        scaling = None
        if are_bytes(x.info, w.info):
            scaling, activation = _scaling(x.info, w.info, activation, target.info)
        elif bias is not None:
            bias = schedule.as_f32(bias)
            if x.info.data_type in QUANTIZED:
                scales = schedule.constant(sum_scales(x.info, w.info), DataType.F32)
                bias = schedule.pointwise(
                    schedule.temporary_of(bias.info, bias), [bias, scales], ElementwiseOperation.MUL
                )
        self.source = schedule.packed(x) if scaling or x.info.data_type in FLOATS else schedule.as_f32(x)
        self.weights = schedule.packed(w) if scaling else schedule.as_floats(w, DataType(schedule.precision))
        self.target = target
        self.convolve: Callable[..., Convolve] = partial(
            Convolve,
            source=self.source,
            weights=self.weights,
            bias=bias,
            target=target,
            activation=activation or IDENTITY,
            scaling=scaling,
        )


@contextmanager
def product_into(
    y: Value, schedule: Schedule, x: Value, w: Value, bias: Value | None, activation: ActivationLayerInfo | None
) -> Iterator[Product]:
    """The caller adds the primitives that fill the product's target, and this stores it in `y`."""
    if activation and is_rare(activation):
        yield Product(schedule, x, w, bias, None, real := schedule.f32_beside(y))
        schedule.pointwise(y, [real], activation)
    elif y.info.data_type not in QUANTIZED or (are_bytes(x.info, w.info) and _is_byte_target(y.info)):
        yield Product(schedule, x, w, bias, activation, y)
    else:
        with schedule.f32_for(y) as real:
            yield Product(schedule, x, w, bias, activation, real)


def strides_of(view: View) -> Strides:
    """Of a view whose axes are the item, the row, the column and the channel."""
    return Strides(*(count // view.value.info.itemsize for count in (view.offset, *view.strides)))


def _is_byte_target(y: TensorInfo) -> bool:
    return y.itemsize == 1 and y.quantization_axis is None


def _scaling(
    x: TensorInfo, w: TensorInfo, activation: ActivationLayerInfo | None, y: TensorInfo
) -> tuple[Scaling, ActivationLayerInfo | None]:
    """A clamp can wait until the sums are in the output's units, so that one factor takes them there."""
    scaling = Scaling(int(Affine.of(x).offsets[0]), Affine.of(w).offsets, sum_scales(x, w))
    if not _is_byte_target(y):
        return scaling, activation
    (scale,), (offset,) = Affine.of(y).scales, Affine.of(y).offsets
    if activation and not activation.bounds:
        return scaling._replace(divisor=float(scale), target_offset=int(offset)), activation
    if activation:
        with np.errstate(over="ignore"):
            low, high = (np.array(activation.bounds, np.float32) / scale).tolist()
        activation = ActivationLayerInfo.model_construct(function=ActivationFunction.LU_BOUNDED_RELU, a=high, b=low)
    return scaling._replace(factors=sum_scales(x, w, float(scale)), target_offset=int(offset)), activation
