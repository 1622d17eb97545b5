"""The JSON around a request's values. Values stay as unparsed text, and unknown fields are refused on sight."""

import codecs
import re
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from engine.operator import Operator
from schemas import InvalidRequestError, OpserveError
from schemas.errors import one_of, shorten
from schemas.tensor_info import MAX_RANK
from service.errors import UnreadableBodyError
from service.wire import _json_numbers

T = TypeVar("T")

Arrays = dict[bytes, tuple[memoryview, list[int]]]
"""The text and shape of each array that was cut out, by the JSON that stands in for it."""

ABSENT = Raw()
_DATA_KEY = re.compile(rb'"data"\s{0,8}:\s{0,64}(?=\[)')
_MOST_CUTS = 256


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
    keep: bool = False


class RequestJson(Closed):
    inputs: Any
    descriptor: Raw = ABSENT
    backend: str | None = None
    encoding: str | None = None
    keep: bool = False


def read_request(text: memoryview, operator: Operator[Any]) -> tuple[RequestJson, dict[str, TensorJson], Arrays]:
    """The request, and the inputs that came, in the operator's order."""
    try:
        request, arrays = decode_around_arrays(text, _request_type(operator))
    except InvalidRequestError as error:
        if error.detail == _UNKNOWN and re.fullmatch(r"inputs\.[^.]*", error.field or ""):
            takes = one_of(operator.inputs + operator.optional_inputs)
            raise InvalidRequestError(f"unknown input; {operator.name} takes {takes}", error.field) from None
        raise
    tensors = {name: given for name, given in msgspec.structs.asdict(request.inputs).items() if given is not None}
    return request, tensors, arrays


def decode_around_arrays(text: memoryview, form: type[T]) -> tuple[T, Arrays]:
    """Cuts each `data` array out first, since merely skipping its numbers takes a JSON parser longer than we need."""
    pieces: list[memoryview | bytes] = []
    arrays: Arrays = {}
    at = 0
    while len(arrays) < _MOST_CUTS and (key := _DATA_KEY.search(text, at)):
        shape, length = _json_numbers.measure(text[key.end() :], MAX_RANK) or ([], 0)
        if not length:
            break
        stand_in = b'{"cut":%d}' % len(arrays)
        pieces += text[at : key.end()], stand_in
        at = key.end() + length
        arrays[stand_in] = text[key.end() : at], shape
    with suppress(UnreadableBodyError):  # Its position must count from the whole text.
        if arrays:
            return decode(b"".join([*pieces, text[at:]]), form), arrays
    return decode(text, form), {}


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
        raise UnreadableBodyError("expected JSON in UTF-8, got another encoding") from None
    except RecursionError:
        raise InvalidRequestError("the JSON is nested far deeper than any tensor") from None


@cache
def _request_type(operator: Operator[Any]) -> type[RequestJson]:
    # With the inputs as fields, a body cannot make us build a million entries before it is refused.
    fields = [(name, TensorJson | None, None) for name in operator.inputs + operator.optional_inputs]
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
    if (at := re.search(r"byte (\d+)", message)) and re.match(b"-?(NaN|Inf)", text[int(at[1]) :]):
        return f'{message}; JSON has no bare NaN or Infinity, so send "NaN", "Infinity" and "-Infinity" in quotes'
    return message if message.startswith("JSON") else f"JSON is malformed: {message.lower()}"
