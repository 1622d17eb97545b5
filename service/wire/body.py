"""A request's body: what kind it is, and where its metadata and its values lie."""

import re
from collections.abc import Hashable, Sequence

from schemas.errors import quote
from schemas.tensor_info import MAX_RANK
from service.core.errors import UnreadableBodyError, UnsupportedMediaError
from service.wire import _json_numbers

PICTURES = "a JPEG, PNG, WebP or BMP"

_SIGNATURES = re.compile(
    rb"(?P<PNG>\x89PNG)|(?P<JPEG>\xff\xd8\xff)|(?P<WebP>RIFF.{4}WEBP)|(?P<BMP>BM.{13}\0\0\0)|(?P<NPY>\x93NUMPY)",
    re.DOTALL,
)
_OTHER_PICTURES = re.compile(rb"GIF8|II\*\0|MM\0\*|....ftyp", re.DOTALL)
_FILE_TYPES = {
    "image/png": "PNG",
    "image/jpeg": "JPEG",
    "image/jpg": "JPEG",
    "image/webp": "WebP",
    "image/bmp": "BMP",
    "application/x-npy": "NPY",
}
# What clients send by default, whatever the body is.
_GENERIC_TYPES = ("", "application/json", "application/octet-stream", "application/x-www-form-urlencoded")
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_TAKES = f"expected JSON, a .npy file, or {PICTURES}"

_DATA_KEY = re.compile(rb'"data"\s{0,8}:\s{0,64}(?=\[)')
_MOST_CUTS = 256
_LONGEST_SIGNATURE = 4096


class Body:
    """With binary framing, `json_length` is where the tensors' bytes begin."""

    def __init__(
        self,
        data: memoryview,
        media_type: str = "",
        json_length: int | None = None,
        parameters: Sequence[tuple[str, str]] = (),
    ) -> None:
        self.data = data
        self.media_type = media_type
        self.parameters = parameters
        signature = _SIGNATURES.match(data)
        self.file_kind = signature and signature.lastgroup
        """PNG, JPEG, WebP, BMP or NPY. The bytes decide, since files are often misnamed."""
        if json_length is not None and json_length > len(data):
            raise UnreadableBodyError(
                f"Inference-Header-Content-Length is {json_length}, but the body has {len(data)} bytes"
            )
        self.json = data[:json_length]
        self.binary = None if json_length is None else data[json_length:]
        self.arrays: dict[bytes, tuple[memoryview, tuple[int, ...]]] = {}
        """The text and shape of each array that `skeleton` cut out, by the JSON that stands in for it."""
        self._skeleton: bytes | memoryview | None = None

    @property
    def is_picture(self) -> bool:
        return self.file_kind not in (None, "NPY")

    def skeleton(self) -> bytes | memoryview:
        """The JSON without its `data` arrays: merely skipping their numbers takes a parser longer than we need."""
        if self._skeleton is None:
            text, at = self.json, 0
            pieces: list[memoryview | bytes] = []
            while len(self.arrays) < _MOST_CUTS and (key := _DATA_KEY.search(text, at)):
                shape, length = _json_numbers.measure(text[key.end() :], MAX_RANK) or ([], 0)
                if not length:
                    break
                stand_in = b'{"cut":%d}' % len(self.arrays)
                pieces += text[at : key.end()], stand_in
                at = key.end() + length
                self.arrays[stand_in] = text[key.end() : at], tuple(shape)
            short = len(text) <= _LONGEST_SIGNATURE
            self._skeleton = b"".join([*pieces, text[at:]]) if pieces or short else text
        return self._skeleton

    def signature(self) -> Hashable | None:
        """Equal for bodies that differ only in their arrays' numbers and their binary values."""
        if self.file_kind or len(skeleton := self.skeleton()) > _LONGEST_SIGNATURE or len(self.parameters) > 2:
            return None
        shapes = [shape for _, shape in self.arrays.values()]
        return (
            skeleton,
            None if self.binary is None else len(self.binary),
            self.media_type[:99],
            *shapes,
            *self.parameters,
        )

    def require_json(self) -> None:
        if kind := _FILE_TYPES.get(self.media_type):
            raise UnreadableBodyError(f"expected a {kind} file, as Content-Type says, but the body is not one")
        if self.media_type not in _GENERIC_TYPES and not self.media_type.endswith("+json"):
            if self.media_type != "text/plain" or not _JSON_START.match(self.data):  # As a browser's fetch() sends it.
                raise UnsupportedMediaError(f"{_TAKES}, got {quote(self.media_type)}")
        elif _OTHER_PICTURES.match(self.data):
            raise UnsupportedMediaError(f"{_TAKES}, got another kind of picture")
