"""Scaling by statistics."""

from enum import auto
from typing import Annotated

from pydantic import StrictBool

from schemas.base import Choice, NonNegativeReal, PositiveCount, PositiveReal, Real, Schema
from schemas.descriptors.shared import ActivationLayerInfo, Odd, OutputDescriptor
from schemas.layout import Axis


class InstanceNormalizationDescriptor(Schema):
    gamma: Real = 1.0
    """The scale of every channel. A `gamma` input replaces it."""
    beta: Real = 0.0
    """The shift of every channel. A `beta` input replaces it."""
    epsilon: PositiveReal = 1e-12
    """Added to the variance."""
    use_mixed_precision: StrictBool = True
    """Sum F16 in F32. False permits F16 arithmetic, and does not demand it."""


class BatchNormalizationDescriptor(OutputDescriptor):
    epsilon: NonNegativeReal = 0.001
    """Added to the variance."""
    activation: ActivationLayerInfo | None = None


class L2NormalizeDescriptor(OutputDescriptor):
    axis: Axis = -1
    epsilon: PositiveReal = 1e-12
    """The least sum of squares to divide by."""


class NormType(Choice):
    IN_MAP_1D = auto()
    IN_MAP_2D = auto()
    CROSS_MAP = auto()


class NormalizationDescriptor(OutputDescriptor):
    type: NormType
    """The window runs along the width, over a square, or across the channels."""
    norm_size: Annotated[PositiveCount, Odd] = 5
    """The window's odd length."""
    alpha: Real = 1e-4
    beta: Real = 0.5
    kappa: Real = 1.0
    is_scaled: StrictBool = True
    """Divide `alpha` by the cells of a whole window."""
