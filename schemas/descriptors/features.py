"""Corners, tracks and HOG."""

from enum import auto
from typing import Annotated, Self

from pydantic import Field, StrictBool, model_validator

from schemas.base import Choice, Count, IsNumber, NonNegativeReal, PositiveReal, Real, Schema
from schemas.descriptors.filters import Levels, PhaseType, SobelSize
from schemas.descriptors.shared import BorderDescriptor, Odd, Size2D
from schemas.errors import InvalidRequestError


class HarrisCornersDescriptor(BorderDescriptor):
    threshold: NonNegativeReal = Field(description="A corner is stronger than this.")
    min_distance: NonNegativeReal = Field(description="In pixels, to any stronger corner that is kept.")
    sensitivity: Real = 0.04
    gradient_size: SobelSize = Field(3, description="3, 5 or 7.")
    block_size: SobelSize = Field(3, description="3, 5 or 7.")


class FastCornersDescriptor(Schema):
    threshold: Annotated[int, Field(ge=1, le=255), IsNumber] = Field(description="1 to 255.")
    nonmax_suppression: StrictBool = Field(True, description="Keep only the peaks.")


class Termination(Choice):
    TERM_CRITERIA_EPSILON = auto()
    TERM_CRITERIA_ITERATIONS = auto()
    TERM_CRITERIA_BOTH = auto()


class OpticalFlowDescriptor(BorderDescriptor):
    num_levels: Levels = Field(description="Of the pyramids, which halve.")
    window_dimension: Annotated[int, Field(ge=1, le=127), IsNumber, Odd] = Field(description="Odd, up to 127.")
    termination: Termination
    epsilon: NonNegativeReal | None = Field(
        None,
        description="A level ends with a step whose square is at most this. Required unless only iterations count.",
    )
    num_iterations: Count | None = Field(
        None, description="The most steps at each level. Required unless only `epsilon` counts, which allows 1000."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        unless = {"epsilon": Termination.TERM_CRITERIA_ITERATIONS, "num_iterations": Termination.TERM_CRITERIA_EPSILON}
        for name, termination in unless.items():
            if getattr(self, name) is None and self.termination is not termination:
                raise InvalidRequestError(f"{self.termination} needs this value, and none came", name)
        return self


class HOGNormType(Choice):
    L2HYS_NORM = auto()
    L2_NORM = auto()
    L1_NORM = auto()


class HOGInfo(Schema):
    """Sizes are in pixels. Blocks and their stride are whole cells, and blocks tile the window at that stride."""

    cell_size: Size2D
    block_size: Size2D
    detection_window_size: Size2D
    block_stride: Size2D
    num_bins: Annotated[int, Field(ge=1, le=360), IsNumber] = Field(description="1 to 360.")
    normalization_type: HOGNormType = HOGNormType.L2HYS_NORM
    l2_hyst_threshold: NonNegativeReal = 0.2
    phase_type: PhaseType = Field(PhaseType.UNSIGNED, description="The bins split 360° or 180°.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require_multiple(self.block_size, self.cell_size, "cell_size", "block_size")
        _require_multiple(self.block_stride, self.cell_size, "cell_size", "block_stride")
        sides = zip(self.detection_window_size.pair, self.block_size.pair, self.block_stride.pair, strict=True)
        if any(window < block or (window - block) % stride for window, block, stride in sides):
            raise InvalidRequestError(
                f"expected block_size, {self.block_size}, plus a multiple of block_stride, {self.block_stride}, "
                f"got {self.detection_window_size}",
                "detection_window_size",
            )
        return self


class HOGDescriptor(BorderDescriptor):
    hog_info: HOGInfo


class HOGDetectDescriptor(HOGDescriptor):
    detection_window_stride: Size2D | None = Field(
        None, description="A multiple of `block_stride`, which is the default."
    )
    threshold: Real = Field(0, description="A window is reported if it scores more.")
    idx_class: Count = Field(0, description="Copied to each window.")
    scales: Annotated[tuple[PositiveReal, ...], Field(min_length=1, max_length=64)] = Field(
        (1.0,), description="For each s the image is resized by 1 / s, so 2 finds what is twice the window's size."
    )
    min_distance: NonNegativeReal = Field(
        0, description="In pixels, from a window's centre to that of any better one that is kept."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if stride := self.detection_window_stride:
            _require_multiple(stride, self.hog_info.block_stride, "block_stride", "detection_window_stride")
        return self


def _require_multiple(size: Size2D, unit: Size2D, unit_name: str, field: str) -> None:
    if size.width % unit.width or size.height % unit.height:
        raise InvalidRequestError(f"expected a multiple of {unit_name}, {unit}, got {size}", field)
