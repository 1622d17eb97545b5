"""Convolutions and matrix products."""

from enum import auto
from typing import Self

from pydantic import Field, StrictBool, model_validator

from schemas.base import Choice, Count, Integer, PositiveCount, Real, Schema
from schemas.descriptors.shared import ActivationLayerInfo, OutputDescriptor, PadStrideInfo, Size2D
from schemas.errors import InvalidRequestError
from schemas.layout import DataLayout


class ConvolutionMethod(Choice):
    """It changes the speed and the rounding of floats, and nothing else."""

    AUTO = auto()
    GEMM = auto()
    DIRECT = auto()
    WINOGRAD = auto()


class WeightsInfo(Schema):
    """The sizes are required if `are_reshaped`. Otherwise those that are given must agree with the weights."""

    are_reshaped: StrictBool = Field(
        False, description="The weights come as a matrix, whose column o is kernel o flattened."
    )
    kernel_width: PositiveCount | None = None
    kernel_height: PositiveCount | None = None
    num_kernels: PositiveCount | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, size in self if self.are_reshaped else ():
            if size is None:
                raise InvalidRequestError("reshaped weights need it", name)
        return self


class WinogradInfo(Schema):
    """It makes AUTO choose WINOGRAD. The last three fields must agree with the request, if they are given."""

    output_tile_size: Size2D | None = Field(
        None, description="2×2 or 4×4. The larger is faster on large maps, and rounds about ten times as much."
    )
    output_data_layout: DataLayout = Field(DataLayout.UNKNOWN, description="By default the input's.")
    kernel_size: Size2D | None = None
    input_dimensions: Size2D | None = None
    convolution_info: PadStrideInfo | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (tile := self.output_tile_size) and tile.pair not in ((2, 2), (4, 4)):
            raise InvalidRequestError(f"expected 2×2 or 4×4, got {tile}", "output_tile_size")
        return self


class FullyConnectedDescriptor(OutputDescriptor):
    activation: ActivationLayerInfo | None = None


class DeconvolutionDescriptor(OutputDescriptor):
    pad_stride_info: PadStrideInfo = Field(PadStrideInfo(), description="The padding is cut from the output.")
    groups: PositiveCount = 1
    activation: ActivationLayerInfo | None = None


class ConvolutionDescriptor(OutputDescriptor):
    pad_stride_info: PadStrideInfo = PadStrideInfo()
    dilation: Size2D = Size2D(width=1, height=1)
    groups: PositiveCount = Field(1, description="As many as there are channels makes it depthwise.")
    activation: ActivationLayerInfo | None = None
    method: ConvolutionMethod = ConvolutionMethod.AUTO
    weights_info: WeightsInfo = WeightsInfo()
    winograd_info: WinogradInfo | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.winograd_info and self.method not in (ConvolutionMethod.AUTO, ConvolutionMethod.WINOGRAD):
            raise InvalidRequestError(f"the method is {self.method}, so leave this out", "winograd_info")
        return self


class GEMMReshapeInfo(Schema):
    """The sizes of the product, which a reshaped operand no longer shows."""

    m: Count
    n: Count
    k: Count
    mult_transpose1xW_width: PositiveCount = Field(  # noqa: N815 (ACL spells it so)
        1, description="A row of a reshaped `b` holds this many times 16 bytes of each row of `b`."
    )
    mult_interleave4x4_height: PositiveCount = Field(
        1, description="A row of a reshaped `a` interleaves this many times 4 rows of `a`."
    )


class GEMMInfo(Schema):
    is_a_reshaped: StrictBool = False
    is_b_reshaped: StrictBool = False
    reshape_b_only_on_first_run: StrictBool = Field(
        False, description="Keep the packed `b`, for later requests that send the same values."
    )
    reshape_info: GEMMReshapeInfo | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.is_a_reshaped or self.is_b_reshaped) and self.reshape_info is None:
            raise InvalidRequestError("a reshaped operand needs it", "reshape_info")
        return self


class GEMMDescriptor(OutputDescriptor):
    alpha: Real = 1
    beta: Real = 1
    transpose_a: StrictBool = False
    transpose_b: StrictBool = False
    gemm_info: GEMMInfo = GEMMInfo()


class AttentionDescriptor(Schema):
    scale: Real | None = Field(None, description="The factor of the scores. By default 1 / √depth.")
    is_causal: StrictBool = Field(False, description="Query i sees only the keys up to i + `causal_offset`.")
    causal_offset: Integer = Field(0, description="How many keys come before the first query's own.")
    safe_softmax: StrictBool = Field(
        True, description="A query whose softmax is undefined, as when all its keys are masked, gives zeros, not NaN."
    )
