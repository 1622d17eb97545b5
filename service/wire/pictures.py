"""PNG and JPEG, read as a viewer would show them. Pillow is imported when the first one comes."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from engine.memory import allocate
from schemas import DataLayout, Format, InvalidRequestError, Tensor, TensorInfo, UnsupportedError
from schemas.errors import one_of, quote
from schemas.image import INTERLEAVED, stored_type
from schemas.values import Array
from service.errors import UnreadableBodyError
from service.settings import Settings
from service.wire.request import Input

_MODES = {Format.U8: "L", Format.RGB888: "RGB", Format.RGBA8888: "RGBA"}
_STRIP_PIXELS = 1 << 16

# For each EXIF orientation, how to see the upright picture as it is stored: swap the axes, then step by (y, x).
_AS_STORED = {
    1: (False, 1, 1),
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, -1, 1),
    7: (True, -1, -1),
    8: (True, 1, -1),
}


def read_picture(body: memoryview, kind: str, decode: str | None, settings: Settings) -> Input:
    """Reads the header alone. `kind` is PNG or JPEG, and `decode` the format that was asked for."""
    if decode is not None and decode.upper() not in _MODES:
        raise InvalidRequestError(f"expected {one_of(_MODES)}, got {quote(decode)}", "decode")
    with _blaming_the_file(kind):
        image = (PngImagePlugin.PngImageFile if kind == "PNG" else JpegImagePlugin.JpegImageFile)(io.BytesIO(body))
    pixels = image.width * image.height
    settings.enforce("max_image_pixels", pixels, "the picture has {} pixels")

    format = Format(decode) if decode else _natural_format(image)
    orientation = _AS_STORED.get(_orientation(image, body), _AS_STORED[1])
    shape = image.size if orientation[0] else image.size[::-1]
    if format in INTERLEAVED:
        info = TensorInfo(data_type=stored_type(format), shape=(*shape, INTERLEAVED[format]), format=format)
    else:
        info = TensorInfo(data_type=stored_type(format), shape=shape)
    # Pillow holds up to four bytes a pixel, and libjpeg two more for each channel of a progressive picture.
    decoding = 4 + (2 * len(image.getbands()) if image.info.get("progressive") else 0)
    return Input(info, lambda _: _decode(image, info, orientation), len(body) + decoding * pixels + info.nbytes)


def picture_shape(info: TensorInfo) -> tuple[int, ...]:
    """[H, W] or [H, W, C] of a tensor that a PNG can hold."""
    shape, dtype = info.shape, info.data_type.dtype
    if info.rank == 4 and shape[0] == 1 and info.layout is DataLayout.NHWC:
        shape = shape[1:]
    elif info.rank == 4 and shape[:2] == (1, 1):
        shape = shape[2:]
    if len(shape) == 3 and shape[2] == 1:
        shape = shape[:2]
    grey = len(shape) == 2 and dtype in (np.uint8, np.uint16)
    colour = len(shape) == 3 and shape[2] in (3, 4) and dtype == np.uint8
    if not (grey or colour) or not info.size:
        raise UnsupportedError(
            f"a PNG holds U8 or U16 [H, W], or U8 [H, W, 3 or 4]; the output is {info.data_type} {list(info.shape)}"
        )
    return shape


def write_png(tensor: Tensor) -> memoryview:
    pixels = tensor.array.reshape(picture_shape(tensor.info))
    file = io.BytesIO()
    Image.fromarray(pixels[..., ::-1] if tensor.format is Format.BGR888 else pixels).save(file, "PNG", compress_level=1)
    return file.getbuffer()


@contextmanager
def _blaming_the_file(kind: str) -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error) as error:
        # `curl -d` strips line ends and zero bytes from a file, and is the usual cause.
        raise UnreadableBodyError(
            f"the {kind} is damaged or cut short: {error}. With curl, use --data-binary"
        ) from None


def _natural_format(image: Image.Image) -> Format:
    if image.mode == "I;16":
        return Format.U16
    if "A" in image.mode or "transparency" in image.info:
        return Format.RGBA8888
    return Format.U8 if image.mode in ("1", "L") else Format.RGB888


def _orientation(image: Image.Image, body: memoryview) -> Any:
    if image.format == "PNG":
        # Pillow would decode all pixels to reach EXIF data that follows them, where ImageMagick writes it.
        at = 8
        while at + 8 <= len(body) and "exif" not in image.info:
            length, name = struct.unpack_from(">I4s", body, at)
            if name == b"eXIf":
                image.info["exif"] = bytes(body[at + 8 : at + 8 + length])
            at += length + 12
    try:
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):
        return None  # Viewers show a picture whose EXIF data is damaged as it is stored.


def _decode(image: Image.Image, info: TensorInfo, orientation: tuple[bool, int, int]) -> Tensor:
    """Goes in strips, so that conversion and rotation make no further copies of the whole picture."""
    upright = allocate(info.shape, info.data_type.dtype)
    swapped, y_step, x_step = orientation
    stored = (upright.swapaxes(0, 1) if swapped else upright)[::y_step, ::x_step]
    rows = max(1, _STRIP_PIXELS // image.width)
    with _blaming_the_file(str(image.format)), image:
        for top in range(0, image.height, rows):
            strip = image.crop((0, top, image.width, min(top + rows, image.height)))
            stored[top : top + rows] = _pixels(strip, info.format or Format(info.data_type))
    return Tensor.wrap(info, upright)


def _pixels(strip: Image.Image, format: Format) -> Array:
    if format is Format.U16:
        return np.asarray(strip)
    if strip.mode == "I;16":  # Pillow would clip these at 255, not scale them.
        strip = Image.fromarray(np.rint(np.asarray(strip) / 257).astype(np.uint8))
    if "transparency" in strip.info and format is not Format.RGBA8888:
        del strip.info["transparency"]
    return np.asarray(strip if strip.mode == _MODES[format] else strip.convert(_MODES[format]))
