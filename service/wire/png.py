"""Walks a PNG's chunks before it is decoded, so that the decoder meets none but those that make the picture."""

import struct

_BEFORE_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"eXIf")
_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
# The texts that can say which way is up.
_USED_KEYWORDS = (b"exif", b"Raw profile type exif", b"XML:com.adobe.xmp")
_LONGEST_METADATA = 1 << 20
_MOST_CHUNKS = 1 << 17
_LAST_CHUNK = memoryview(b"\0\0\0\0IEND\xaeB`\x82")


def walk_png(file: memoryview) -> list[memoryview]:
    """The chunks that the decoder needs. Raises ValueError for a file that would only waste its time.

    EXIF data that follows the pixels, where ImageMagick writes it, is moved before them. Pillow would otherwise decode
    all pixels to reach it.
    """
    header: dict[bytes, memoryview] = {}
    at, pixels_start, pixels_end = 8, 0, 0
    for _ in range(_MOST_CHUNKS):
        length, name = struct.unpack_from(">I4s", file, at) if at + 8 <= len(file) else (0, b"IEND")
        if name == b"IEND":
            if not pixels_start:
                raise ValueError("it has no pixels")
            return [file[:8], *header.values(), file[pixels_start:pixels_end], _LAST_CHUNK]
        chunk = file[at : at + length + 12]
        if name == b"IDAT":
            pixels_start, pixels_end = pixels_start or at, at + len(chunk)
        elif length <= _LONGEST_METADATA and len(chunk) == length + 12:
            keyword = bytes(chunk[8:40]).partition(b"\0")[0]
            if name in _BEFORE_PIXELS:
                header.setdefault(name, chunk)
            elif name in _TEXTS and keyword in _USED_KEYWORDS and not pixels_start:
                header.setdefault(keyword, chunk)
        at += length + 12
    raise ValueError(f"it has more than {_MOST_CHUNKS:,} chunks")
