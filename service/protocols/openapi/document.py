"""Puts the document together."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from service.core.errors import PROBLEM_JSON, Problem
from service.http.access import OPEN_PATHS
from service.protocols.openapi import open_inference, v1
from service.protocols.openapi.parts import Paths
from service.protocols.openapi.vision import add_vision
from service.wire.replies import JSON

_TAGS = {
    "vision": "A picture in, labelled boxes or classes out.",
    "models": "The ONNX, TFLite and graph files of the model folder.",
    "operators": "One operator a request. Choose JSON or a file as the body's type.",
    "graphs": "Several operators and models in one request.",
    "tensors": "Tensors that the server keeps, so that weights are sent once.",
    open_inference.TAG: "The protocol of Triton and KServe.",
    "status": "What the server can do, and how it is.",
    "validation": "An operator's request without its values.",
}


def document(app: FastAPI, needs_key: bool) -> dict[str, Any]:
    description = "**This server needs an API key.** Press Authorize, and enter it." if needs_key else None
    tags = [{"name": name, "description": text} for name, text in _TAGS.items()]
    spec = get_openapi(
        title=app.title, version=app.version, summary=app.summary, description=description, routes=app.routes, tags=tags
    )
    paths = Paths()
    for add in (
        add_vision,
        v1.add_models,
        v1.add_operators,
        v1.add_graphs,
        v1.add_tensors,
        open_inference.add_open_inference,
    ):
        add(paths)
    spec["paths"] |= paths.entries

    problem, error = {PROBLEM_JSON: paths.json(Problem)[JSON]}, paths.json(open_inference.InferenceError)
    for path, methods in spec["paths"].items():
        refusal = {"description": "A refusal.", "content": error if path.startswith("/v2") else problem}
        for operation in methods.values():
            operation["responses"] |= {"4XX": refusal, "503": refusal}
            if path in OPEN_PATHS:
                operation["security"] = []
    spec["components"]["schemas"] |= paths.schemas()
    spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{"key": []}] if needs_key else [{}, {"key": []}]
    return spec
