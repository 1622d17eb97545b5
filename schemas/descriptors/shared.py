"""The parts that several descriptors have in common."""

import math
from collections.abc import Sequence
from enum import auto
from typing import Self

from pydantic import AfterValidator, Field, model_validator

from schemas.base import Byte, Choice, Count, PositiveCount, Real, Schema
from schemas.data_type import DataType
from schemas.errors import InvalidRequestError, one_of
from schemas.quantization import FixedPointPosition, QuantizationInfo


class Size2D(Schema):
    width: PositiveCount
    height: PositiveCount

    @property
    def pair(self) -> tuple[int, int]:
        """Height first, as in a shape."""
        return self.height, self.width

    def __str__(self) -> str:
        return f"{self.width}×{self.height}"


class DimensionRoundingType(Choice):
    FLOOR = auto()
    CEIL = auto()


class PadStrideInfo(Schema):
    """How a window slides. It takes round((size + padding − span) / stride) + 1 positions."""

    stride_x: PositiveCount = 1
    stride_y: PositiveCount = 1
    pad_left: Count = 0
    pad_right: Count = 0
    pad_top: Count = 0
    pad_bottom: Count = 0
    pad_x: Count | None = Field(None, description="Both `pad_left` and `pad_right`.")
    pad_y: Count | None = Field(None, description="Both `pad_top` and `pad_bottom`.")
    round: DimensionRoundingType = DimensionRoundingType.FLOOR

    @property
    def strides(self) -> tuple[int, int]:
        return self.stride_y, self.stride_x

    @property
    def padding(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """((top, bottom), (left, right))"""
        return (
            (self.pad_top, self.pad_bottom) if self.pad_y is None else (self.pad_y, self.pad_y),
            (self.pad_left, self.pad_right) if self.pad_x is None else (self.pad_x, self.pad_x),
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        for both, sides in ("pad_x", ("pad_left", "pad_right")), ("pad_y", ("pad_top", "pad_bottom")):
            for side in sides:
                if (pad := getattr(self, both)) is not None and getattr(self, side) not in (0, pad):
                    raise InvalidRequestError(f"{both} sets it to {pad}, got {getattr(self, side)}", side)
        return self


class ActivationFunction(Choice):
    LOGISTIC = auto()
    TANH = auto()
    RELU = auto()
    BOUNDED_RELU = auto()
    LU_BOUNDED_RELU = auto()
    LEAKY_RELU = auto()
    SOFT_RELU = auto()
    ABS = auto()
    SQUARE = auto()
    SQRT = auto()
    LINEAR = auto()
    ELU = auto()
    HARD_SWISH = auto()
    SWISH = auto()
    GELU = auto()
    IDENTITY = auto()
    HARD_SIGMOID = auto()
    EXP = auto()
    LOG = auto()
    ERF = auto()
    RSQRT = auto()
    FLOOR = auto()
    CEIL = auto()
    ROUND = auto()
    SIN = auto()
    COS = auto()


_DEFAULTS = {"TANH": (1, 1), "LINEAR": (1, 0), "ELU": (1, 0), "SWISH": (1, 0), "HARD_SIGMOID": (1 / 6, 0.5)}


class ActivationLayerInfo(Schema):
    """A function of each value. The `activation` operator gives the formulas."""

    function: ActivationFunction
    a: Real | None = Field(
        None, description="By default 1 for TANH, LINEAR, ELU and SWISH, 1/6 for HARD_SIGMOID, and else 0."
    )
    b: Real | None = Field(None, description="By default 1 for TANH, ½ for HARD_SIGMOID, and else 0.")

    @property
    def parameters(self) -> tuple[float, float]:
        """`a` and `b`, with their defaults."""
        a, b = _DEFAULTS.get(self.function, (0, 0))
        return float(a if self.a is None else self.a), float(b if self.b is None else self.b)

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The least and greatest result, if all that the function does is to clamp."""
        a, b = self.parameters
        lows = {"IDENTITY": -math.inf, "RELU": 0.0, "BOUNDED_RELU": 0.0, "LU_BOUNDED_RELU": b}
        high = a if "BOUNDED" in self.function else math.inf
        return (min(lows[self.function], high), high) if self.function in lows else None


class ConvertPolicy(Choice):
    """What becomes of an integer that its type cannot hold."""

    SATURATE = auto()
    WRAP = auto()


class OutputDescriptor(Schema):
    """The storage of a result that is computed on real values. By default it is the first input's."""

    output_data_type: DataType | None = Field(None, description="A float or quantized type.")
    output_quantization: QuantizationInfo | None = None
    output_fixed_point_position: FixedPointPosition | None = None


class BorderMode(Choice):
    UNDEFINED = auto()
    CONSTANT = auto()
    REPLICATE = auto()


class BorderDescriptor(Schema):
    border_mode: BorderMode = BorderMode.UNDEFINED
    constant_border_value: Byte = 0

    @property
    def outside(self) -> int | None:
        """What a read past the edge gives, or None for the nearest pixel."""
        return self.constant_border_value if self.border_mode is BorderMode.CONSTANT else None


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise InvalidRequestError(f"expected an odd number, got {size}")
    return size


Odd = AfterValidator(_odd)


def check_matrix(rows: Sequence[Sequence[float]], heights: Sequence[int], widths: Sequence[int], field: str) -> None:
    lengths = sorted(set(map(len, rows)))
    if len(rows) not in heights or len(lengths) != 1 or lengths[0] not in widths:
        got = f"{len(rows)} of " + (str(lengths[0]) if len(lengths) == 1 else "unlike lengths") if rows else "none"
        raise InvalidRequestError(f"expected {one_of(heights)} rows of {one_of(widths)} numbers, got {got}", field)
