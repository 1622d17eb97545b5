"""From one type of storage to another."""

from typing import Self

from pydantic import Field, model_validator

from schemas.base import Schema
from schemas.data_type import FLOATS, QUANTIZED, DataType
from schemas.descriptors.shared import ConvertPolicy
from schemas.errors import require_one_of
from schemas.quantization import FixedPointPosition, QuantizationInfo, RoundingPolicy, check_parameters


class CastDescriptor(Schema):
    data_type: DataType = Field(description="Any type that is not quantized.")
    convert_policy: ConvertPolicy = Field(
        ConvertPolicy.SATURATE, description="From one integer type to another. Floats always saturate."
    )


class DequantizeDescriptor(Schema):
    data_type: DataType = Field(DataType.F32, description="F32 or F16.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_one_of(FLOATS, self.data_type, "data_type")
        return self


class QuantizeDescriptor(Schema):
    data_type: DataType = Field(
        DataType.QASYMM8,
        description="An affine or fixed-point type; or U8, to spread each batch item over its own range.",
    )
    quantization: QuantizationInfo | None = Field(None, description="For an affine type.")
    fixed_point_position: FixedPointPosition | None = Field(None, description="For a fixed-point type.")
    rounding_policy: RoundingPolicy = RoundingPolicy.TO_NEAREST_EVEN

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_one_of((*QUANTIZED, DataType.U8), self.data_type, "data_type")
        check_parameters(self.data_type, self.quantization, self.fixed_point_position)
        return self
