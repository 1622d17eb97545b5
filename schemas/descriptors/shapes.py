"""Moving elements without changing them."""

from enum import auto
from typing import Annotated, Self

from pydantic import Field, StrictBool, StrictStr, model_validator

from schemas.base import Choice, Count, Integer, IsNumber, PositiveCount, Real, Schema
from schemas.descriptors.shared import OutputDescriptor
from schemas.errors import InvalidRequestError
from schemas.layout import Axis, DataLayout, DataLayoutDimension
from schemas.tensor_info import MAX_ELEMENTS, MAX_RANK, Shape

_PER_AXIS = Field(max_length=MAX_RANK)
# ONNX and TensorFlow write "to the end" as the greatest 64-bit integer.
_Indices = Annotated[tuple[Annotated[int, Field(ge=-(2**63), lt=2**63), IsNumber], ...], _PER_AXIS]
_Delimiter = Annotated[StrictStr, Field(max_length=64)]

BlockShape = Annotated[tuple[PositiveCount, ...], Field(min_length=1, max_length=2)]
Margins = Annotated[tuple[tuple[Count, Count], ...], Field(min_length=1, max_length=2)]


class PermuteDescriptor(Schema):
    permutation: Annotated[tuple[Axis, ...], _PER_AXIS] = Field(
        description="Output axis i is input axis `permutation[i]`."
    )


class ReshapeDescriptor(Schema):
    shape: Annotated[tuple[Annotated[int, Field(ge=-1, le=MAX_ELEMENTS), IsNumber], ...], _PER_AXIS] = Field(
        description="One size may be −1, for all that remains."
    )


class SliceDescriptor(Schema):
    starts: _Indices
    ends: _Indices
    strides: _Indices | None = Field(None, description="Ones by default.")


class PaddingMode(Choice):
    CONSTANT = auto()
    REFLECT = auto()
    SYMMETRIC = auto()


class PadDescriptor(Schema):
    pad_list: Annotated[tuple[tuple[Count, Count], ...], _PER_AXIS] = Field(
        description="[before, after] for each axis."
    )
    mode: PaddingMode = Field(PaddingMode.CONSTANT, description="SYMMETRIC repeats the edge, and REFLECT does not.")
    value: Real = Field(0.0, description="The real value of CONSTANT padding.")


class ConcatenateDescriptor(OutputDescriptor):
    axis: Axis


class DepthToSpaceDescriptor(Schema):
    block_size: PositiveCount
    data_layout: DataLayout = Field(DataLayout.NCHW, description="The layout of an input that states none.")


class SpaceToDepthDescriptor(DepthToSpaceDescriptor):
    pass


class PrintRegion(Choice):
    ValidRegion = auto()
    NoPadding = auto()
    Full = auto()


class PrecisionType(Choice):
    Default = auto()
    Custom = auto()
    Full = auto()


class IOFormatInfo(Schema):
    print_region: PrintRegion = Field(
        PrintRegion.ValidRegion,
        description="The `valid_region` if there is one, the whole shape, or also what `row_stride` adds.",
    )
    precision_type: PrecisionType = Field(
        PrecisionType.Default, description="Floats get 6 significant digits, `precision`, or 9."
    )
    precision: Annotated[int, Field(ge=0, le=99), IsNumber] = 10
    align_columns: StrictBool = Field(True, description="Right-align to the widest element of each 2-D slice.")
    element_delim: _Delimiter = Field(" ", description="Follows every element.")
    row_delim: _Delimiter = Field("\n", description="Follows every row, and once more every 2-D slice.")


class BroadcastToDescriptor(Schema):
    shape: Shape


class BlockDescriptor(Schema):
    block_shape: BlockShape = Field((1, 1), description="[height, width], or one length at rank 3.")
    data_layout: DataLayout = Field(DataLayout.NCHW, description="The layout of an input that states none.")


class BatchToSpaceNdDescriptor(BlockDescriptor):
    crops: Margins = Field(
        ((0, 0), (0, 0)), description="[[top, bottom], [left, right]] to take off the result, or one pair at rank 3."
    )


class SpaceToBatchNdDescriptor(BlockDescriptor):
    pad_list: Margins = Field(
        ((0, 0), (0, 0)),
        description="[[top, bottom], [left, right]] of real zeros to add first, or one pair at rank 3.",
    )


class TileDescriptor(Schema):
    multiples: Annotated[tuple[Count, ...], _PER_AXIS] = Field(description="How many copies, for each axis.")


MAX_PARTS = 64
"""The most tensors that one operator joins, or splits one into."""


class SplitDescriptor(Schema):
    axis: Axis = 0
    num_splits: Annotated[PositiveCount, Field(le=MAX_PARTS)] | None = Field(None, description="So many equal parts.")
    sizes: Annotated[tuple[Count, ...], Field(min_length=1, max_length=MAX_PARTS)] | None = Field(
        None, description="The size of each part, in place of `num_splits`."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.num_splits is None) == (self.sizes is None):
            raise InvalidRequestError("expected either num_splits or sizes", "num_splits")
        return self


class StackDescriptor(Schema):
    axis: Integer = Field(0, description="Where the new axis lies in the result.")


class ChannelShuffleDescriptor(Schema):
    num_groups: PositiveCount
    axis: Axis = DataLayoutDimension.CHANNEL
