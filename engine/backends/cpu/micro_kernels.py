"""Which loop multiplies each type of operand, by the instruction set and by the types of the cores.

A multiplier fixes how weights are packed, so a process has one for each type, and that suits its biggest cores. Little
cores read the same weights in a loop of their own, which a task takes when it finds itself on one. Integer results are
the same with any multiplier, and floats are the same on big and little cores.
"""

from typing import Literal, NamedTuple

from engine.backends.cpu.cores import CoreTypes
from schemas.options import Precision

Operands = Literal["F32", "F16", "int8"]

WIDENED = "int8-widened"
"""Every kernel for bytes can fall back on this, which takes their offsets off and multiplies them in more bits."""


class _Row(NamedTuple):
    operands: Operands
    multiplier: str
    sets: tuple[str, ...] = ()
    """With none, every set has it."""
    needs_big_core: bool = False


_TABLE = [
    _Row("F32", "f32"),
    _Row("F16", "f16", ("neon-dotprod", "neon-i8mm")),
    _Row("int8", "int8-matrix", ("neon-i8mm",)),
    _Row("int8", "int8-dot", ("neon-dotprod", "avx512-vnni")),
    # It multiplies in one pipe while it adds in the other, which a core that runs in order cannot do.
    _Row("int8", "int8-pairs", ("neon",), needs_big_core=True),
    _Row("int8", WIDENED),
]
"""For each type, the first row that suits is taken."""


class MicroKernels(NamedTuple):
    multipliers: dict[Operands, str]
    in_order_cores: tuple[int, ...]
    has_byte_lanes: bool
    """Whether depthwise convolution can multiply bytes as they are."""

    @classmethod
    def of(cls, isa: str, cores: CoreTypes) -> "MicroKernels":
        multipliers: dict[Operands, str] = {}
        for row in _TABLE:
            if (not row.sets or isa in row.sets) and (cores.has_big or not row.needs_big_core):
                multipliers.setdefault(row.operands, row.multiplier)
        return cls(multipliers, cores.in_order, isa.startswith("neon") and multipliers["int8"] != WIDENED)

    @property
    def precisions(self) -> tuple[Precision, ...]:
        return tuple(precision for precision in Precision if precision in self.multipliers)
