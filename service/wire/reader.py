"""Tells what kind of body has come, and reads the request in it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from engine.operator import Operator
from schemas import InvalidRequestError, OpserveError, Tensor
from schemas.errors import quote, shorten
from schemas.options import BackendName, Encoding
from service.errors import UnreadableBodyError, UnsupportedMediaError
from service.settings import Settings
from service.wire import envelope, query
from service.wire.inline import InlineReader
from service.wire.npy import read_npy
from service.wire.request import Input, Request

_SIGNATURES = {b"\x89PNG": "PNG", b"\xff\xd8\xff": "JPEG", b"\x93NUMPY": "NPY"}
_FILE_TYPES = {"image/png": "PNG", "image/jpeg": "JPEG", "image/jpg": "JPEG", "application/x-npy": "NPY"}
# What clients send by default, whatever the body is.
_GENERIC_TYPES = ("", "application/json", "application/octet-stream", "application/x-www-form-urlencoded")
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_OTHER_PICTURES = re.compile(rb"GIF8|BM|II\*\0|MM\0\*|RIFF....WEBP|....ftyp", re.DOTALL)
_TAKES = "expected JSON, a PNG, a JPEG or a .npy file as the whole body"


@dataclass(slots=True)
class Body:
    data: memoryview
    media_type: str = ""
    json_length: int | None = None
    """With binary framing, where the tensors' bytes begin."""
    parameters: Sequence[tuple[str, str]] = ()

    @property
    def file_kind(self) -> str | None:
        """PNG, JPEG or NPY. The bytes decide, since files are often misnamed."""
        start = bytes(self.data[:6])
        return next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)


class RequestReader:
    def __init__(self, settings: Settings, find_kept: Callable[[str], Tensor]) -> None:
        self._settings = settings
        self.inline = InlineReader(settings, find_kept)

    def request(self, body: Body, operator: Operator[Any]) -> Request:
        parameters = query.nested(body.parameters)
        backend, encoding = parameters.pop("backend", None), parameters.pop("encoding", None)
        if kind := body.file_kind:
            name = operator.inputs[0]
            try:
                inputs = {name: self._file(body, kind, parameters.pop("decode", None), parameters.pop(name, {}))}
            except InvalidRequestError as error:
                raise error if error.field == "decode" else error.within(f"inputs.{name}") from None
            descriptor = operator.read_descriptor(parameters)
        else:
            text, binary = _split(body, parameters)
            request, tensors, arrays = envelope.read_request(text, operator)
            read = self.inline.inputs({f"inputs.{name}": tensor for name, tensor in tensors.items()}, arrays, binary)
            inputs = dict(zip(tensors, read.values(), strict=True))
            for given in inputs.values():
                given.keep |= request.keep
            descriptor = self._descriptor(operator, bytes(request.descriptor))
            backend = backend if request.backend is None else request.backend
            encoding = encoding if request.encoding is None else request.encoding
        for name, given in inputs.items():
            self._check_rank(given, f"inputs.{name}.shape")
        return Request(
            inputs,
            descriptor,
            None if backend is None else BackendName.parse(backend, "backend"),
            None if encoding is None else Encoding.parse(encoding, "encoding"),
        )

    def tensor(self, body: Body) -> Input:
        """A body that is one tensor. The parameters of a file are its metadata."""
        parameters = query.nested(body.parameters)
        if kind := body.file_kind:
            given = self._file(body, kind, parameters.pop("decode", None), parameters)
        else:
            text, binary = _split(body, parameters)
            tensor, arrays = envelope.decode_around_arrays(text, envelope.TensorJson)
            given = self.inline.inputs({"": tensor}, arrays, binary)[""]
        self._check_rank(given, "shape")
        return given

    def _descriptor(self, operator: Operator[Any], text: bytes) -> Any:
        try:
            return self.inline.schema(operator.descriptor, b"{}" if text in (b"", b"null") else text)
        except OpserveError as error:
            raise error.within("descriptor") from None

    def _file(self, body: Body, kind: str, decode: Any, metadata: Any) -> Input:
        if not isinstance(metadata, dict):
            raise InvalidRequestError(f"expected fields, such as input.layout=NHWC, got {quote(metadata)}")
        if kind != "NPY":
            from service.wire.pictures import read_picture

            given = read_picture(body.data, kind, None if decode is None else str(decode), self._settings)
        elif decode is None:
            given = read_npy(body.data)
        else:
            raise InvalidRequestError("decode is for pictures; use input.data_type to convert an array", "decode")
        return given.described_as(metadata) if metadata else given

    def _check_rank(self, given: Input, field: str) -> None:
        if given.info.rank > self._settings.max_rank:
            raise InvalidRequestError(f"expected rank {self._settings.max_rank} at most, got {given.info.rank}", field)


def _split(body: Body, parameters: dict[str, Any]) -> tuple[memoryview, memoryview | None]:
    """The JSON, and the bytes that follow it."""
    if kind := _FILE_TYPES.get(body.media_type):
        raise UnreadableBodyError(f"expected a {kind} file, as Content-Type says, but the body does not start like one")
    if body.media_type not in _GENERIC_TYPES and not body.media_type.endswith("+json"):
        if body.media_type != "text/plain" or not _JSON_START.match(body.data):  # As a browser's fetch() sends it.
            raise UnsupportedMediaError(f"{_TAKES}, got {quote(body.media_type)}")
    elif _OTHER_PICTURES.match(body.data):
        raise UnsupportedMediaError(f"{_TAKES}, got another kind of picture")
    for name in parameters:
        raise InvalidRequestError("with a JSON body, only backend and encoding may be query parameters", shorten(name))
    if body.json_length is None:
        return body.data, None
    if body.json_length > len(body.data):
        raise UnreadableBodyError(
            f"Inference-Header-Content-Length is {body.json_length}, but the body has {len(body.data)} bytes"
        )
    return body.data[: body.json_length], body.data[body.json_length :]
