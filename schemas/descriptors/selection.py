"""Picking elements by index or by rank."""

from enum import auto
from typing import Annotated

from pydantic import Field, StrictBool

from schemas.base import Choice, Count, NonNegativeReal, PositiveCount, PositiveReal, Real, Schema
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


class BoxFormat(Choice):
    CORNERS = auto()
    CORNERS_YX = auto()
    CENTER_SIZE = auto()
    CENTER_LOG_SIZE = auto()


class DecodeBoxesDescriptor(Schema):
    box_format: BoxFormat = Field(
        BoxFormat.CENTER_SIZE,
        description="They are x1, y1, x2, y2; y1, x1, y2, x2; x, y, width, height; and the same with the logarithms of "
        "the sizes, all in units of the anchor's size.",
    )
    scale: Annotated[tuple[PositiveReal, ...], Field(min_length=2, max_length=2)] = Field(
        (1.0, 1.0), description="What x and y are multiplied by. For shares of the network's input, its size."
    )
    in_shares: StrictBool = Field(False, description="The boxes are shares of the whole frame, whose `size` is given.")
    score_threshold: Real = Field(0.25, description="The least score to consider.")
    iou_threshold: Annotated[NonNegativeReal, Field(le=1)] = Field(
        0.45, description="As for `non_max_suppression`, so 1 keeps every box."
    )
    max_output_size: PositiveCount = 300
    only_classes: Annotated[tuple[Count, ...], Field(max_length=4096)] = Field(
        (), description="If any are listed, boxes of other classes are dropped."
    )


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
