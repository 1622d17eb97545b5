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


@dataclass(frozen=True)
class NormalizeRows(Primitive):
    """Layer normalization of F32 rows. `gamma` and `beta` each hold a row."""

    source: Value
    gamma: Value
    beta: Value
    target: Value
    epsilon: float
    subtracts_mean: bool

    @property
    def length(self) -> int:
        return self.gamma.info.size

    @property
    def rows(self) -> int:
        return self.source.info.size // self.length
