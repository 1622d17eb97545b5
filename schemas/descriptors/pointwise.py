"""Work on each element by itself."""

from enum import auto

from pydantic import Field

from schemas.base import Choice
from schemas.descriptors.shared import ActivationLayerInfo, ConvertPolicy, OutputDescriptor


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
    convert_policy: ConvertPolicy = Field(
        ConvertPolicy.SATURATE, description="For plain integers. Quantized results always saturate."
    )
