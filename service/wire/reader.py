"""Reads the request in a body of any kind."""

from collections.abc import Callable
from typing import Any

from engine.operator import Operator
from engine.plan import as_tensor
from schemas import InvalidRequestError, OpserveError, Tensor
from schemas.errors import quote, shorten
from schemas.options import BackendName, Encoding
from schemas.records import Record
from service.settings import Settings
from service.wire import envelope, query
from service.wire.body import Body
from service.wire.inline import InlineReader
from service.wire.npy import read_npy
from service.wire.request import Input, Request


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
            _require_json(body, parameters)
            request, stated = envelope.read_request(body, operator)
            tensors = {f"inputs.{name}": x for name, x in stated.items() if not isinstance(x, bytes)}
            read = self.inline.inputs(tensors, body)
            for given in read.values():
                given.keep |= request.keep
            inputs = {
                name: self._records(name, operator.records[name], x) if isinstance(x, bytes) else read[f"inputs.{name}"]
                for name, x in stated.items()
            }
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
            _require_json(body, parameters)
            given = self.inline.inputs({"": envelope.decode_outline(body, envelope.TensorJson)}, body)[""]
        self._check_rank(given, "shape")
        return given

    def _descriptor(self, operator: Operator[Any], text: bytes) -> Any:
        try:
            return self.inline.schema(operator.descriptor, b"{}" if text in (b"", b"null") else text)
        except OpserveError as error:
            raise error.within("descriptor") from None

    def _records(self, name: str, record: type[Record], text: bytes) -> Input:
        self._settings.enforce("max_metadata_bytes", len(text), "the records have {} bytes", f"inputs.{name}")
        matrix = as_tensor(name, envelope.decode(text, object), record)
        return Input(matrix.info, lambda _: matrix)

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


def _require_json(body: Body, parameters: dict[str, Any]) -> None:
    body.require_json()
    for name in parameters:
        raise InvalidRequestError("with a JSON body, only backend and encoding may be query parameters", shorten(name))
