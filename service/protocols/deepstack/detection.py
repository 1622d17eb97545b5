"""DeepStack's object detection, over a graph that gives `boxes`, `scores` and perhaps `classes`."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field

from engine import Outputs
from engine.operators.common.results import exact_values
from schemas import InvalidRequestError, Tensor, UnsupportedError
from schemas.base import Schema
from schemas.options import Encoding
from service.core.errors import UnreadableBodyError
from service.core.invocation import Invocation, Placement
from service.core.jobs import Draft
from service.core.models import Models
from service.core.targets import ModelTarget
from service.wire.body import PICTURES, Body
from service.wire.files import decoding_for, read_file
from service.wire.replies import Reply, encoder_for

_NEEDED = ("boxes", "scores")


class DetectionOptions(Schema):
    """Fields of the form, or query parameters. Clients send others too."""

    model_config = ConfigDict(extra="ignore")

    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0.4
    max_results: Annotated[int, Field(ge=0)] = Field(20, description="Frigate has room for 20.")
    labels: str = Field(
        "", description="Only these, separated by commas. Frigate stops at the first that it does not know."
    )
    backend: str | None = None
    precision: str | None = None


def detect(models: Models, name: str | None, picture: Body) -> Draft[Reply]:
    model, options = models.detector(name), DetectionOptions.parse(dict(picture.parameters))
    if not picture.is_picture:
        raise UnreadableBodyError(f"expected {PICTURES}", "image")
    ((input_name, spec),) = model.inputs.items()
    given = read_file(picture, models.jobs.settings, decoding_for(spec) or "RGB888")
    write = partial(_predictions, model.labels, options, given.info.image_size)
    outputs = [output for output in (*_NEEDED, "classes") if output in model.outputs]
    invocation = Invocation(
        ModelTarget(model), {input_name: given}, Placement.parse(options.backend, options.precision), outputs
    )
    return models.jobs.draft(invocation, encoder_for(Encoding.JSON, write))


def _predictions(
    labels: tuple[str, ...], options: DetectionOptions, size: tuple[int, int], outputs: Outputs, about: dict[str, Any]
) -> Reply:
    if not all(isinstance(y, Tensor) for y in outputs.values()):
        raise UnsupportedError("a detector's outputs must be tensors")
    boxes, scores = (exact_values(outputs[name]).ravel() for name in _NEEDED)
    classes = exact_values(outputs["classes"]).ravel() if "classes" in outputs else np.zeros(len(scores))
    if (len(boxes), len(classes)) != (4 * len(scores), len(scores)):
        raise InvalidRequestError(f"the detector gave {len(scores)} scores, and not a box and a class for each")
    corners = np.nan_to_num(boxes).reshape(-1, 4).round().clip(0, 2 * size[::-1]).astype(int)
    wanted, predictions = {label.strip() for label in options.labels.split(",")} - {""}, list[dict[str, Any]]()
    for index in np.argsort(-scores, kind="stable"):
        if len(predictions) == options.max_results or not scores[index] >= options.min_confidence:
            break
        label = labels[int(classes[index])] if 0 <= classes[index] < len(labels) else f"{classes[index]:g}"
        if not wanted or label in wanted:
            box = dict(zip(("x_min", "y_min", "x_max", "y_max"), corners[index].tolist(), strict=True))
            predictions.append({"label": label, "confidence": round(float(scores[index]), 6)} | box)
    return Reply.json({"success": True, "predictions": predictions} | about)
