"""Normalization, statistics, quantization, and moves between batch and space."""

from typing import Annotated, Self

from pydantic import Field, StrictBool, model_validator

from schemas.base import Count, PositiveCount, PositiveReal, Real, Schema
from schemas.data_type import FLOATS, QUANTIZED, DataType
from schemas.errors import require_one_of
from schemas.image import Rectangle
from schemas.layout import DataLayout
from schemas.quantization import FixedPointPosition, QuantizationInfo, RoundingPolicy, check_parameters

BlockShape = Annotated[tuple[PositiveCount, ...], Field(min_length=1, max_length=2)]
Margins = Annotated[tuple[tuple[Count, Count], ...], Field(min_length=1, max_length=2)]


class InstanceNormalizationDescriptor(Schema):
    gamma: Real = 1.0
    """The scale of every channel. A `gamma` input replaces it."""
    beta: Real = 0.0
    """The shift of every channel. A `beta` input replaces it."""
    epsilon: PositiveReal = 1e-12
    """Added to the variance."""
    use_mixed_precision: StrictBool = True
    """Sum F16 in F32. False permits F16 arithmetic, and does not demand it."""


class MeanStdDevDescriptor(Schema):
    stddev: StrictBool = True
    """False drops the outputs `stddev` and `sum_squared`."""
    region: Rectangle | None = None
    """The pixels to measure; all by default."""


class DequantizeDescriptor(Schema):
    data_type: DataType = DataType.F32
    """F32 or F16."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_one_of(FLOATS, self.data_type, "data_type")
        return self


class QuantizeDescriptor(Schema):
    data_type: DataType = DataType.QASYMM8
    """An affine or fixed-point type; or U8, to spread each batch item over its own range."""
    quantization: QuantizationInfo | None = None
    """For an affine type."""
    fixed_point_position: FixedPointPosition | None = None
    """For a fixed-point type."""
    rounding_policy: RoundingPolicy = RoundingPolicy.TO_NEAREST_EVEN

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_one_of((*QUANTIZED, DataType.U8), self.data_type, "data_type")
        check_parameters(self.data_type, self.quantization, self.fixed_point_position)
        return self


class BlockDescriptor(Schema):
    block_shape: BlockShape = (1, 1)
    """[height, width], or one length at rank 3."""
    data_layout: DataLayout = DataLayout.NCHW
    """The layout of an input that states none."""


class BatchToSpaceNdDescriptor(BlockDescriptor):
    crops: Margins = ((0, 0), (0, 0))
    """[[top, bottom], [left, right]] to take off the result, or one pair at rank 3."""


class SpaceToBatchNdDescriptor(BlockDescriptor):
    pad_list: Margins = ((0, 0), (0, 0))
    """[[top, bottom], [left, right]] of real zeros to add first, or one pair at rank 3."""
