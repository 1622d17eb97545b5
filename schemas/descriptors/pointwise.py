"""Work on each element by itself."""

from enum import auto

from pydantic import Field

from schemas.base import Choice, Schema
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
    SQUARED_DIFF = auto()
    FLOOR_DIV = auto()
    MOD = auto()
    FMOD = auto()


class ElementwiseDescriptor(OutputDescriptor):
    operation: ElementwiseOperation
    convert_policy: ConvertPolicy = Field(
        ConvertPolicy.SATURATE, description="For plain integers. Quantized results always saturate."
    )


class ComparisonOperation(Choice):
    EQUAL = auto()
    NOT_EQUAL = auto()
    GREATER = auto()
    GREATER_EQUAL = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    IS_NAN = auto()
    IS_INF = auto()


class ComparisonDescriptor(Schema):
    operation: ComparisonOperation


class LogicalOperation(Choice):
    AND = auto()
    OR = auto()
    XOR = auto()
    NOT = auto()


class LogicalDescriptor(Schema):
    operation: LogicalOperation


class BitwiseOperation(Choice):
    AND = auto()
    OR = auto()
    XOR = auto()
    NOT = auto()
    LEFT_SHIFT = auto()
    RIGHT_SHIFT = auto()


class BitwiseDescriptor(Schema):
    operation: BitwiseOperation


class SelectDescriptor(Schema):
    pass
