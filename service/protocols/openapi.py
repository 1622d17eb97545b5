"""The OpenAPI entries of the routes that carry tensors, made from the registry. These models only describe."""

import inspect
from collections.abc import Sequence
from types import GenericAlias
from typing import Annotated, Any, Literal

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import models_json_schema

from engine.operators.registry import OPERATORS
from engine.program.operator import Operator
from schemas import DataType, Graph, TensorInfo
from schemas.base import Schema
from schemas.options import BackendName, Encoding, Precision
from schemas.tensor_info import Shape
from service.core.errors import PROBLEM_JSON, Problem
from service.protocols.deepstack.answers import ClassificationOptions, DetectionOptions
from service.wire.replies import JSON, FileType

Element = float | bool | Literal["NaN", "Infinity", "-Infinity"]
Bytes = Annotated[int, Field(ge=0)]


class Tensor(TensorInfo):
    """Metadata, and one of `data`, `base64`, `binary_data_size` and `ref`. With `ref`, nothing else is needed."""

    data_type: DataType | None = None  # type: ignore[assignment]
    shape: Shape | None = Field(  # type: ignore[assignment]
        None, description="Outermost dimension first, row-major. [] is a scalar. Optional with nested `data`."
    )
    data: list[Element | list[Any]] | Element | None = Field(None, description="Numbers, flat or nested.")
    base64: str | None = Field(None, description="Little-endian bytes.")
    binary_data_size: Bytes | None = Field(
        None,
        description="A count of raw bytes after the JSON, whose length is in the header "
        "Inference-Header-Content-Length.",
    )
    binary_data_offset: Bytes | None = Field(
        None, description="Where those bytes start, from the JSON's end. Required when several tensors are binary."
    )
    ref: str | None = Field(None, description="A kept tensor.")
    keep: bool = Field(False, description="Keep this tensor; the reply's `refs` names it.")


class KeptTensor(TensorInfo):
    ref: str


class Options(Schema):
    backend: BackendName | None = None
    precision: Precision | None = None
    encoding: Encoding | None = Field(None, description="The outputs' form; by default that of the first input.")
    keep: bool = Field(False, description="Keep every input.")


class ModelRequest(Options):
    inputs: dict[str, Tensor | list[dict[str, Any]]]
    outputs: list[str] | None = None
    """Any of the model's tensors; by default its outputs."""


class GraphRequest(Options, Graph):
    inputs: dict[str, Tensor | list[dict[str, Any]]]
    constants: dict[str, Tensor] | None = None


class Prediction(BaseModel):
    label: str
    confidence: float


class BoxPrediction(Prediction):
    x_min: int
    y_min: int
    x_max: int
    y_max: int


class Classification(BaseModel):
    success: bool
    predictions: Sequence[Prediction]
    count: int
    inference_ms: int = Field(alias="inferenceMs")
    process_ms: int = Field(alias="processMs")


class Detection(Classification):
    predictions: Sequence[BoxPrediction]


class Detectors(BaseModel):
    success: bool
    models: list[str]


class Foretold(TensorInfo):
    shape: list[int | None] = Field(description="A size that depends on the data is null.")  # type: ignore[assignment]


class Validation(BaseModel):
    outputs: dict[str, Foretold | None]
    backend: BackendName
    device: str
    precision: Precision


class Result(BaseModel):
    outputs: dict[str, Tensor | list[dict[str, float]] | str]
    """Each is a tensor, a list of records or a text."""
    backend: BackendName
    device: str
    precision: Precision
    fallback: str | None = None
    refs: dict[str, str] | None = None


_BYTES = {"schema": {"type": "string", "format": "binary"}}
_FILE_BODIES = dict.fromkeys(("application/octet-stream", "image/jpeg", "image/webp", "image/bmp", *FileType), _BYTES)
_FILE_REPLIES = dict.fromkeys(("application/octet-stream", *FileType), _BYTES)


def document(app: FastAPI) -> dict[str, Any]:
    spec = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    requests = {operator: _request_model(operator) for operator in OPERATORS.values()}
    models: list[type[BaseModel]] = [*requests.values(), Tensor, KeptTensor, Result, Validation, Problem]
    models += ModelRequest, GraphRequest, Detection
    _, schemas = models_json_schema([(model, "validation") for model in models], ref_template=_REF)
    spec["components"]["schemas"] |= schemas["$defs"]
    spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{}, {"key": []}]

    paths = _tensor_paths() | _model_paths()
    for operator, request in requests.items():
        paths |= _operator_paths(operator, request)
    spec["paths"] = paths | spec["paths"]
    refusal = {"description": "A refusal.", "content": {PROBLEM_JSON: _schema(Problem)}}
    for methods in spec["paths"].values():
        for operation in methods.values():
            operation["responses"] |= {"4XX": refusal, "503": refusal}
    return spec


_REF = "#/components/schemas/{model}"


def _schema(model: type) -> dict[str, Any]:
    return {"schema": {"$ref": _REF.format(model=model.__name__)}}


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
        inputs=(create_model(f"{stem}Inputs", __base__=Schema, **inputs), ...),
        descriptor=descriptor,
    )


def _operation(name: str, tag: str, summary: str, content: dict[str, Any], **more: Any) -> dict[str, Any]:
    responses = (
        {"200": {"description": "Success.", "content": content}} if content else {"204": {"description": "Done."}}
    )
    return {"operationId": name, "tags": [tag], "summary": summary, "responses": responses, **more}


