"""Picking elements by index or by rank."""

from enum import auto
from typing import Annotated

from pydantic import Field, StrictBool

from schemas.base import Choice, Count, NonNegativeReal, PositiveCount, Real, Schema
from schemas.layout import Axis


class TopKDescriptor(Schema):
    k: PositiveCount
    axis: Axis = -1


class NonMaxSuppressionDescriptor(Schema):
    iou_threshold: Annotated[NonNegativeReal, Field(le=1)] = Field(
        description="A box is dropped if its intersection over union with a better one is greater."
    )
    score_threshold: Real = Field(description="The least score to consider.")
    max_output_size: Count = Field(description="With a row of scores for each class, it holds for each row.")


class GatherDescriptor(Schema):
    axis: Axis = 0


class GatherNdDescriptor(Schema):
    batch_dims: Count = Field(0, description="How many first axes `input` and `indices` share.")


class ScatterFunction(Choice):
    UPDATE = auto()
    ADD = auto()
    SUB = auto()
    MUL = auto()
    MIN = auto()
    MAX = auto()


class ScatterInfo(Schema):
    func: ScatterFunction = Field(ScatterFunction.UPDATE, description="What an update does to the value in its place.")
    zero_initialization: StrictBool = Field(False, description="Start from zeros, and not from the values of `input`.")


class NonZeroDescriptor(Schema):
    pass
