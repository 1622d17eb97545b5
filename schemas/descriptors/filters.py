"""Filters, gradients and edges."""

from enum import auto
from typing import Annotated, Self

from pydantic import Field, model_validator

from schemas.base import Byte, Choice, Count, Integer, IsNumber, NonNegativeReal, Schema
from schemas.data_type import DataType
from schemas.descriptors.shared import BorderDescriptor, Odd, check_matrix
from schemas.errors import InvalidRequestError, require_one_of

_FILTER_SIZES = (3, 5, 7, 9)
_MOST_MEDIAN_ELEMENTS = 255  # Kernels count them in bytes.

SobelSize = Annotated[int, Field(ge=3, le=7), IsNumber, Odd]

Levels = Annotated[int, Field(ge=1, le=64), IsNumber]


class ThresholdType(Choice):
    BINARY = auto()
    RANGE = auto()


class ThresholdDescriptor(Schema):
    type: ThresholdType = Field(
        ThresholdType.BINARY, description="True where v > `threshold`, or where `threshold` ≤ v ≤ `upper`."
    )
    threshold: Byte
    upper: Byte | None = Field(None, description="Required for RANGE.")
    true_value: Byte = 255
    false_value: Byte = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.type is ThresholdType.RANGE and self.upper is None:
            raise InvalidRequestError("RANGE needs an upper bound, and none came", "upper")
        return self


class NonLinearFilterFunction(Choice):
    MEDIAN = auto()
    MIN = auto()
    MAX = auto()


class MatrixPattern(Choice):
    BOX = auto()
    CROSS = auto()
    DISK = auto()
    OTHER = auto()


class NonLinearFilterDescriptor(BorderDescriptor):
    function: NonLinearFilterFunction
    mask_size: Annotated[int, Field(ge=1, le=31), IsNumber, Odd] = Field(
        3, description="Odd, up to 31. MEDIAN takes at most 255 elements, as in a 15×15 box."
    )
    pattern: MatrixPattern = Field(
        MatrixPattern.BOX, description="CROSS is the middle row and column, and DISK is dx² + dy² ≤ (`mask_size` / 2)²."
    )
    mask: tuple[tuple[Integer, ...], ...] | None = Field(
        None, description="For OTHER: a list of rows, whose entries other than 0 count."
    )

    @property
    def elements(self) -> tuple[tuple[int, int], ...]:
        """The (row, column) of each element that counts."""
        size, middle = self.mask_size, self.mask_size // 2

        def counts(y: int, x: int) -> bool:
            if self.mask:
                return self.mask[y][x] != 0
            if self.pattern is MatrixPattern.DISK:
                return 4 * ((y - middle) ** 2 + (x - middle) ** 2) <= size**2
            return self.pattern is MatrixPattern.BOX or middle in (y, x)

        return tuple((y, x) for y in range(size) for x in range(size) if counts(y, x))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.mask is None) == (self.pattern is MatrixPattern.OTHER):
            raise InvalidRequestError("the pattern OTHER needs a mask, and no other pattern takes one", "mask")
        if self.mask is not None:
            check_matrix(self.mask, [self.mask_size], [self.mask_size], "mask")
        if not (count := len(self.elements)):
            raise InvalidRequestError("expected an entry other than 0", "mask")
        if self.function is NonLinearFilterFunction.MEDIAN and count > _MOST_MEDIAN_ELEMENTS:
            raise InvalidRequestError(
                f"MEDIAN takes at most {_MOST_MEDIAN_ELEMENTS} elements, got {count}", "mask_size"
            )
        return self


class FilterKernel(Choice):
    GAUSSIAN = auto()
    BOX = auto()


class FilterDescriptor(BorderDescriptor):
    kernel: FilterKernel | None = Field(
        None, description="Binomial weights, or all ones, divided by their sum. Give this or `matrix`."
    )
    size: Integer | None = Field(None, description="Of `kernel`: 3 (the default), 5, 7 or 9.")
    matrix: tuple[tuple[Annotated[int, Field(ge=-(2**15), lt=2**15), IsNumber], ...], ...] | None = Field(
        None, description="A list of rows of S16 values, with 3, 5, 7 or 9 to each side."
    )
    scale: Count | None = Field(
        None,
        description="Divides the sums of `matrix`. Absent or 0, it is the size of the matrix's sum, and at least 1.",
    )
    data_type: DataType = Field(DataType.U8, description="U8 or S16.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_one_of((DataType.U8, DataType.S16), self.data_type, "data_type")
        if (self.kernel is None) == (self.matrix is None):
            raise InvalidRequestError("expected either a kernel or a matrix", "kernel")
        if self.matrix is None:
            require_one_of(_FILTER_SIZES, 3 if self.size is None else self.size, "size")
            if self.scale:
                raise InvalidRequestError("a kernel is divided by its sum; scale is for a matrix", "scale")
        else:
            check_matrix(self.matrix, _FILTER_SIZES, _FILTER_SIZES, "matrix")
            if self.size is not None:
                raise InvalidRequestError("a matrix has its own size; size is for a kernel", "size")
        return self


class GradientKernel(Choice):
    SOBEL = auto()
    SCHARR = auto()


class GradientDescriptor(BorderDescriptor):
    kernel: GradientKernel = GradientKernel.SOBEL
    size: SobelSize = Field(3, description="3, 5 or 7. SCHARR has only 3.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kernel is GradientKernel.SCHARR and self.size != 3:
            raise InvalidRequestError(f"SCHARR has only the size 3, got {self.size}", "size")
        return self


class MagnitudeType(Choice):
    L2NORM = auto()
    L1NORM = auto()


class MagnitudeDescriptor(Schema):
    type: MagnitudeType = MagnitudeType.L2NORM


class PhaseType(Choice):
    SIGNED = auto()
    UNSIGNED = auto()


class PhaseDescriptor(Schema):
    type: PhaseType = Field(PhaseType.SIGNED, description="256 steps to the turn, or whole degrees modulo 180.")


class CannyEdgeDescriptor(BorderDescriptor):
    upper_threshold: NonNegativeReal
    lower_threshold: NonNegativeReal
    gradient_size: SobelSize = Field(3, description="3, 5 or 7.")
    norm_type: MagnitudeType = MagnitudeType.L1NORM

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.lower_threshold > self.upper_threshold:
            raise InvalidRequestError(
                f"expected at most upper_threshold, {self.upper_threshold:g}, got {self.lower_threshold:g}",
                "lower_threshold",
            )
        return self


class PyramidScale(Choice):
    HALF = auto()
    ORB = auto()


class GaussianPyramidDescriptor(BorderDescriptor):
    num_levels: Levels = Field(description="1 to 64, the input included.")
    scale: PyramidScale = Field(PyramidScale.HALF, description="A side halves at each level, or at every fourth.")
