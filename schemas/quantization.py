"""How stored integers stand for real values."""

from enum import auto
from typing import Annotated, Self

import numpy as np
from pydantic import Field, WrapSerializer, model_validator

from schemas.base import Choice, Integer, IsNumber, PositiveReal, Schema, as_list
from schemas.data_type import AFFINE, FIXED_POINT, SYMMETRIC, DataType
from schemas.errors import InvalidRequestError, one_of
from schemas.layout import Axis


class RoundingPolicy(Choice):
    """TO_NEAREST_UP sends ties away from zero."""

    TO_NEAREST_EVEN = auto()
    TO_NEAREST_UP = auto()
    TO_ZERO = auto()


# One value is held as a list of one, so that code needs no case for it, and is written bare again.
_BARE_IF_SINGLE = WrapSerializer(lambda values, write: values[0] if len(values) == 1 else write(values))
Scales = Annotated[
    tuple[PositiveReal, ...],
    Field(min_length=1),
    as_list(PositiveReal),
    _BARE_IF_SINGLE,
]
Offsets = Annotated[
    tuple[Integer, ...],
    Field(min_length=1),
    as_list(Integer),
    _BARE_IF_SINGLE,
]
FixedPointPosition = Annotated[int, Field(ge=0, le=31), IsNumber]


class QuantizationInfo(Schema):
    """real = scale × (stored − offset). Per channel, `scale` and `offset` are lists along `axis`."""

    scale: Scales
    offset: Offsets = (0,)
    axis: Axis | None = None

    @property
    def channels(self) -> int:
        """How many sets of parameters there are: 1 for a whole tensor."""
        return max(len(self.scale), len(self.offset))

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        if len(self.scale) > 1 and len(self.offset) not in (1, len(self.scale)):
            raise InvalidRequestError(f"expected one offset or {len(self.scale)}, got {len(self.offset)}", "offset")
        if self.channels > 1 and self.axis is None:
            raise InvalidRequestError("per-channel lists need the axis that they run along", "axis")
        return self


def check_parameters(data_type: DataType, quantization: QuantizationInfo | None, position: int | None) -> None:
    """Refuse parameters that `data_type` lacks, cannot hold, or has no use for."""
    for field, value, takers in ("quantization", quantization, AFFINE), ("fixed_point_position", position, FIXED_POINT):
        if value is None and data_type in takers:
            raise InvalidRequestError(f"{data_type} needs {field}, and none came", field)
        if value is not None and data_type not in takers:
            raise InvalidRequestError(f"{field} is for {one_of(takers)}, not {data_type}", field)
    if position is not None and position >= (bits := 8 * data_type.dtype.itemsize):
        raise InvalidRequestError(f"expected 0 to {bits - 1} for {data_type}, got {position}", "fixed_point_position")
    if quantization is not None:
        limits = np.iinfo(data_type.dtype)
        low, high = (0, 0) if data_type in SYMMETRIC else (limits.min, limits.max)
        for offset in quantization.offset:
            if not low <= offset <= high:
                expected = f"{low} to {high}" if high else "0"
                raise InvalidRequestError(f"expected {expected} for {data_type}, got {offset}", "quantization.offset")
