"""How a model's outputs become labelled answers."""

from enum import StrEnum, auto
from typing import Annotated, Any

from pydantic import Field, StrictBool, StrictStr

from schemas.base import NonNegativeReal, PositiveCount, Schema

_Share = Annotated[NonNegativeReal, Field(le=1)]


class TaskKind(StrEnum):
    DETECTION = auto()
    CLASSIFICATION = auto()


class Head(StrEnum):
    YOLO = auto()
    YOLO_END_TO_END = auto()
    YOLOV5 = auto()
    YOLOX = auto()
    SSD = auto()
    DETR = auto()
    DETR_END_TO_END = auto()


class TaskSettings(Schema):
    """What a model's own file tells, or a task file. What neither states follows from the model or has a default."""

    task: TaskKind
    head: Head | None = None
    labels: tuple[StrictStr, ...] = ()
    preprocess: dict[str, Any] = Field({})
    in_shares: StrictBool | None = None
    score_threshold: _Share | None = None
    iou_threshold: _Share | None = None
    max_detections: Annotated[PositiveCount, Field(le=10_000)] = 300
    only: tuple[StrictStr, ...] = ()
    multi_label: StrictBool = False


class TaskFile(TaskSettings):
    version: int
    description: StrictStr = ""
    model: StrictStr
