"""Scaling by statistics."""

from enum import auto
from typing import Annotated

from pydantic import Field, StrictBool

from schemas.base import Choice, NonNegativeReal, PositiveCount, PositiveReal, Real, Schema
from schemas.descriptors.shared import ActivationLayerInfo, Odd, OutputDescriptor
from schemas.layout import Axis


class InstanceNormalizationDescriptor(Schema):
    gamma: Real = Field(1.0, description="The scale of every channel. A `gamma` input replaces it.")
    beta: Real = Field(0.0, description="The shift of every channel. A `beta` input replaces it.")
    epsilon: PositiveReal = Field(1e-12, description="Added to the variance.")
    use_mixed_precision: StrictBool = Field(
        True, description="Sum F16 in F32. False permits F16 arithmetic, and does not demand it."
    )


class BatchNormalizationDescriptor(OutputDescriptor):
    epsilon: NonNegativeReal = Field(0.001, description="Added to the variance.")
    activation: ActivationLayerInfo | None = None


class L2NormalizeDescriptor(OutputDescriptor):
    axis: Axis = -1
    epsilon: PositiveReal = Field(1e-12, description="The least sum of squares to divide by.")


class NormType(Choice):
    IN_MAP_1D = auto()
    IN_MAP_2D = auto()
    CROSS_MAP = auto()


class NormalizationDescriptor(OutputDescriptor):
    type: NormType = Field(description="The window runs along the width, over a square, or across the channels.")
    norm_size: Annotated[PositiveCount, Odd] = Field(5, description="The window's odd length.")
    alpha: Real = 1e-4
    beta: Real = 0.5
    kappa: Real = 1.0
    is_scaled: StrictBool = Field(True, description="Divide `alpha` by the elements of a whole window.")


class LayerNormalizationDescriptor(Schema):
    axis: Axis = Field(-1, description="The first of the axes that are measured together.")
    epsilon: NonNegativeReal = Field(1e-5, description="Added to the variance.")
    subtract_mean: StrictBool = Field(True, description="False takes the mean as 0, which is RMS normalization.")
