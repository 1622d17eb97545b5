"""The metadata of results, and the last step of a reference."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.operators.common.quantization import quantized, real_values
from schemas import (
    DataLayout,
    DataType,
    InvalidRequestError,
    OpserveError,
    RoundingPolicy,
    Tensor,
    TensorInfo,
    UnsupportedError,
)
from schemas.data_type import AFFINE, FIXED_POINT, QUANTIZED, REAL
from schemas.descriptors.shared import OutputDescriptor
from schemas.errors import one_of
from schemas.values import Array


def result(x: TensorInfo, descriptor: OutputDescriptor, shape: Sequence[int], **fields: Any) -> TensorInfo:
    """Stored as the descriptor says, or else as the first input `x` is."""
    data_type = descriptor.output_data_type or x.data_type
    if data_type not in (allowed := REAL if x.data_type in REAL else (x.data_type,)):
        raise UnsupportedError(f"expected {one_of(allowed)}, got {data_type}", "descriptor.output_data_type")
    quantization, position = descriptor.output_quantization, descriptor.output_fixed_point_position
    if quantization is None and data_type in AFFINE and (x.quantization_axis is None or len(shape) == x.rank):
        quantization = rearranged(x, x.shape).quantization
    if position is None and data_type in FIXED_POINT:
        position = x.fixed_point_position
    fields = {"layout": kept_layout(x, shape)} | fields
    try:
        return TensorInfo.parse(
            dict(data_type=data_type, shape=shape, quantization=quantization, fixed_point_position=position, **fields)
        )
    except OpserveError as error:
        raise _of_descriptor(error, f"descriptor.output_{error.field}") from None


def plain_result(data_type: DataType, descriptor: OutputDescriptor, shape: Sequence[int], **fields: Any) -> TensorInfo:
    """Indices or sums, which stand for no real value."""
    for name in "output_quantization", "output_fixed_point_position", "output_data_type":
        if getattr(descriptor, name) not in (None, data_type):
            raise InvalidRequestError(f"the output is plain {data_type}, so leave this out", f"descriptor.{name}")
    try:
        return TensorInfo.parse({"data_type": data_type, "shape": shape} | fields)
    except OpserveError as error:
        raise _of_descriptor(error, "descriptor") from None


def rearranged(x: TensorInfo, shape: Sequence[int], channel_axis: int | None = None, **fields: Any) -> TensorInfo:
    """The same elements in another shape. Per-channel parameters stay on their axis, or go to `channel_axis`."""
    if x.quantization:
        axis = x.quantization_axis if channel_axis is None else channel_axis
        fields = {"quantization": x.quantization.model_copy(update={"axis": axis})} | fields
    no_picture = dict.fromkeys(("format", "row_stride", "valid_region"))
    try:
        return x.replace(**{"shape": shape, "layout": kept_layout(x, shape)} | no_picture | fields)
    except OpserveError as error:
        raise _of_descriptor(error, "descriptor") from None


def kept_layout(x: TensorInfo, shape: Sequence[int]) -> DataLayout:
    """A layout names axes, so it holds only for a result of the same rank."""
    return x.layout if len(shape) == x.rank else DataLayout.UNKNOWN


def same_picture(x: TensorInfo, y: TensorInfo) -> TensorInfo:
    """`y`, with the format and region of `x` if they still hold."""
    alike = (x.shape, x.data_type) == (y.shape, y.data_type)
    return y.replace(format=x.format, valid_region=x.valid_region) if alike else y


def stored_alike(x: TensorInfo, y: TensorInfo) -> bool:
    """Whether a stored value means the same in both."""
    first, second = (rearranged(info, info.shape) for info in (x, y))
    return all(
        getattr(first, name) == getattr(second, name) for name in ("data_type", "quantization", "fixed_point_position")
    )


def exact_values(x: Tensor) -> Array:
    """The real values, in F64."""
    return (real_values(x) if x.data_type in QUANTIZED else x.array).astype(np.float64)


def is_set(x: Tensor) -> Array:
    """Where a byte is not 0. One that a client calls BOOL may hold any value."""
    return np.asarray(x.array.view(np.uint8) != 0)


def plain_info_like(x: TensorInfo, data_type: DataType, shape: Sequence[int]) -> TensorInfo:
    """A result of a plain type, with the layout of `x` if that still holds."""
    return plain_result(data_type, OutputDescriptor(), shape, layout=kept_layout(x, shape))


def stored(real: Array, info: TensorInfo) -> Array:
    if info.data_type not in QUANTIZED:
        return real
    return quantized(np.reshape(real, info.shape).astype(np.float32), info, RoundingPolicy.TO_NEAREST_EVEN)


def _of_descriptor(error: OpserveError, field: str) -> OpserveError:
    if error.field == "shape":
        return InvalidRequestError(f"the output is too large: {error.detail}", "descriptor")
    return InvalidRequestError(error.detail, field)


def without_padding(entries: Array) -> Array:
    """A list of indices, or of rows of them, without those that end in a negative number."""
    return np.asarray(entries[(entries if entries.ndim == 1 else entries[:, -1]) >= 0])


def of_any_length(entries: TensorInfo) -> dict[str, Any]:
    """Describes what `without_padding` leaves of such a list."""
    return entries.to_json() | {"shape": [None, *entries.shape[1:]]}
