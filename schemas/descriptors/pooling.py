"""Maxima and means over windows."""

from enum import auto
from typing import Annotated, Self

from pydantic import Field, StrictBool, model_validator

from schemas.base import Choice, Count, PositiveCount, PositiveReal
from schemas.descriptors.shared import OutputDescriptor, PadStrideInfo, Size2D
from schemas.errors import InvalidRequestError, require_one_of


class PoolingType(Choice):
    MAX = auto()
    AVG = auto()
    L2 = auto()


class PoolingDescriptor(OutputDescriptor):
    pool_type: PoolingType = PoolingType.MAX
    pool_size: Size2D | None = Field(None, description="Required, unless the pooling is global.")
    pad_stride_info: PadStrideInfo = PadStrideInfo()
    exclude_padding: StrictBool = Field(False, description="Divide only by the elements inside the input.")
    is_global_pooling: StrictBool = Field(False, description="One window over the whole of each map.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.is_global_pooling and self.pool_size is None:
            raise InvalidRequestError("expected a width and a height, or is_global_pooling", "pool_size")
        if self.is_global_pooling and self.pad_stride_info.padding != ((0, 0), (0, 0)):
            raise InvalidRequestError("global pooling takes no padding", "pad_stride_info")
        return self


class RoiPoolingDescriptor(OutputDescriptor):
    pooled_width: PositiveCount
    pooled_height: PositiveCount
    spatial_scale: PositiveReal = Field(description="From the regions' coordinates to the map's.")


class RoiAlignDescriptor(RoiPoolingDescriptor):
    sampling_ratio: Annotated[Count, Field(le=64)] = Field(
        0, description="The samples along each side of a bin. With 0, one for each pixel or part of one."
    )
    aligned: StrictBool = Field(
        False, description="Pixels have their centres at ½, and a region may be smaller than a pixel."
    )
    pool_type: PoolingType = Field(PoolingType.AVG, description="AVG or MAX.")

    def samples_within(self, height: int, width: int) -> int:
        """The most that a bin takes, if its region is no larger than such a map."""
        return self.sampling_ratio**2 or (height // self.pooled_height + 1) * (width // self.pooled_width + 1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_one_of((PoolingType.AVG, PoolingType.MAX), self.pool_type, "pool_type")
        return self
