"""The JSON around a request's values. Values stay as unparsed text, and unknown fields are refused on sight."""

import codecs
import re
from functools import cache
from itertools import islice
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from engine.program.operator import Operator
from schemas import InvalidRequestError, OpserveError
from schemas.errors import shorten
from service.core.errors import UnreadableBodyError
from service.wire.body import Body

T = TypeVar("T")

_NOT_UTF8 = "expected JSON in UTF-8, got another encoding"

ABSENT, NULL = Raw(), Raw(b"null")
_MOST_FIELDS = 1 << 16


class Closed(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    pass


class TensorJson(Closed):
    data_type: Raw = ABSENT
    shape: Raw = ABSENT
    layout: Raw = ABSENT
    quantization: Raw = ABSENT
    fixed_point_position: Raw = ABSENT
    format: Raw = ABSENT
    row_stride: Raw = ABSENT
    valid_region: Raw = ABSENT

    data: Raw = ABSENT
    base64: Raw = ABSENT
    binary_data_size: int | None = None
    binary_data_offset: int | None = None
    ref: str | None = None
    keep: bool | None = None


class Options(Closed, kw_only=True):
    backend: str | None = None
    precision: str | None = None
    encoding: str | None = None
    keep: bool | None = None


class RequestJson(Options):
    inputs: Any
    descriptor: Raw = ABSENT


class ModelJson(Options):
    inputs: Raw
    outputs: Raw = ABSENT


class GraphJson(Options):
    inputs: Raw
    nodes: Raw
    outputs: Raw
    constants: Raw = ABSENT


def read_tensors(text: Raw, group: str) -> dict[str, tuple[str, TensorJson | bytes]]:
    """Tensors of any names: the name and the tensor, by its field. A list of records stays text."""
    tensors: dict[str, tuple[str, TensorJson | bytes]] = {}
    field = group
    try:
        for name, given in decode(b"{}" if text in (ABSENT, NULL) else bounded(text), dict[str, Raw]).items():
            field, is_list = f"{group}.{name}", bytes(memoryview(given)[:1]) == b"["
            tensors[field] = name, bytes(given) if is_list else decode(given, TensorJson)
    except InvalidRequestError as error:
        raise error.within(shorten(field)) from None
    return tensors


def bounded(text: Raw | memoryview | bytes) -> Raw | memoryview | bytes:
    """So that a body cannot make us build a million entries before it is refused."""
    if next(islice(re.finditer(b":", text), _MOST_FIELDS, None), None):
        raise InvalidRequestError(f"expected at most {_MOST_FIELDS:,} fields")
    return text


def read_request(body: Body, operator: Operator[Any]) -> tuple[RequestJson, dict[str, TensorJson | bytes]]:
    """The request, and the inputs that came, in the operator's order. A list of records stays text."""
    try:
        request = decode_skeleton(body, _request_type(operator))
    except InvalidRequestError as error:
        if error.detail == _UNKNOWN and re.fullmatch(r"inputs\.[^.]*", error.field or ""):
            raise InvalidRequestError(f"unknown input; {operator.name} takes {operator.takes}", error.field) from None
        raise
    tensors = {name: given for name, given in msgspec.structs.asdict(request.inputs).items() if given is not None}
    for name in operator.records.keys() & tensors.keys():
        text = bytes(tensors[name])
        try:
            tensors[name] = text if text.startswith(b"[") else decode(text, TensorJson)
        except InvalidRequestError as error:
            raise error.within(f"inputs.{name}") from None
    return request, tensors


def decode_skeleton(body: Body, form: type[T]) -> T:
    try:
        return decode(body.skeleton(), form)
    except UnreadableBodyError:
        return decode(body.json, form)  # For a position that counts from the whole text.


def decode(text: memoryview | bytes | Raw, form: type[T]) -> T:
    text = memoryview(text)
    if bytes(text[:3]) == codecs.BOM_UTF8:
        text = text[3:]
    try:
        return msgspec.json.decode(text, type=form)
    except msgspec.ValidationError as error:
        raise _misplaced(str(error)) from None
    except msgspec.DecodeError as error:
        raise UnreadableBodyError(_why_malformed(text, str(error))) from None
    except UnicodeError:
        raise UnreadableBodyError(_NOT_UTF8) from None
    except RecursionError:
        raise InvalidRequestError("the JSON is nested far deeper than any tensor") from None


@cache
def _request_type(operator: Operator[Any]) -> type[RequestJson]:
    # With the inputs as fields, a body cannot make us build a million entries before it is refused.
    names = operator.inputs + operator.optional_inputs
    fields = [(name, Raw if name in operator.records else TensorJson | None, None) for name in names]
    inputs = msgspec.defstruct("Inputs", fields, bases=(Closed,))
    return msgspec.defstruct("Request", [("inputs", inputs)], bases=(RequestJson,))  # type: ignore[return-value]


_UNKNOWN = "unknown field"
_ABOUT_A_FIELD = re.compile(r"Object (contains unknown|missing required) field `(.*)`", re.DOTALL)


def _misplaced(message: str) -> OpserveError:
    """msgspec's complaint, worded like our own."""
    complaint, _, place = message.partition(" - at `$.")
    path = shorten(place.removesuffix("`"))
    if about := _ABOUT_A_FIELD.fullmatch(complaint):
        detail = _UNKNOWN if about[1] == "contains unknown" else "a required value is missing"
        return InvalidRequestError(detail, shorten(about[2])).within(path)
    return InvalidRequestError(complaint.replace("Expected", "expected").replace(" | null", ""), path or None)


def _why_malformed(text: memoryview, message: str) -> str:
    if not text:
        return "expected JSON or a file, got an empty body"
    if bytes(text[:2]) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return "expected JSON in UTF-8, got UTF-16"
    if "utf-8" in message.lower():
        return _NOT_UTF8
    if (at := re.search(r"byte (\d+)", message)) and re.match(b"-?(NaN|Inf)", text[int(at[1]) :]):
        return f'{message}; JSON has no bare NaN or Infinity, so data takes "NaN", "Infinity" and "-Infinity" in quotes'
    return message if message.startswith("JSON") else f"JSON is malformed: {message.lower()}"
