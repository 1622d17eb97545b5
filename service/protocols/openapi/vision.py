"""The entries of the vision routes."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from service.protocols.deepstack.answers import ClassificationOptions, DetectionOptions
from service.protocols.deepstack.frames import BareFrame
from service.protocols.openapi.parts import BYTES, NAME, PICTURES, Entry, Paths, fields_in_query, in_path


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


def add_vision(paths: Paths) -> None:
    def add(
        path: str, name: str, summary: str, options: type[BaseModel], reply: type[BaseModel], *named: Entry
    ) -> None:
        parameters = [
            *named,
            *fields_in_query(options),
            *fields_in_query(BareFrame, "Only with bare pixels as the body."),
        ]
        paths.add(
            f"POST /v1/vision/{path}",
            name,
            "vision",
            summary,
            paths.json(reply),
            _frame(options),
            parameters=parameters,
        )

    detecting, classifying = (DetectionOptions, Detection), (ClassificationOptions, Classification)
    add("detection", "detect", "Find objects in a picture, as DeepStack does", *detecting)
    add("custom/{name}", "detect_with", "Find objects with a named detector", *detecting, NAME)
    paths.add("POST /v1/vision/custom/list", "list_detectors", "vision", "List the detectors", paths.json(Detectors))
    add("classification", "classify", "Name what a picture shows", *classifying)
    add("classification/{name}", "classify_with", "Name it with a named classifier", *classifying, in_path("name"))


def _frame(options: type[BaseModel]) -> Entry:
    fields = {"api_key": {"type": "string"}, "image": BYTES["schema"]} | options.model_json_schema()["properties"]
    form = {"schema": {"type": "object", "properties": fields, "required": ["image"]}}
    return PICTURES | {"multipart/form-data": form, "application/octet-stream": BYTES}
