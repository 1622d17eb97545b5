"""Query parameters, which stand in for the JSON when the body is a file."""

from collections.abc import Iterable
from typing import Any

import msgspec

from schemas import InvalidRequestError
from schemas.errors import shorten

_MOST_DOTS = 8


def nested(parameters: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """`a.b=2&c=[1,2]&d=NHWC` as {"a": {"b": 2}, "c": [1, 2], "d": "NHWC"}."""
    fields: dict[str, Any] = {}
    for path, text in parameters:
        *parents, name = path.split(".", _MOST_DOTS)
        holder = fields
        for parent in parents:
            holder = holder.setdefault(parent, {}) if isinstance(holder, dict) else holder
        if not isinstance(holder, dict) or name in holder:
            raise InvalidRequestError("expected this parameter once", shorten(path))
        holder[name] = _value(text)
    return fields


def _value(text: str) -> Any:
    try:
        return msgspec.json.decode(text.lower() if text in ("True", "False") else text)
    except (ValueError, RecursionError):
        return text
