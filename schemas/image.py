"""Image formats, and the shape that each gives a tensor."""

from enum import auto
from typing import Annotated

from pydantic import Field

from schemas.base import Choice, Count, IsNumber, PositiveCount, Schema
from schemas.data_type import DataType
from schemas.errors import InvalidRequestError


class Format(Choice):
    """How an image's pixels are stored. The format of a one-channel image is its data type."""

    U8 = auto()
    S16 = auto()
    U16 = auto()
    S32 = auto()
    U32 = auto()
    F16 = auto()
    F32 = auto()
    RGB888 = auto()
    BGR888 = auto()
    RGBA8888 = auto()
    YUYV422 = auto()
    UYVY422 = auto()
    UV88 = auto()
    NV12 = auto()
    NV21 = auto()
    IYUV = auto()
    YUV444 = auto()


# The formats of shape [H, W, C], with their C.
INTERLEAVED = {
    Format.RGB888: 3,
    Format.BGR888: 3,
    Format.RGBA8888: 4,
    Format.YUYV422: 2,
    Format.UYVY422: 2,
    Format.UV88: 2,
}
YUV422 = (Format.YUYV422, Format.UYVY422)
YUV420 = (Format.NV12, Format.NV21, Format.IYUV)
YUV = (*YUV422, *YUV420, Format.YUV444)
PLANAR = (*YUV420, Format.YUV444)
RGB = (Format.RGB888, Format.BGR888, Format.RGBA8888)
# What C0, C1 and so on stand for.
CHANNEL_NAMES = dict(zip(RGB, ["RGB", "BGR", "RGBA"], strict=True)) | dict.fromkeys(YUV, "YUV") | {Format.UV88: "UV"}

# Kernels hold a position and 15 bits of its fraction in 32 bits.
MAX_SIDE = 2**15 - 1
Side = Annotated[int, Field(ge=1, le=MAX_SIDE), IsNumber]


class Rectangle(Schema):
    """A part of an image, in pixels from its top left corner."""

    x: Count = 0
    y: Count = 0
    width: PositiveCount
    height: PositiveCount


class ValidRegion(Schema):
    """The part of an image that holds results. The rim around it holds zeros."""

    anchor: tuple[Count, Count] = Field(description="[y, x]")
    shape: tuple[Count, Count] = Field(description="[height, width]")


def stored_type(format: Format) -> DataType:
    return DataType.__members__.get(format, DataType.U8)


def image_size(format: Format | None, shape: tuple[int, ...]) -> tuple[int, int]:
    """The height and width in pixels of a tensor in `format`. With no format it has one channel."""
    match shape:
        case (height, width, channels) if format is not None and INTERLEAVED.get(format) == channels:
            if format in YUV422 and width % 2:
                raise InvalidRequestError(f"{format} needs an even width, got {width}", "shape")
            return height, width
        case (3, height, width) if format is Format.YUV444:
            return height, width
        case (rows, width) if format in YUV420 and rows % 3 == 0 and width % 2 == 0:
            return rows // 3 * 2, width
        case (height, width) if format is None or format in DataType.__members__:
            return height, width
    raise InvalidRequestError(f"{format or 'a one-channel image'} needs {_form(format)}, got {list(shape)}", "shape")


def image_shape(format: Format | None, height: int, width: int, field: str) -> tuple[int, ...]:
    """The shape of a new image. `field` is to blame for a size that the format cannot have."""
    if format in YUV420 and (height % 2 or width % 2):
        raise InvalidRequestError(f"{format} needs an even width and height, got {width}×{height}", field)
    if format in YUV422 and width % 2:
        raise InvalidRequestError(f"{format} needs an even width, got {width}", field)
    if format in INTERLEAVED:
        return height, width, INTERLEAVED[format]
    if format in YUV420:
        return height * 3 // 2, width
    return (3, height, width) if format is Format.YUV444 else (height, width)


def plane_sizes(format: Format, height: int, width: int) -> list[tuple[int, int]]:
    """The rows of each plane of a `PLANAR` format, and the bytes in each row."""
    if format is Format.YUV444:
        return 3 * [(height, width)]
    if format is Format.IYUV:
        return [(height, width), (height // 2, width // 2), (height // 2, width // 2)]
    return [(height, width), (height // 2, width)]


def _form(format: Format | None) -> str:
    if format in INTERLEAVED:
        return f"the shape [H, W, {INTERLEAVED[format]}]"
    if format in YUV420:
        return "the shape [H×3/2, W], with H and W even"
    return "the shape [3, H, W]" if format is Format.YUV444 else "the shape [H, W]"
