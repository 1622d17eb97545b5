"""Pictures, read as a viewer would show them. Pillow is imported when the first one comes."""

import io
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, ImageFile, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from engine.backends.memory import allocate
from schemas import DataLayout, Format, InvalidRequestError, OpserveError, Tensor, TensorInfo, UnsupportedError
from schemas.errors import one_of, quote
from schemas.frame import FrameInfo
from schemas.image import INTERLEAVED, stored_type
from schemas.values import Array
from service.core.errors import TooLargeError, UnreadableBodyError, UnsupportedMediaError
from service.core.invocation import Input
from service.core.settings import Settings
from service.wire.jpeg import END, FILLED_END, walk_jpeg
from service.wire.pieces import file_of
from service.wire.png import walk_png

_MODES = {Format.U8: "L", Format.RGB888: "RGB", Format.RGBA8888: "RGBA"}
_STRIP_PIXELS = 1 << 16
# Pillow holds a pointer to each row, and it and the decoder hold several whole rows. In a thin picture these dominate.
_BYTES_PER_ROW, _BYTES_PER_COLUMN = 8, 32
# Pillow copies a WebP file twice just to read its header, and decodes a BMP's runs in Python.
_LARGEST_WEBP = 16 << 20
_MOST_RLE_PIXELS = 4_000_000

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


