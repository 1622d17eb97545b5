"""Work on each element by itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from engine.primitives.base import Primitive, Value
from schemas import ActivationLayerInfo, BitwiseOperation, ComparisonOperation, ElementwiseOperation, LogicalOperation
from schemas.options import Precision

MOST_OPERANDS = 5
"""The most operands of one `Pointwise`."""

STANDARDIZE = "STANDARDIZE"
"""(x − first)·second + third"""

Stage: TypeAlias = ActivationLayerInfo | ElementwiseOperation | str
"""An activation takes no operand, an elementwise operation one, and STANDARDIZE three."""


class Broadcast(NamedTuple):
    """A nest of loops over a target, outermost first, and how many elements each operand advances in each."""

    counts: list[int]
    strides: list[list[int]]

    @classmethod
    def of(cls, shape: Sequence[int], operands: Sequence[Sequence[int]]) -> "Broadcast":
        """The nest for these shapes, with as few loops as will do."""
        padded = [(1,) * (len(shape) - len(operand)) + tuple(operand) for operand in operands]
        counts: list[int] = []
        advancing: list[list[bool]] = []
        for axis, count in enumerate(shape):
            if count > 1:
                which = [operand[axis] > 1 for operand in padded]
                if advancing[-1:] == [which]:
                    counts[-1] *= count
                else:
                    counts.append(count)
                    advancing.append(which)
        strides: list[list[int]] = []
        for index in range(len(operands)):
            own, size = [], 1
            for count, which in zip(reversed(counts), reversed(advancing), strict=True):
                own.append(size * which[index])
                size *= count if which[index] else 1
            strides.append(own[::-1] or [1])
        return cls(counts or [1], strides)

    @classmethod
    def between(cls, target: Value, *operands: Value) -> "Broadcast":
        return cls.of(target.info.shape, [x.info.shape for x in operands])


def is_rare(stage: Stage | None) -> bool:
    """Whether only `Pointwise` has it. Networks seldom do, and it would lengthen the kernels of every product."""
    name = stage.function if isinstance(stage, ActivationLayerInfo) else stage
    return name in ("RSQRT", "FLOOR", "CEIL", "ROUND", "SIN", "COS", "POWER", "FLOOR_DIV", "MOD", "FMOD")


@dataclass(frozen=True)
class Pointwise(Primitive):
    """The first operand's real values pass through `stages`, which take the other operands in order.

    Every stage rounds to F32. The target may be the first operand.
    """

    target: Value
    operands: tuple[Value, ...]
    broadcast: Broadcast
    stages: tuple[Stage, ...]
    precision: Precision = Precision.F32
    """With F16, and only F16 values, the stages may round to F16."""


@dataclass(frozen=True)
class IntegerPointwise(Primitive):
    """The exact result for two integers of one type, clamped to it or wrapped.

    DIV and POWER drop the fraction. A division by zero gives 0, and so does its remainder. POWER and the operations on
    bits, of which NOT is not one, always wrap.
    """

    target: Value
    a: Value
    b: Value
    broadcast: Broadcast
    operation: ElementwiseOperation | BitwiseOperation
    wrap: bool


@dataclass(frozen=True)
class Compare(Primitive):
    """1 or 0 in a byte, for two F32 or two integers of one type.

    A comparison is EQUAL, NOT_EQUAL, LESS or LESS_EQUAL. AND, OR and XOR take bytes, and any but 0 as true.
    """

    target: Value
    a: Value
    b: Value
    broadcast: Broadcast
    operation: ComparisonOperation | LogicalOperation


@dataclass(frozen=True)
class Select(Primitive):
    """The stored value of `x` where the byte of `condition` is not 0, and else that of `y`."""

    target: Value
    condition: Value
    x: Value
    y: Value
    broadcast: Broadcast


@dataclass(frozen=True)
class Lookup(Primitive):
    """Each byte is replaced by its entry in a table of 256."""

    source: Value
    table: Value
    target: Value
