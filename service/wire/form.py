"""Multipart forms (RFC 7578). A form is split where it lies, since its file may be as large as any body."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from schemas.errors import shorten
from service.core.errors import UnreadableBodyError
from service.wire.body import Body

FORM = "multipart/"

_KEY, _IMAGE = "api_key", "image"
_MOST_FIELDS = 64
_LONGEST_HEADERS = 4096
_LONGEST_TEXT = 16 << 10
_SEARCHED_AT_ONCE = 256 << 10
_BOUNDARY = re.compile(r';\s*boundary="?([^";]{1,200})', re.IGNORECASE)
_NAME = re.compile(rb'^content-disposition:.*?;\s*name=(?:"([^"]*)"|([^;\s]+))', re.IGNORECASE | re.MULTILINE)
_FILE_NAME = re.compile(rb";\s*filename\*?=", re.IGNORECASE)


class _Field(NamedTuple):
    name: str
    is_file: bool
    place: slice


def body_of_form(form: memoryview, content_type: str, query: Sequence[tuple[str, str]]) -> Body:
    """The form's file stands for the body, and its other fields for query parameters."""
    fields = [field for field in _fields(form, content_type) if field.name != _KEY]
    files = [field for field in fields if field.name == _IMAGE] or [field for field in fields if field.is_file]
    if len(files) != 1:
        raise UnreadableBodyError(
            f"expected one file in the form, as from curl -F image=@FILE, got {len(files)}", _IMAGE
        )
    parameters = list(query)
    for field in fields:
        if field is files[0]:
            continue
        if len(text := form[field.place]) > _LONGEST_TEXT:
            raise UnreadableBodyError(
                f"expected one file in the form, and at most {_LONGEST_TEXT:,} bytes in any other field",
                shorten(field.name),
            )
        parameters.append((field.name, str(text, "utf-8", "replace")))
    return Body(form[files[0].place], parameters=parameters)


def key_in_form(start: bytearray, content_type: str) -> bytes | None:
    """The key, if all of its field lies within this start of a form."""
    with memoryview(start) as form, suppress(UnreadableBodyError):
        for field in _fields(form, content_type):
            if field.name == _KEY:
                return bytes(form[field.place][:_LONGEST_TEXT])
    return None


def _fields(form: memoryview, content_type: str) -> Iterator[_Field]:
    if not (boundary := _BOUNDARY.search(content_type)):
        raise _malformed("its Content-Type names no boundary")
    delimiter = b"--" + boundary[1].strip().encode("latin-1")
    at = _find(form, delimiter, 0) + len(delimiter)
    for _ in range(_MOST_FIELDS + 1):
        if bytes(form[at : at + 2]) == b"--":
            return
        headers, blank_line, _ = bytes(form[at : at + _LONGEST_HEADERS]).partition(b"\r\n\r\n")
        if not blank_line or not (name := _NAME.search(headers)):
            raise _malformed("a field has no name")
        start = at + len(headers) + len(blank_line)
        # Some clients end an empty field's headers with the line break that begins the delimiter.
        end = _find(form, b"\r\n" + delimiter, start - 2)
        text = (name[1] or name[2] or b"").decode(errors="replace")
        yield _Field(text, bool(_FILE_NAME.search(headers)), slice(start, end))
        at = end + 2 + len(delimiter)
    raise _malformed(f"expected at most {_MOST_FIELDS} fields")


def _find(form: memoryview, delimiter: bytes, start: int) -> int:
    for at in range(start, len(form), _SEARCHED_AT_ONCE):
        if (found := bytes(form[at : at + _SEARCHED_AT_ONCE + len(delimiter)]).find(delimiter)) >= 0:
            return at + found
    raise _malformed("it ends before its last boundary")


def _malformed(cause: str) -> UnreadableBodyError:
    return UnreadableBodyError(f"the form is malformed: {cause}")
