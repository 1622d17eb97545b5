"""Picking elements by index or by rank."""

from typing import Annotated

from pydantic import Field

from schemas.base import Count, NonNegativeReal, PositiveCount, Real, Schema
from schemas.layout import Axis


class TopKDescriptor(Schema):
    k: PositiveCount
    axis: Axis = -1


class NonMaxSuppressionDescriptor(Schema):
    iou_threshold: Annotated[NonNegativeReal, Field(le=1)] = Field(
        description="A box is dropped if its intersection over union with a better one is greater."
    )
    score_threshold: Real = Field(description="The least score to consider.")
    max_output_size: Count


class GatherDescriptor(Schema):
    axis: Axis = 0
