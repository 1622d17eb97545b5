"""What the operators on images share: the inputs that they take, borders, and the rim that holds no results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.numerics.images import Plane, channel_planes
from engine.operators.common.checks import require_elements, require_rank
from engine.primitives import Area, Value
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos
from schemas import BorderMode, DataType, Format, InvalidRequestError, Tensor, TensorInfo, UnsupportedError, ValidRegion
from schemas.descriptors.shared import BorderDescriptor
from schemas.errors import one_of
from schemas.image import MAX_SIDE, RGB
from schemas.values import Array, stored_as

GREY_FRAME: dict[str, Any] = {"data_type": "U8", "shape": [1080, 1920]}
RGB_FRAME: dict[str, Any] = {"data_type": "U8", "shape": [1080, 1920, 3], "format": "RGB888"}
NV12_FRAME: dict[str, Any] = {"data_type": "U8", "shape": [1620, 1920], "format": "NV12"}


def example_of(rows: Sequence[Sequence[Any]], descriptor: dict[str, Any], **fields: Any) -> dict[str, Any]:
    return {"inputs": {"input": {"data_type": "U8", "data": rows} | fields}, "descriptor": descriptor}


def require_grey_format(name: str, x: TensorInfo) -> None:
    if not _is_grey(x):
        raise UnsupportedError(
            f"expected one channel, got {x.format}; color_convert to U8 makes grey, and so does decode=U8 for a file",
            f"inputs.{name}.format",
        )


def require_grey(name: str, x: TensorInfo) -> None:
    require_grey_format(name, x)
    require_rank(name, x, [2])
    require_elements(name, x)


def require_pixels(name: str, x: TensorInfo) -> None:
    """Grey, or three or four interleaved channels."""
    if not _is_grey(x) and x.format not in RGB:
        raise UnsupportedError(f"expected one channel, {one_of(RGB)}, got {x.format}", f"inputs.{name}.format")
    if x.rank != 2 and x.shape[2:] not in ((3,), (4,)):
        raise InvalidRequestError(
            f"expected [H, W], [H, W, 3] or [H, W, 4], got {list(x.shape)}", f"inputs.{name}.shape"
        )
    require_elements(name, x)


def require_frame(name: str, x: TensorInfo, formats: Sequence[Format]) -> None:
    """Refuses an image that has none of `formats`. With no format, [H, W] is grey."""
    if (x.format or (Format.U8 if x.rank == 2 else None)) not in formats:
        got = x.format or f"none for the shape {list(x.shape)}"
        raise UnsupportedError(f"expected {one_of(formats)}, got {got}", f"inputs.{name}.format")
    require_elements(name, x)


def require_addressable(name: str, x: TensorInfo, size: Sequence[int] | None = None) -> None:
    """For kernels that hold positions in 16 bits and offsets in 32. `size` is the height and the width."""
    height, width = size or x.image_size
    if max(height, width) > MAX_SIDE or x.nbytes >= 2**31:
        raise UnsupportedError(
            f"expected at most {MAX_SIDE} pixels a side and under 2 GiB, got {width}×{height}", f"inputs.{name}.shape"
        )


def require_alike(inputs: Infos, first: str, second: str) -> None:
    for field in "data_type", "shape":
        a, b = (inputs[name].to_json()[field] for name in (first, second))
        if a != b:
            raise InvalidRequestError(f"expected {a}, as {first} has, got {b}", f"inputs.{second}.{field}")


def _is_grey(x: TensorInfo) -> bool:
    return x.format is None or x.format in DataType.__members__


def picture(x: TensorInfo, data_type: DataType | None = None, region: ValidRegion | None = None) -> TensorInfo:
    """A result with the shape of `x`."""
    format = x.format if x.format in RGB and data_type in (None, DataType.U8) else None
    return TensorInfo(data_type=data_type or x.data_type, shape=x.shape, format=format, valid_region=region)


def valid_region(x: TensorInfo) -> ValidRegion:
    """The whole image, unless it states less."""
    return x.valid_region or ValidRegion(anchor=(0, 0), shape=x.image_size)


def inner_region(x: TensorInfo, reach: Sequence[int], border: BorderDescriptor) -> ValidRegion | None:
    """The pixels whose window, `reach` rows and columns to each side, reads nothing undefined."""
    undefined = border.border_mode is BorderMode.UNDEFINED
    if not undefined and not x.valid_region:
        return None
    rows, columns = _inner_ranges(x, reach, undefined)
    if not rows or not columns:
        height, width = valid_region(x).shape
        hint = "" if x.valid_region else "; with border_mode CONSTANT or REPLICATE any size will do"
        raise InvalidRequestError(
            f"expected at least {2 * reach[1] + 1}×{2 * reach[0] + 1} valid pixels, the size of the window, "
            f"got {width}×{height}{hint}",
            "inputs.input.shape",
        )
    return ValidRegion(anchor=(rows.start, columns.start), shape=(len(rows), len(columns)))


def inner_area(x: TensorInfo, reach: int, undefined: bool) -> Area:
    """The area in which a square window of this reach gives results. It may be empty."""
    return Area.of(*_inner_ranges(x, (reach, reach), undefined))


def _inner_ranges(x: TensorInfo, reach: Sequence[int], undefined: bool) -> list[range]:
    """The rows and the columns. `undefined` tells whether what lies past the image's edge is."""
    region = valid_region(x)
    return [
        range(start + by * (undefined or start > 0), start + size - by * (undefined or start + size < side))
        for start, size, side, by in zip(region.anchor, region.shape, x.image_size, reach, strict=True)
    ]


