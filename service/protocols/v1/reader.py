"""Reads the request in a body of any kind."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from engine import Model
from engine.program.operator import Operator
from engine.runtime.plan import as_tensor
from schemas import Graph, InputSpec, InvalidRequestError, KeyPoint, OpserveError
from schemas.errors import quote, shorten
from schemas.options import Encoding
from schemas.records import Record, record_type
from service.core.errors import UnsupportedMediaError
from service.core.invocation import Input, Placement
from service.core.settings import Settings
from service.wire import envelope, query
from service.wire.body import Body
from service.wire.files import decoding_for, read_file
from service.wire.inline import InlineReader

_OPTIONS = ("backend", "precision", "encoding")
"""These may be fields of the body, or query parameters."""


@dataclass(slots=True)
class Request:
    """What every kind of request has."""

    inputs: dict[str, Input]
    placement: Placement
    encoding: Encoding
    """The form of the reply."""

    @classmethod
    def of(cls, inputs: dict[str, Input], backend: Any, precision: Any, encoding: Any) -> "Request":
        """By default, the reply takes the form of the first input."""
        if encoding is None:
            encoding = next((given.encoding for given in inputs.values() if given.encoding), Encoding.JSON)
        return cls(inputs, Placement.parse(backend, precision), Encoding.parse(encoding, "encoding"))


class RequestReader:
    def __init__(self, settings: Settings, inline: InlineReader) -> None:
        self._settings = settings
        self.inline = inline

    def request(self, body: Body, operator: Operator[Any]) -> tuple[Request, Any]:
        """An operator's request, and its descriptor."""
        parameters = query.nested(body.parameters)
        if body.file_kind:
            return self._of_file(body, operator.inputs[0], parameters), operator.read_descriptor(parameters)
        stated, tensors = envelope.read_request(self._json_body(body, parameters), operator)
        given = {f"inputs.{name}": (name, x) for name, x in tensors.items()}
        return self._of_json(body, stated, given, parameters, operator.records), self._descriptor(
            operator, bytes(stated.descriptor)
        )

    def model_request(self, body: Body, model: Model) -> tuple[Request, Sequence[str] | None]:
        """A model's request, and the tensors that it asks for."""
        name, spec = next(iter(model.inputs.items()), ("input", InputSpec()))
        parameters = query.nested([(path, text) for path, text in body.parameters if path != "outputs"], name)
        listed = [text for path, text in body.parameters if path == "outputs"]
        outputs: Any = [output for text in listed for output in query.listed_names(text, model.has_tensor)]
        if body.file_kind:
            if body.is_picture:
                parameters.setdefault("decode", decoding_for(spec))
            request = self._of_file(body, name, parameters)
            for unknown in parameters:
                raise InvalidRequestError("unknown parameter", shorten(unknown))
        else:
            stated = envelope.decode_skeleton(self._json_body(body, parameters), envelope.ModelJson)
            request = self._of_json(body, stated, envelope.read_tensors(stated.inputs, "inputs"), parameters)
            outputs = self._metadata(stated.outputs) or outputs
        names = query.listed_names(outputs, model.has_tensor) if isinstance(outputs, str) else outputs
        # Exporters name many tensors by number, and people write those with no quotes.
        if not isinstance(names, list) or not all(type(name) in (str, int) for name in names):
            raise InvalidRequestError(f"expected a list of names, got {quote(outputs)}", "outputs")
        return request, [str(name) for name in names] or None

    def graph_request(self, body: Body) -> tuple[Request, Graph]:
        parameters = query.nested(body.parameters)
        if body.file_kind:
            raise UnsupportedMediaError(
                "a graph comes as JSON; to post a file to one, put the graph in the model folder"
            )
        stated = envelope.decode_skeleton(self._json_body(body, parameters), envelope.GraphJson)
        inputs, constants = (envelope.read_tensors(getattr(stated, group), group) for group in ("inputs", "constants"))
        for field, (name, _) in constants.items():
            if f"inputs.{name}" in inputs:
                raise InvalidRequestError("this name is taken", field)
        request = self._of_json(body, stated, inputs | constants, parameters)
        for name, _ in constants.values():
            request.inputs[name].is_constant = True
        return request, self.inline.schema(
            Graph, msgspec.json.encode({"nodes": stated.nodes, "outputs": stated.outputs})
        )

    def _of_file(self, body: Body, name: str, parameters: dict[str, Any]) -> Request:
        """Takes what it uses out of `parameters`."""
        try:
            given = read_file(body, self._settings, parameters.pop("decode", None), parameters.pop(name, {}))
        except InvalidRequestError as error:
            raise error if error.field == "decode" else error.within(f"inputs.{name}") from None
        self._settings.check_rank(given.info.rank, f"inputs.{name}.shape")
        return Request.of({name: given}, *[parameters.pop(option, None) for option in _OPTIONS])

    def _json_body(self, body: Body, parameters: dict[str, Any]) -> Body:
        _require_json(body, parameters.keys() - set(_OPTIONS))
        return body

    def _of_json(
        self,
        body: Body,
        stated: envelope.Options,
        given: Mapping[str, tuple[str, envelope.TensorJson | bytes]],
        parameters: dict[str, Any],
        records: Mapping[str, type[Record]] | None = None,
    ) -> Request:
        """`given` has the name and the text of the tensor in each field."""
        read = self.inline.inputs({field: x for field, (_, x) in given.items() if not isinstance(x, bytes)}, body)
        inputs = {}
        for field, (name, x) in given.items():
            inputs[name] = self._records(name, (records or {}).get(name), x) if isinstance(x, bytes) else read[field]
            inputs[name].keep |= bool(stated.keep) and field in read
            self._settings.check_rank(inputs[name].info.rank, f"{field}.shape")
        options = [parameters.get(name) if (x := getattr(stated, name)) is None else x for name in _OPTIONS]
        return Request.of(inputs, *options)

    def _metadata(self, text: msgspec.Raw) -> Any:
        self._settings.enforce("max_metadata_bytes", len(text), "the metadata has {} bytes")
        return envelope.decode(text, object) if len(text) else None

    def tensor(self, body: Body) -> Input:
        """A body that is one tensor. The parameters of a file are its metadata."""
        parameters = query.nested(body.parameters)
        if body.file_kind:
            given = read_file(body, self._settings, parameters.pop("decode", None), parameters)
        else:
            _require_json(body, parameters)
            given = self.inline.inputs({"": envelope.decode_skeleton(body, envelope.TensorJson)}, body)[""]
        self._settings.check_rank(given.info.rank, "shape")
        return given

    def _descriptor(self, operator: Operator[Any], text: bytes) -> Any:
        try:
            return self.inline.schema(operator.descriptor, b"{}" if text in (b"", b"null") else text)
        except OpserveError as error:
            raise error.within("descriptor") from None

    def _records(self, name: str, record: type[Record] | None, text: bytes) -> Input:
        self._settings.enforce("max_metadata_bytes", len(text), "the records have {} bytes", f"inputs.{name}")
        listed = envelope.decode(text, object)
        matrix = as_tensor(name, listed, record or record_type(listed) or KeyPoint)
        return Input(matrix.info, lambda _: matrix)


def _require_json(body: Body, parameters: Iterable[str]) -> None:
    body.require_json()
    for name in sorted(parameters):
        raise InvalidRequestError(
            "with a JSON body, only backend, precision and encoding may be query parameters", shorten(name)
        )
