"""Multipart forms."""

import io
import itertools
import math
from typing import Any, cast

from python_multipart import FormParser
from python_multipart.multipart import parse_options_header

from service.errors import UnreadableBodyError

_MOST_FIELDS = 64


def read_form(body: memoryview, content_type: str) -> dict[str, bytes | memoryview]:
    fields: dict[str, bytes | memoryview] = {}

    def take(name: bytes | None, value: bytes | memoryview | None) -> None:
        fields[(name or b"").decode(errors="replace")] = value or b""
        if next(count) > _MOST_FIELDS:
            raise ValueError(f"expected at most {_MOST_FIELDS} fields")

    count = itertools.count(1)
    in_memory: Any = {"MAX_MEMORY_FILE_SIZE": math.inf}
    try:
        parser = FormParser(
            "multipart/form-data",
            lambda field: take(field.field_name, field.value),
            lambda file: take(file.field_name, cast(io.BytesIO, file.file_object).getvalue()),
            boundary=parse_options_header(content_type)[1].get(b"boundary"),
            config=in_memory,
        )
        parser.write(bytes(body))
        parser.finalize()
    except ValueError as error:
        raise UnreadableBodyError(f"the form is malformed: {error}") from None
    return fields
