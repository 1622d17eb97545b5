"""Work on each element by itself."""

from enum import auto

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
    convert_policy: ConvertPolicy = ConvertPolicy.SATURATE
    """For plain integers. Quantized results always saturate."""
