"""The memory that a program takes on the CPU, worked out from its primitives."""

from typing import NamedTuple

from engine.primitives import Convolve, Value
from engine.program.program import Program
from engine.program.traits import Trait

_PLAN_BYTES = 24 << 10
_PRIMITIVE_BYTES = 4 << 10
"""What a plan holds for a primitive, with its node, its call and its native launch."""
_CHANNEL_BYTES = 100
"""Parameters for each channel are spread into tables."""
_SPREAD_BYTES = 256 << 10


class Footprint(NamedTuple):
    """Each figure is about the most, in bytes."""

    plan: int
    """What a plan holds besides weights."""
    temporaries: int
    """What a run takes besides its inputs and outputs."""
    computed_constants: int
    """What a plan computes from constants and keeps, before it is packed."""
    packing: int
    """What a plan takes for a moment, while it reads and packs its largest weights."""

    @classmethod
    def of(cls, program: Program) -> "Footprint":
        schedule = program.schedule
        scratch = tables = packed_each_run = largest = 0
        kept: set[Value] = set()
        for primitive in schedule.primitives:
            scratch, tables = max(scratch, primitive.scratch_bytes), tables + primitive.table_bytes
            values = primitive.values
            if all(map(schedule.is_constant, values)):
                largest = max(largest, sum(value.info.nbytes for value in values))
                continue
            kept.update(map(schedule.storage, values))
            if isinstance(primitive, Convolve) and schedule.is_constant(primitive.weights):
                largest = max(largest, primitive.weights.info.nbytes)
            elif isinstance(primitive, Convolve):
                packed_each_run = max(packed_each_run, primitive.packed_bytes)
        return cls(
            plan=_PLAN_BYTES + _PRIMITIVE_BYTES * len(schedule.primitives) + tables + _channel_tables(program),
            # The first run makes the tables.
            temporaries=sum(schedule.share_temporaries()[1]) + scratch + packed_each_run + tables,
            computed_constants=sum(value.info.nbytes for value in kept & schedule.computed_constants),
            packing=2 * largest,
        )


def _channel_tables(program: Program) -> int:
    nbytes = 0
    for node in program.nodes:
        for value in (*node.inputs.values(), *node.outputs.values()):
            if (quantization := value.info.quantization) and quantization.channels > 1:
                # Only a reader of real values repeats them, so as to fill whole vectors.
                is_spread = Trait.PRODUCT not in node.operator.traits and value not in program.constants
                nbytes += _CHANNEL_BYTES * quantization.channels + (_SPREAD_BYTES if is_spread else 0)
    return nbytes