def _body(model: type[BaseModel], example: dict[str, Any]) -> dict[str, Any]:
    return {"required": True, "content": {JSON: _schema(model) | {"example": example}} | _FILE_BODIES}


def _query(**described: str) -> list[dict[str, Any]]:
    return [
        {"name": name, "in": "query", "description": text, "schema": {"type": "string"}}
        for name, text in described.items()
    ]


_OPTIONS = [
    {"name": "backend", "in": "query", **_schema(BackendName)},
    {"name": "precision", "in": "query", **_schema(Precision)},
    {"name": "encoding", "in": "query", **_schema(Encoding)},
]
_FILE_OPTIONS = _OPTIONS + _query(decode="For a picture as the body: U8, RGB888 or RGBA8888.")


def _operator_paths(operator: Operator[Any], request: type[BaseModel]) -> dict[str, Any]:
    name, takes = operator.name, {"requestBody": _body(request, operator.example), "parameters": _FILE_OPTIONS}
    replies = {JSON: _schema(Result)} | _FILE_REPLIES
    run = _operation(name, "operators", name, replies, description=inspect.getdoc(operator), **takes)
    summary = f"Check the metadata for {name}, and describe its outputs"
    validate = _operation(f"validate_{name}", "validation", summary, {JSON: _schema(Validation)}, **takes)
    return {f"/v1/ops/{name}": {"post": run}, f"/v1/ops/{name}/validate": {"post": validate}}


def _tensor_paths() -> dict[str, Any]:
    body = _body(Tensor, {"data_type": "F32", "data": [1, 0.5, 2]})
    ref = {"name": "ref", "in": "path", "required": True, "schema": {"type": "string"}}
    encoding = {"name": "encoding", "in": "query", **_schema(Encoding)}
    fetched = {JSON: _schema(Tensor)} | _FILE_REPLIES
    return {
        "/v1/tensors": {
            "post": _operation("keep_tensor", "tensors", "Keep a tensor", {JSON: _schema(KeptTensor)}, requestBody=body)
        },
        "/v1/tensors/{ref}": {
            "get": _operation("get_tensor", "tensors", "Fetch a kept tensor", fetched, parameters=[ref, encoding]),
            "delete": _operation("drop_tensor", "tensors", "Drop a kept tensor", {}, parameters=[ref]),
        },
    }


def _picture(options: type[BaseModel]) -> dict[str, Any]:
    fields = {"image": _BYTES["schema"], "api_key": {"type": "string"}} | options.model_json_schema()["properties"]
    form = {"multipart/form-data": {"schema": {"type": "object", "properties": fields, "required": ["image"]}}}
    return {"requestBody": {"required": True, "content": form}}


def _model_paths() -> dict[str, Any]:
    inputs = {"inputs": {"x": {"data_type": "F32", "data": [-1, 0, 2]}}}
    nodes = [
        {"name": "relu", "operator": "activation", "inputs": {"input": "x"}, "descriptor": {"function": "RELU"}},
        {"name": "shares", "operator": "softmax", "inputs": {"input": "relu.output"}},
    ]
    graph: dict[str, Any] = {
        "requestBody": _body(GraphRequest, inputs | {"nodes": nodes, "outputs": {"y": "shares.output"}})
    }
    graph["parameters"] = _OPTIONS
    name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
    outputs = _query(outputs="For a file as the body: the tensors to give, separated by commas.")
    model = {"requestBody": _body(ModelRequest, inputs), "parameters": [name, *_FILE_OPTIONS, *outputs]}
    values = _query(values="With false, only the layers' names and times are given.")
    layers = model | {"parameters": [*model["parameters"], *values]}
    named, to_detect, to_classify = {"parameters": [name]}, _picture(DetectionOptions), _picture(ClassificationOptions)
    result, validation = {JSON: _schema(Result)} | _FILE_REPLIES, {JSON: _schema(Validation)}
    detection, classes = {JSON: _schema(Detection)}, {JSON: _schema(Classification)}
    routes: list[tuple[str, str, str, dict[str, Any], dict[str, Any]]] = [
        ("/v1/graph", "run_graph", "Run several operators and models", result, graph),
        ("/v1/graph/validate", "validate_graph", "Check a graph, and describe its outputs", validation, graph),
        ("/v1/models/{name}", "run_model", "Run a model", result, model),
        ("/v1/models/{name}/validate", "validate_model", "Check the metadata for a model", validation, model),
        ("/v1/models/{name}/layers", "run_layers", "Give each layer's output and time", result, layers),
        ("/v1/vision/detection", "detect", "Find objects, as DeepStack does", detection, to_detect),
        ("/v1/vision/custom/list", "list_detectors", "List the detectors", {JSON: _schema(Detectors)}, {}),
        ("/v1/vision/custom/{name}", "detect_with", "Find objects with a named detector", detection, named | to_detect),
        ("/v1/vision/classification", "classify", "Name what a picture shows", classes, to_classify),
        (
            "/v1/vision/classification/{name}",
            "classify_with",
            "The same, with a named classifier",
            classes,
            named | to_classify,
        ),
    ]
    return {
        path: {"post": _operation(name, "models", summary, replies, **more)}
        for path, name, summary, replies, more in routes
    }
