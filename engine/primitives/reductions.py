"""Work along an axis."""

from dataclasses import dataclass

from engine.primitives.axes import Along
from engine.primitives.base import Primitive, Value
from schemas import ReductionOperation


@dataclass(frozen=True)
class Reduce(Primitive):
    """A reduction of F32, or of integers of up to 32 bits, whose results saturate."""

    source: Value
    target: Value
    along: Along
    operation: ReductionOperation


@dataclass(frozen=True)
class Softmax(Primitive):
    """The softmax of F32. `beta` is not negative."""

    source: Value
    target: Value
    along: Along
    beta: float