def with_rim(pixels: Array, info: TensorInfo) -> Array:
    """Zeros outside the valid region."""
    if not (region := info.valid_region):
        return pixels
    inside = tuple(slice(start, start + size) for start, size in zip(region.anchor, region.shape, strict=True))
    result = np.zeros_like(pixels)
    result[inside] = pixels[inside]
    return result


def clear_rims(schedule: Schedule, *images: Value) -> None:
    """Adds the primitives that clear each image outside its valid region."""
    for image in images:
        if region := image.info.valid_region:
            view, zero = View.of(image), schedule.constant(0, DataType.of(image.info.data_type.dtype))
            for axis, (start, size) in enumerate(zip(region.anchor, region.shape, strict=True)):
                for rim in range(start), range(start + size, view.shape[axis]):
                    part = view.sliced(axis, rim)
                    schedule.copy(View.of(zero).broadcast(part.shape), part)
                view = view.sliced(axis, range(start, start + size))


def bordered(pixels: Array, reach: Sequence[int], outside: float | None) -> Array:
    """The image with `reach` more rows and columns on each side."""
    pads = [(by, by) for by in reach] + [(0, 0)] * (pixels.ndim - 2)
    return np.pad(pixels, pads, "edge") if outside is None else np.pad(pixels, pads, constant_values=outside)


def neighbours(values: Array) -> dict[tuple[int, int], Array]:
    """What lies at each (dy, dx) from every pixel, with 0 past the edge."""
    padded, (height, width) = np.pad(values, 1), values.shape
    return {(y - 1, x - 1): padded[y : y + height, x : x + width] for y in range(3) for x in range(3)}


def in_rows(schedule: Schedule, image: Value) -> Value:
    """The image as `Plane.of` takes it. The `row_stride` of [H, W, C] with no format pads each pixel instead."""
    return schedule.packed(image) if image.info.rank > 2 and not image.info.format else image


def plane_of(storage: Array, plane: Plane) -> Array:
    """[H, W, C], as a view."""
    shape, strides = plane[1:4], (plane.stride, plane.step, storage.itemsize)
    return np.ndarray(shape, storage.dtype, storage, plane.offset, strides)


def channels_of(image: Tensor) -> list[Array]:
    """C0, C1 and so on, each in its stored size."""
    return [plane_of(image.storage, plane)[..., 0] for plane in channel_planes(image.info)]


def from_channels(channels: Sequence[Array], info: TensorInfo) -> Array:
    image = Tensor.wrap(info, np.empty(info.shape, np.uint8))
    for target, channel in zip(channels_of(image), channels, strict=True):
        target[...] = channel
    return image.storage


def rounded_to(data_type: DataType, values: Array) -> Array:
    """A cubic blend may overshoot the type's range."""
    limits = np.iinfo(data_type.dtype)
    return rounded(values).clip(limits.min, limits.max)


def rounded(values: Array) -> Array:
    return np.asarray(np.floor(values + 0.5))


def stored_constant(x: TensorInfo, value: float) -> Array:
    try:
        return stored_as(np.array(value), DataType.of(x.data_type.dtype))
    except InvalidRequestError:
        raise InvalidRequestError(
            f"expected a value that {x.data_type} can store, got {value:g}", "descriptor.constant_border_value"
        ) from None
