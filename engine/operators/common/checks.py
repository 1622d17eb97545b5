"""Refusals that several operators share."""

from collections.abc import Container, Iterable, Sequence, Sized
from itertools import zip_longest

from engine.operators.common.results import stored_alike
from engine.program.operator import Infos
from schemas import (
    DataLayout,
    DataLayoutDimension,
    DataType,
    InvalidRequestError,
    Rectangle,
    TensorInfo,
    UnsupportedError,
)
from schemas.base import Schema
from schemas.errors import one_of
from schemas.layout import resolve_axis


def require_rank(name: str, info: TensorInfo, ranks: Sequence[int]) -> None:
    if info.rank not in ranks:
        raise InvalidRequestError(f"expected rank {one_of(ranks)}, got {list(info.shape)}", f"inputs.{name}.shape")


def require_elements(name: str, info: TensorInfo) -> None:
    if not info.size:
        raise InvalidRequestError(f"expected at least one element, got {list(info.shape)}", f"inputs.{name}.shape")


def require_data_type(name: str, info: TensorInfo, data_types: Sequence[DataType]) -> None:
    if info.data_type not in data_types:
        raise UnsupportedError(f"expected {one_of(data_types)}, got {info.data_type}", f"inputs.{name}.data_type")


def require_same_type(name: str, info: TensorInfo, first_name: str, first: TensorInfo) -> None:
    if info.data_type is not first.data_type:
        raise InvalidRequestError(
            f"expected {first.data_type}, as {first_name} is, got {info.data_type}", f"inputs.{name}.data_type"
        )


def require_stored_alike(name: str, info: TensorInfo, first_name: str, first: TensorInfo) -> None:
    """Refuses stored values that could not be mixed with those of `first`."""
    require_same_type(name, info, first_name, first)
    require_one_scale(first_name, first)
    if not stored_alike(info, first):
        field = "quantization" if info.quantization else "fixed_point_position"
        raise InvalidRequestError(f"expected that of {first_name}; use quantize", f"inputs.{name}.{field}")


def require_operand(
    name: str, info: TensorInfo, data_types: Sequence[DataType], shape: tuple[int, ...], why: str
) -> None:
    require_data_type(name, info, data_types)
    if info.shape != shape:
        raise InvalidRequestError(f"expected {list(shape)}, {why}, got {list(info.shape)}", f"inputs.{name}.shape")


def require_per_channel(inputs: Infos, names: Iterable[str], data_types: Sequence[DataType]) -> None:
    """Refuses any of the named inputs that lacks one value for each channel of `input`."""
    x = inputs["input"]
    for name in names:
        if name in inputs:
            require_operand(name, inputs[name], data_types, (x.shape[channel_axis(x)],), "a value per channel")


def require_inside(region: Rectangle, image: TensorInfo) -> None:
    height, width = image.image_size
    if region.x + region.width > width or region.y + region.height > height:
        raise InvalidRequestError(
            f"{region.width}×{region.height} at x={region.x}, y={region.y} reaches outside the {width}×{height} image",
            "descriptor.region",
        )


def stated_layout(info: TensorInfo, descriptor: Schema) -> DataLayout:
    """The tensor's layout, or else a `data_layout` that the descriptor writes out. UNKNOWN means channels first."""
    written = dict(descriptor)["data_layout"] if "data_layout" in descriptor.model_fields_set else DataLayout.UNKNOWN
    if info.layout is DataLayout.UNKNOWN:
        return DataLayout(written)
    if written not in (info.layout, DataLayout.UNKNOWN):
        raise InvalidRequestError(
            f"expected {info.layout}, the input's layout, got {written}", "descriptor.data_layout"
        )
    return info.layout


def require_one_scale(name: str, info: TensorInfo, but_along: Container[int] = ()) -> None:
    if info.quantization_axis is not None and info.quantization_axis not in but_along:
        raise UnsupportedError(
            f"the scale and offset may not vary along axis {info.quantization_axis} here", f"inputs.{name}.quantization"
        )


def require_one_per_axis(field: str, entries: Sized, info: TensorInfo) -> None:
    if len(entries) != info.rank:
        raise InvalidRequestError(
            f"expected {info.rank} entries, one per axis, got {len(entries)}", f"descriptor.{field}"
        )


def broadcast_shape(name: str, shape: Sequence[int], other: Sequence[int]) -> tuple[int, ...]:
    """The shape that both broadcast to, as in NumPy. `shape` is that of the input `name`."""
    pairs = list(zip_longest(reversed(shape), reversed(other), fillvalue=1))[::-1]
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise InvalidRequestError(
            f"expected a shape that broadcasts with {list(other)}, got {list(shape)}", f"inputs.{name}.shape"
        )
    return tuple(b if a == 1 else a for a, b in pairs)


def require_broadcast_to(name: str, info: TensorInfo, shape: tuple[int, ...]) -> None:
    if broadcast_shape(name, info.shape, shape) != shape:
        raise InvalidRequestError(f"expected at most {list(shape)}, got {list(info.shape)}", f"inputs.{name}.shape")


def axis_of(info: TensorInfo, axis: int | DataLayoutDimension, field: str = "axis") -> int:
    return resolve_axis(axis, info.rank, info.layout, f"descriptor.{field}")


def channel_axis(info: TensorInfo) -> int:
    return info.rank - 1 if info.layout is DataLayout.NHWC else 1
