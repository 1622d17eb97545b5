"""Work along an axis."""

from enum import auto
from typing import Annotated

from pydantic import Field, StrictBool

from schemas.base import Choice, Real
from schemas.descriptors.shared import OutputDescriptor
from schemas.layout import Axis
from schemas.tensor_info import MAX_RANK


class ReductionOperation(Choice):
    SUM = auto()
    SUM_SQUARE = auto()
    MEAN = auto()
    MIN = auto()
    MAX = auto()
    ARG_MIN = auto()
    ARG_MAX = auto()


class ReduceDescriptor(OutputDescriptor):
    operation: ReductionOperation
    axes: Annotated[tuple[Axis, ...], Field(min_length=1, max_length=MAX_RANK)]
    keep_dims: StrictBool = Field(True, description="Leave each reduced axis in place, with a size of 1.")


class SoftmaxDescriptor(OutputDescriptor):
    axis: Axis = -1
    beta: Real = 1.0
