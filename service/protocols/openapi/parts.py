"""What the entries of all routes are made of."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from service.wire.replies import JSON, FileType

Entry = dict[str, Any]

BYTES = {"schema": {"type": "string", "format": "binary"}}
PICTURES = dict.fromkeys(("image/jpeg", FileType.PNG, "image/webp", "image/bmp"), BYTES)
EXAMPLE_MODEL = "faces"
NAME = {
    "name": "name",
    "in": "path",
    "required": True,
    "description": "As `GET /v1/models` lists it. The examples are for the README's face detector.",
    "schema": {"type": "string"},
    "example": EXAMPLE_MODEL,
}

_REF = "#/components/schemas/{model}"


class Paths:
    """Gathers routes, and the models that they name."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self._models: dict[type[BaseModel], None] = {}

    def json(self, model: type[BaseModel], example: Any = None) -> Entry:
        """The content of a JSON body."""
        self._models[model] = None
        content: Entry = {"schema": {"$ref": _REF.format(model=model.__name__)}}
        return {JSON: content if example is None else content | {"example": example}}

    def add(
        self,
        route: str,
        name: str,
        tag: str,
        summary: str,
        gives: Entry | None,
        takes: Entry | None = None,
        **more: Any,
    ) -> None:
        """`route` is a method and a path. `gives` and `takes` are the contents of the two bodies."""
        method, path = route.split()
        responses = (
            {"200": {"description": "Success.", "content": gives}} if gives else {"204": {"description": "Done."}}
        )
        entry = {"operationId": name, "tags": [tag], "summary": summary, "responses": responses, **more}
        if takes:
            entry["requestBody"] = {"required": True, "content": takes}
        self.entries.setdefault(path, {})[method.lower()] = entry

    def schemas(self) -> Entry:
        _, schemas = models_json_schema([(model, "validation") for model in self._models], ref_template=_REF)
        return dict(schemas["$defs"])


def in_path(name: str) -> Entry:
    return {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}


def in_query(name: str, description: str = "", choices: Collection[str] = (), kind: str = "string") -> Entry:
    schema = {"type": kind, "enum": list(choices)} if choices else {"type": kind}
    return {"name": name, "in": "query", "description": description, "schema": schema}


def fields_in_query(model: type[BaseModel], when: str = "") -> list[Entry]:
    """A parameter for each field, with dots for nested ones. `when` starts each description.

    None is marked as required or has a default, since a client would then send it beside a JSON body too.
    """
    schema = model.model_json_schema()
    return list(_flattened(schema, schema.get("$defs", {}), "", when, is_required=True))


def _flattened(schema: Entry, definitions: Entry, prefix: str, when: str, is_required: bool) -> Iterator[Entry]:
    for name, stated in schema["properties"].items():
        field, must = _resolved(stated, definitions), is_required and name in schema.get("required", ())
        if "properties" in field:
            yield from _flattened(field, definitions, f"{prefix}{name}.", when, must)
            continue
        notes = [when, "It is required." if must else "", field.get("description", "")]
        if (default := field.get("default")) not in (None, "", []):
            notes.append(f"By default `{default if isinstance(default, str) else json.dumps(default)}`.")
        if (kind := field.get("type")) not in ("integer", "number", "boolean", "string"):
            kind = "string"
            notes.append("Write a list as JSON.")
        choices = field.get("enum", ()) if kind == "string" else ()
        yield in_query(prefix + name, " ".join(filter(None, notes)), choices, kind)


def _resolved(field: Entry, definitions: Entry) -> Entry:
    """Without its reference and its null."""
    choices = [choice for choice in field.get("anyOf", ()) if choice.get("type") != "null"]
    if len(choices) == 1:
        return _resolved(choices[0], definitions) | field
    if "$ref" in field:
        return dict(definitions[field["$ref"].rpartition("/")[2]]) | field
    return field
