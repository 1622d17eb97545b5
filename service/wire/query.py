"""Query parameters, which stand in for the JSON when the body is a file."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from schemas import InvalidRequestError
from schemas.errors import shorten

_MOST_DOTS = 8


def nested(parameters: Iterable[tuple[str, str]], whole: str = "") -> dict[str, Any]:
    """`a.b=2&c=[1,2]&d=NHWC` as {"a": {"b": 2}, "c": [1, 2], "d": "NHWC"}. Dots within `whole` part nothing."""
    fields: dict[str, Any] = {}
    for path, text in parameters:
        if whole and f"{path}.".startswith(f"{whole}."):
            *parents, name = [whole, *path[len(whole) :].split(".", _MOST_DOTS)[1:]]
        else:
            *parents, name = path.split(".", _MOST_DOTS)
        holder = fields
        for parent in parents:
            holder = holder.setdefault(parent, {}) if isinstance(holder, dict) else holder
        if not isinstance(holder, dict) or name in holder:
            raise InvalidRequestError("expected this parameter once", shorten(path))
        holder[name] = _value(text)
    return fields


def listed_names(text: str, is_name: Callable[[str], bool]) -> list[Any]:
    """One name, names between commas, or a JSON list. A name may look like a number, or hold a comma."""
    if is_name(text):
        return [text]
    if text.startswith(("[", '"')) and (value := _value(text)) != text:
        return value if isinstance(value, list) else [value]
    return text.split(",")


def _value(text: str) -> Any:
    try:
        return msgspec.json.decode(text.lower() if text in ("True", "False") else text)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return text
