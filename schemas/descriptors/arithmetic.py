"""Work on each element, and along axes."""

from enum import auto
from typing import Annotated

from pydantic import Field, StrictBool

from schemas.base import Choice, Count, NonNegativeReal, PositiveCount, PositiveReal, Real, Schema
from schemas.data_type import DataType
from schemas.descriptors.shared import ActivationLayerInfo, ConvertPolicy, OutputDescriptor
from schemas.layout import Axis
from schemas.tensor_info import MAX_RANK


class ActivationDescriptor(OutputDescriptor, ActivationLayerInfo):
    pass


class ElementwiseOperation(Choice):
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    MIN = auto()
    MAX = auto()
    POWER = auto()
    ABS_DIFF = auto()
    PRELU = auto()


class ElementwiseDescriptor(OutputDescriptor):
    operation: ElementwiseOperation
    convert_policy: ConvertPolicy = ConvertPolicy.SATURATE
    """For plain integers. Quantized results always saturate."""


class BatchNormalizationDescriptor(OutputDescriptor):
    epsilon: NonNegativeReal = 0.001
    """Added to the variance."""
    activation: ActivationLayerInfo | None = None


class CastDescriptor(Schema):
    data_type: DataType
    """Any type that is not quantized."""
    convert_policy: ConvertPolicy = ConvertPolicy.SATURATE
    """From one integer type to another. Floats always saturate."""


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
    keep_dims: StrictBool = True
    """Leave each reduced axis in place, with a size of 1."""


class SoftmaxDescriptor(OutputDescriptor):
    axis: Axis = -1
    beta: Real = 1.0


class L2NormalizeDescriptor(OutputDescriptor):
    axis: Axis = -1
    epsilon: PositiveReal = 1e-12
    """The least sum of squares to divide by."""


class TopKDescriptor(Schema):
    k: PositiveCount
    axis: Axis = -1


class NonMaxSuppressionDescriptor(Schema):
    iou_threshold: Annotated[NonNegativeReal, Field(le=1)]
    """A box is dropped if its intersection over union with a better one is greater."""
    score_threshold: Real
    """The least score to consider."""
    max_output_size: Count
