"""The predictions of a detector or of a classifier."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field

from engine import Outputs
from engine.operators.vision.geometry.fitting import full_size
from engine.runtime.tasks.answers import Answers
from schemas.base import Schema
from schemas.options import Encoding
from schemas.task import TaskKind
from service.core.invocation import Invocation, Placement
from service.core.jobs import Account, Draft, Jobs
from service.core.targets import ModelTarget
from service.core.vision import Answerer
from service.protocols.deepstack.frames import read_frame
from service.wire.body import Body
from service.wire.replies import Reply, encoder_for

_Confidence = Annotated[float, Field(ge=0, le=1)]
_Count = Annotated[int, Field(ge=0, lt=2**31)]


class ClassificationOptions(Schema):
    """Fields of the form, or query parameters. Clients send others too."""

    model_config = ConfigDict(extra="ignore")

    min_confidence: _Confidence = Field(0, description="The least score.")
    max_results: _Count = Field(5, description="The best come first.")
    labels: str = Field("", description="Only these, separated by commas.")
    backend: str | None = None
    precision: str | None = None


class DetectionOptions(ClassificationOptions):
    min_confidence: _Confidence = Field(0.4, description="The least score.")
    max_results: _Count = Field(20, description="Frigate has room for 20.")


def answer(jobs: Jobs, answerer: Answerer, body: Body, account: Account) -> Draft[Reply]:
    detects, model = answerer.kind is TaskKind.DETECTION, answerer.model
    options = (DetectionOptions if detects else ClassificationOptions).parse(dict(body.parameters))
    if detects and answerer.task:
        model = answerer.task.down_to(options.min_confidence)
    frame = read_frame(body, model, jobs.settings)
    placement = Placement.parse(options.backend, options.precision)
    invocation = Invocation(
        ModelTarget(model), dict.fromkeys(model.inputs, frame), placement, Answers.outputs_of(model)
    )
    write = partial(_reply, model.labels, options, full_size(frame.info), account)
    return jobs.draft(invocation, encoder_for(Encoding.JSON, write))


def _reply(
    labels: tuple[str, ...],
    options: ClassificationOptions,
    size: tuple[int, int],
    account: Account,
    outputs: Outputs,
    about: dict[str, Any],
) -> Reply:
    predictions = list(islice(_predictions(Answers.of(outputs, labels), options, size), options.max_results))
    spent = account.milliseconds
    times = {"inferenceMs": round(spent["run"]), "processMs": round(spent["decode"] + spent["run"])}
    return Reply.json({"success": True, "predictions": predictions, "count": len(predictions)} | times | about)


def _predictions(answers: Answers, options: ClassificationOptions, size: tuple[int, int]) -> Iterator[dict[str, Any]]:
    wanted = {label.strip() for label in options.labels.split(",")} - {""}
    for index in answers.best_first(options.min_confidence):
        prediction: dict[str, Any] = {
            "label": answers.label(index),
            "confidence": round(float(answers.scores[index]), 6),
        }
        if answers.boxes is not None:
            corners = np.nan_to_num(answers.boxes[index]).round().clip(0, 2 * size[::-1]).astype(int)
            prediction |= zip(("x_min", "y_min", "x_max", "y_max"), corners.tolist(), strict=True)
        if not wanted or prediction["label"] in wanted:
            yield prediction
