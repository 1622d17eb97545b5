"""Work along an axis."""

from dataclasses import dataclass

from engine.primitives.axes import Along
from engine.primitives.base import Primitive, Value
from schemas import ReductionOperation


@dataclass(frozen=True)
class Reduce(Primitive):
    """A reduction of F32 or of integers, whose results saturate.

    Of integers, only S64 has PROD, and it lacks MEAN and SUM_SQUARE.
    """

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


@dataclass(frozen=True)
class Accumulate(Primitive):
    """Running sums of F32 or S64, taken in order. Integers wrap."""

    source: Value
    target: Value
    along: Along
    exclusive: bool
    reverse: bool


@dataclass(frozen=True)
class Butterflies(Primitive):
    """One pass of Stockham's Fourier transform, on F32 [2, length, lines]: the real parts, and then the imaginary.

    With s = `done` and p = `radix`, the row s·(p·j + k) + q of the target, for q < s and k < p, is the sum over r < p
    of the source's row s·j + q + r·length / p times the root k·(s·j + r·length / p).
    """

    source: Value
    roots: Value
    """[length, 2]: the powers of the first root of unity."""
    target: Value
    length: int
    lines: int
    radix: int
    done: int
    """The product of the earlier passes' radices."""
