"""From one type of storage to another."""

from dataclasses import dataclass

from engine.primitives.base import Primitive, Value
from schemas import RoundingPolicy


@dataclass(frozen=True)
class Convert(Primitive):
    """From one storage to another through real values. A U8 side is spread over `ranges`. Rows are not padded."""

    source: Value
    target: Value
    ranges: Value | None = None
    rounding: RoundingPolicy = RoundingPolicy.TO_NEAREST_EVEN


@dataclass(frozen=True)
class FindRanges(Primitive):
    """The least and greatest finite real value of each batch item. Rows are not padded."""

    source: Value
    ranges: Value


@dataclass(frozen=True)
class Cast(Primitive):
    """Stored values to another type."""

    source: Value
    target: Value
    wrap: bool = False
