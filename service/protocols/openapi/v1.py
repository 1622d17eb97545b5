"""The entries of operators, graphs, models and kept tensors."""

import inspect
from types import GenericAlias
from typing import Any

from pydantic import BaseModel, ConfigDict, create_model

from engine.operators.registry import OPERATORS
from engine.program.operator import Operator
from schemas import DataLayout, DataType
from schemas.options import BackendName, Encoding, Precision
from service.protocols.openapi.bodies import GraphRequest, KeptTensor, ModelRequest, Options, Result, Tensor, Validation
from service.protocols.openapi.parts import BYTES, NAME, PICTURES, Entry, Paths, fields_in_query, in_path, in_query
from service.wire.replies import FileType

_WITH_A_FILE = "Only with a file as the body."
_BINARY = {"application/octet-stream": BYTES}
_FILES = PICTURES | {FileType.NPY: BYTES}
_FILE_REPLIES = _BINARY | dict.fromkeys(FileType, BYTES)

_ENCODING = in_query("encoding", "The form of the reply's values.", list(Encoding))
_OPTIONS = [
    in_query("backend", "By default the server's.", list(BackendName)),
    in_query("precision", "F16 permits half arithmetic.", list(Precision)),
    _ENCODING,
]
_DECODE = in_query("decode", "The format that a picture is to have.", ("U8", "RGB888", "RGBA8888"))


def add_operators(paths: Paths) -> None:
    for name, operator in OPERATORS.items():
        request, takes_file = paths.json(_request_model(operator), operator.example), len(operator.inputs) == 1
        paths.add(
            f"POST /v1/ops/{name}",
            name,
            "operators",
            operator.summary,
            paths.json(Result) | _FILE_REPLIES,
            request | (_FILES if takes_file else {}) | _BINARY,
            description=inspect.getdoc(operator),
            parameters=_OPTIONS + (_file_parameters(operator) if takes_file else []),
        )
        summary = f"Check a request for {name}, and describe its outputs"
        paths.add(
            f"POST /v1/ops/{name}/validate", f"validate_{name}", "validation", summary, paths.json(Validation), request
        )


def _file_parameters(operator: Operator[Any]) -> list[Entry]:
    (name,) = operator.inputs
    taken = {option["name"] for option in _OPTIONS}
    return [
        _DECODE,
        *(x for x in fields_in_query(operator.descriptor, _WITH_A_FILE) if x["name"] not in taken),
        in_query(f"{name}.data_type", f"{_WITH_A_FILE} Converts its values.", list(DataType)),
        in_query(f"{name}.layout", f"{_WITH_A_FILE} Any other field of a tensor goes likewise.", list(DataLayout)),
    ]


def _request_model(operator: Operator[Any]) -> type[BaseModel]:
    stem = type(operator).__name__
    inputs: dict[str, Any] = dict.fromkeys(operator.inputs, (Tensor, ...))
    inputs |= dict.fromkeys(operator.optional_inputs, (Tensor | None, None))
    for name, record in operator.records.items():
        inputs[name] = (GenericAlias(list, record) | inputs[name][0], inputs[name][1])
    required = any(field.is_required() for field in operator.descriptor.model_fields.values())
    descriptor: Any = (operator.descriptor, ...) if required else (operator.descriptor | None, None)
    return create_model(
        f"{stem}Request",
        __base__=Options,
        inputs=(create_model(f"{stem}Inputs", __config__=ConfigDict(extra="forbid"), **inputs), ...),
        descriptor=descriptor,
    )


def add_models(paths: Paths) -> None:
    frame = {"data_type": "U8", "format": "RGB888", "data": [[[0, 0, 0], [255, 255, 255]]]}
    takes = paths.json(ModelRequest, {"inputs": {"frame": frame}}) | _FILES | _BINARY
    parameters = [NAME, *_OPTIONS, _DECODE, in_query("outputs", "The tensors to give, separated by commas.")]
    values = in_query("values", "With false, only the layers' names and times are given.", kind="boolean")
    result, validation = paths.json(Result) | _FILE_REPLIES, paths.json(Validation)
    for ending, name, summary, gives, more in (
        ("", "run_model", "Run a model", result, []),
        ("/validate", "validate_model", "Check a request for a model, and describe its outputs", validation, []),
        ("/layers", "run_layers", "Give each layer's output and time", result, [values]),
    ):
        paths.add(
            f"POST /v1/models/{{name}}{ending}", name, "models", summary, gives, takes, parameters=parameters + more
        )


def add_graphs(paths: Paths) -> None:
    example = {
        "inputs": {"x": {"data_type": "F32", "data": [-1, 0, 2]}},
        "nodes": [
            {"name": "relu", "operator": "activation", "inputs": {"input": "x"}, "descriptor": {"function": "RELU"}},
            {"name": "shares", "operator": "softmax", "inputs": {"input": "relu.output"}},
        ],
        "outputs": {"y": "shares.output"},
    }
    takes = paths.json(GraphRequest, example) | _BINARY
    for ending, name, summary, gives in (
        ("", "run_graph", "Run several operators and models", paths.json(Result) | _FILE_REPLIES),
        ("/validate", "validate_graph", "Check a graph, and describe its outputs", paths.json(Validation)),
    ):
        paths.add(f"POST /v1/graph{ending}", name, "graphs", summary, gives, takes, parameters=_OPTIONS)


def add_tensors(paths: Paths) -> None:
    takes = paths.json(Tensor, {"data_type": "F32", "data": [1, 0.5, 2]}) | _FILES | _BINARY
    ref, fetched = in_path("ref"), paths.json(Tensor) | _FILE_REPLIES
    paths.add(
        "POST /v1/tensors",
        "keep_tensor",
        "tensors",
        "Keep a tensor",
        paths.json(KeptTensor),
        takes,
        parameters=[_DECODE],
    )
    paths.add(
        "GET /v1/tensors/{ref}", "get_tensor", "tensors", "Fetch a kept tensor", fetched, parameters=[ref, _ENCODING]
    )
    paths.add("DELETE /v1/tensors/{ref}", "drop_tensor", "tensors", "Drop a kept tensor", None, parameters=[ref])
