"""The JSON and text files of a model folder."""

import codecs
import json
import re
from typing import Any

from schemas import InvalidRequestError, OpserveError, UnsupportedError
from schemas.errors import quote, shorten
from schemas.graph import GRAPH_VERSION

MOST_CLASSES = 100_000
_NUMBERED = re.compile(r"([0-9]{1,5})(?:\s*[:,]\s*|\s+)(.+)")


def read_document(contents: bytes) -> dict[str, Any]:
    """A graph file or a task file, of a version that this release reads."""
    stated = read_json(contents)
    version = stated.get("version") if isinstance(stated, dict) else None
    if type(version) is int and version > GRAPH_VERSION:
        raise UnsupportedError(f"this opserve reads such files up to version {GRAPH_VERSION}, got {version}", "version")
    if type(version) is not int or version < 1:
        raise InvalidRequestError(
            f'a graph or task file needs "version": {GRAPH_VERSION}, got {quote(version)}', "version"
        )
    return dict(stated)


def read_json(contents: bytes) -> Any:
    try:
        return json.loads(contents, object_pairs_hook=_without_repeats)
    except OpserveError:
        raise
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"the JSON is malformed: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise InvalidRequestError("expected this field once", shorten(name))
        fields[name] = value
    return fields


def read_labels(contents: bytes, name: str) -> tuple[str, ...]:
    """A label on each line. If each has a number before it, and those count up, the numbers are the classes."""
    try:
        text = contents.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text or contents.startswith(codecs.BOM_UTF16):
        raise InvalidRequestError(f"{quote(name)} is not UTF-8 text; save it in that encoding", "labels")
    lines = [line.strip() for line in re.split(r"\r\n|\r|\n", text.rstrip())]
    if lines == [""] or len(lines) > MOST_CLASSES:
        raise InvalidRequestError(f"expected 1 to {MOST_CLASSES:,} lines in {quote(name)}", "labels")
    matches = [_NUMBERED.fullmatch(line) for line in lines if line]
    numbered = {int(match[1]): match[2] for match in matches if match}
    if len(numbered) == len(matches) and list(numbered) == sorted(numbered) and min(numbered) <= 1:
        return labels_by_number(numbered)
    return tuple(label or str(number) for number, label in enumerate(lines))


def labels_by_number(names: dict[Any, Any]) -> tuple[str, ...]:
    """A class with no name goes by its number."""
    if not all(re.fullmatch(r"[0-9]{1,5}", str(number)) for number in names):
        raise InvalidRequestError(f"expected classes from 0 to {MOST_CLASSES - 1:,}", "labels")
    by_number = {int(number): str(name) for number, name in names.items()}
    return tuple(by_number.get(number, str(number)) for number in range(max(by_number, default=-1) + 1))
