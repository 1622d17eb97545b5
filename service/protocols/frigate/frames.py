"""One of Frigate's tensors, to the table of detections that it expects."""

from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict

from engine import Outputs
from engine.runtime.tasks.answers import Answers
from schemas import DataType, Format, InvalidRequestError, Tensor, TensorInfo
from schemas.base import PositiveCount, Schema
from schemas.options import Encoding
from service.core.errors import UnreadableBodyError
from service.core.invocation import Encoder, Input, Invocation, Placement
from service.core.jobs import Account, Jobs
from service.core.targets import ModelTarget
from service.core.vision import Answerer

_ROWS = 20
NOTHING = np.zeros((_ROWS, 6), np.float32).tobytes()


class _Header(Schema):
    model_config = ConfigDict(extra="ignore")

    shape: tuple[PositiveCount, PositiveCount, PositiveCount, PositiveCount]
    dtype: Literal["uint8", "int8", "float16", "float32"]


def detect(jobs: Jobs, detector: Answerer, header: dict[str, Any], values: bytes, account: Account) -> bytes:
    stated, task = _Header.parse(header), detector.task
    x = TensorInfo.parse({"data_type": DataType.of(np.dtype(stated.dtype)), "shape": stated.shape})
    if len(values) != x.nbytes:
        raise UnreadableBodyError(f"expected a second part of {x.nbytes:,} bytes, got {len(values):,}")
    if x.data_type is DataType.U8 and (x.shape[0], x.shape[3]) == (1, 3):
        # These are plain pixels, which is what Frigate sends unless it is told otherwise. They suit any detector.
        x, model, size = x.replace(shape=x.shape[1:], format=Format.RGB888), detector.model, x.shape[1:3]
    elif task:
        model, size = task.without_preprocessing(x), (1, 1)
    else:
        raise InvalidRequestError("a graph takes pixels; give Frigate input_tensor: nhwc and input_dtype: int", "dtype")
    given = Input(x, lambda _: Tensor.wrap(x, np.frombuffer(values, stated.dtype)))
    invocation = Invocation(
        ModelTarget(model), dict.fromkeys(model.inputs, given), Placement(), Answers.outputs_of(model)
    )
    encoder = Encoder(Encoding.BINARY, lambda estimate: len(NOTHING), partial(_table, size))
    return jobs.draft(invocation, encoder).finish().run(None, account)


def rehearse(jobs: Jobs, detector: Answerer) -> None:
    """With the tensor that the model itself takes."""
    if task := detector.task:
        how, dtype = task.preprocess, task.picture.dtype
        sides = (how.height, how.width)
        x = np.zeros((1, how.channels, *sides) if how.layout == "NCHW" else (1, *sides, how.channels), dtype)
        detect(jobs, detector, {"shape": x.shape, "dtype": dtype.name}, x.tobytes(), Account())


def _table(size: tuple[int, ...], outputs: Outputs, about: dict[str, Any]) -> bytes:
    answers, table = Answers.of(outputs, ()), np.zeros((_ROWS, 6), np.float32)
    assert answers.boxes is not None
    best = answers.best_first(0)[:_ROWS]
    shares = np.nan_to_num(answers.boxes[best][:, [1, 0, 3, 2]] / (2 * size)).clip(0, 1)
    table[: len(best)] = np.column_stack([answers.classes[best], answers.scores[best], shares])
    return table.tobytes()
