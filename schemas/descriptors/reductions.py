"""Work along an axis."""

from enum import auto
from typing import Annotated

from pydantic import Field, StrictBool

from schemas.base import Choice, Integer, Real, Schema, as_list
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
    PROD = auto()


class ReduceDescriptor(OutputDescriptor):
    operation: ReductionOperation
    axes: Annotated[tuple[Axis, ...], Field(min_length=1, max_length=MAX_RANK)]
    keep_dims: StrictBool = Field(True, description="Leave each reduced axis in place, with a size of 1.")


class SoftmaxDescriptor(OutputDescriptor):
    axis: Axis = -1
    beta: Real = 1.0


class CumulativeSumDescriptor(Schema):
    axis: Axis = -1
    exclusive: StrictBool = Field(False, description="Leave each element out of its own sum.")
    reverse: StrictBool = Field(False, description="Start from the end.")


class FFTDirection(Choice):
    FORWARD = auto()
    INVERSE = auto()


class FFTDescriptor(Schema):
    axes: Annotated[tuple[Integer, ...], Field(min_length=1, max_length=MAX_RANK), as_list(Integer)] = Field(
        (-2,), description="One or several, but not the last, which holds the parts of a number."
    )
    direction: FFTDirection = FFTDirection.FORWARD