@dataclass
class _Source:
    """A picture's file, as far as its decoder needs it."""

    decoder: type[ImageFile.ImageFile]
    pieces: Sequence[bytes | memoryview]
    bytes_per_pixel: int = 4
    """The most that the decoder holds."""
    copies: int = 0
    """How many copies of the file the decoder makes."""
    lacks_end: bool = False
    opened: ImageFile.ImageFile | None = None
    """Its header has been read, and it has yet to be decoded."""

    reduction: int = 1

    def open(self, ending: bytes = b"") -> ImageFile.ImageFile:
        return self.reduce(self.decoder(file_of([*self.pieces, ending])))

    def reduce(self, image: ImageFile.ImageFile) -> ImageFile.ImageFile:
        if self.reduction > 1:
            image.draft(None, (image.width // self.reduction, image.height // self.reduction))
        return image


def read_picture(
    body: memoryview,
    kind: str,
    decode: str | None,
    settings: Settings,
    least_size: Callable[[TensorInfo], Sequence[int]] | None = None,
) -> Input:
    """Reads the header alone. `kind` is the file's, and `decode` the format that was asked for.

    `least_size` gives the height and the width that `preprocess` needs of such a picture. A JPEG is reduced to that.
    """
    if decode is not None and decode.upper() not in _MODES:
        raise InvalidRequestError(f"expected {one_of(_MODES)}, got {quote(decode)}", "decode")
    with _blaming_the_file(kind):
        source = _source(body, kind)
        image = source.open()
    width, height = image.size
    settings.enforce("max_image_pixels", width * height, "the picture has {} pixels")
    if image.tile and image.tile[0][0] == "bmp_rle" and width * height > _MOST_RLE_PIXELS:
        raise UnsupportedMediaError(f"a BMP with run-length encoding may have {_MOST_RLE_PIXELS:,} pixels; send a PNG")

    format = Format(decode) if decode else _natural_format(image)
    orientation = _AS_STORED.get(_orientation(image), _AS_STORED[1])
    shape = (width, height) if orientation[0] else (height, width)
    if format in INTERLEAVED:
        info = TensorInfo(data_type=stored_type(format), shape=(*shape, INTERLEAVED[format]), format=format)
    else:
        info = TensorInfo(data_type=stored_type(format), shape=shape)
    if kind == "JPEG" and least_size and format is Format.RGB888:
        info = _reduced(source, image, info, least_size(info))
    memory = source.copies * len(body) + source.bytes_per_pixel * width * height
    memory += _BYTES_PER_ROW * height + _BYTES_PER_COLUMN * width + info.nbytes * (2 if source.lacks_end else 1)
    if not source.copies:  # Others would hold their copies while they wait for memory, so they are opened again.
        source.opened = image
    return Input(info, lambda _: _load(source, kind, info, orientation), memory)


def _reduced(source: _Source, image: ImageFile.ImageFile, full: TensorInfo, least: Sequence[int]) -> FrameInfo:
    """libjpeg can leave out the higher frequencies, and so give each block as 4 × 4, 2 × 2 or 1 pixel.

    Pillow holds a colour in four bytes, so in that format it can decode into our own memory.
    """
    height, width = full.image_size
    source.reduction = next((n for n in (8, 4, 2) if height >= n * least[0] and width >= n * least[1]), 1)
    source.reduce(image)
    format = Format.RGBA8888 if image.mode == "RGB" and _orientation(image) in (None, 1) else Format.RGB888
    shape = (-(-height // source.reduction), -(-width // source.reduction), INTERLEAVED[format])
    return FrameInfo(
        data_type=full.data_type, shape=shape, format=format, reduction=source.reduction, full_size=(height, width)
    )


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
    except OpserveError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise TooLargeError(f"the {kind} has more pixels than can be decoded") from None
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error) as error:
        # `curl -d` strips line ends and zero bytes from a file, and is the usual cause.
        raise UnreadableBodyError(
            f"the {kind} is damaged or cut short: {error}. With curl, use --data-binary"
        ) from None


def _source(body: memoryview, kind: str) -> _Source:
    if kind == "JPEG":
        jpeg = walk_jpeg(body)
        # Between scans, libjpeg holds two bytes for each of up to four channels.
        coefficients = 2 * jpeg.channels if jpeg.has_several_scans else 0
        return _Source(JpegImagePlugin.JpegImageFile, jpeg.pieces, 4 + coefficients, lacks_end=not jpeg.has_end)
    if kind == "PNG":
        return _Source(PngImagePlugin.PngImageFile, walk_png(body), copies=1)
    if kind == "BMP":
        return _Source(BmpImagePlugin.BmpImageFile, [body], copies=1)
    if len(body) > _LARGEST_WEBP:
        raise TooLargeError(f"a WebP may have {_LARGEST_WEBP:,} bytes, and this has {len(body):,}")
    # libwebp holds two canvases and a lossless picture's own pixels, and Pillow two copies.
    return _Source(WebPImagePlugin.WebPImageFile, [body], bytes_per_pixel=20, copies=2)


def _natural_format(image: Image.Image) -> Format:
    if image.mode == "I;16":
        return Format.U16
    if "A" in image.mode or "transparency" in image.info:
        return Format.RGBA8888
    return Format.U8 if image.mode in ("1", "L") else Format.RGB888


def _orientation(image: Image.Image) -> Any:
    try:
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):
        return None  # Viewers show a picture whose EXIF data is damaged as it is stored.


def _load(source: _Source, kind: str, info: TensorInfo, orientation: tuple[bool, int, int]) -> Tensor:
    with _blaming_the_file(kind):
        if not source.lacks_end:
            image, source.opened = source.opened or source.open(), None
            return Tensor.wrap(info, _decode(image, info, orientation))
        # Some cameras leave out the end marker. libjpeg would paint a missing part grey, and not say so.
        pixels = _decode(source.open(END), info, orientation)
        if not _same_rows(pixels, _decode(source.open(FILLED_END), info, orientation)):
            raise ValueError("it ends before its last pixels")
        return Tensor.wrap(info, pixels)


def _same_rows(a: Array, b: Array) -> bool:
    """Row by row, since comparing all at once would take as much memory again."""
    return all(map(np.array_equal, a, b))


def _decode(image: Image.Image, info: TensorInfo, orientation: tuple[bool, int, int]) -> Array:
    """Goes in strips, so that conversion and rotation make no further copies of the whole picture."""
    upright = allocate(info.shape, info.data_type.dtype)
    if isinstance(info, FrameInfo) and info.format is Format.RGBA8888:
        with closing(image):
            image.im = Image.frombuffer("RGBX", image.size, upright, "raw", "RGBX", 0, 1).im
            image.load()
        return upright
    swapped, y_step, x_step = orientation
    stored = (upright.swapaxes(0, 1) if swapped else upright)[::y_step, ::x_step]
    rows = max(1, _STRIP_PIXELS // image.width)
    with closing(image):
        for top in range(0, image.height, rows):
            strip = image.crop((0, top, image.width, min(top + rows, image.height)))
            stored[top : top + rows] = _pixels(strip, info.format or Format(info.data_type))
    return upright


def _pixels(strip: Image.Image, format: Format) -> Array:
    if format is Format.U16:
        return np.asarray(strip)
    if strip.mode == "I;16":  # Pillow would clip these at 255, not scale them.
        strip = Image.fromarray(np.rint(np.asarray(strip) / 257).astype(np.uint8))
    if "transparency" in strip.info and format is not Format.RGBA8888:
        del strip.info["transparency"]
    return np.asarray(strip if strip.mode == _MODES[format] else strip.convert(_MODES[format]))
