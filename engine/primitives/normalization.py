"""Scaling by statistics."""

from dataclasses import dataclass

from engine.primitives.base import Primitive, Value


@dataclass(frozen=True)
class Normalize(Primitive):
    """Instance normalization. `gamma` and `beta` are F32, and hold one value or one per channel."""

    source: Value
    gamma: Value
    beta: Value
    target: Value
    items: int
    channels: int
    pixels: int
    channels_last: bool
    epsilon: float
