import math

import numpy as np

from engine.moves import Stride
from engine.opencl.launches import record
from engine.opencl.recording import Recording, divide_up, divisor
from engine.primitives import Copy
from schemas import DataType

_UNITS_PER_ITEM = 8


@record.register
def _(step: Copy, recording: Recording) -> None:
    move = step.move
    unit = math.gcd(16, move.run, move.source, move.target, *(stride for loop in move.loops for stride in loop[1:]))
    loops = [*move.loops, Stride(move.run // unit, unit, unit)] if move.run > unit or not move.loops else move.loops
    table = np.array(
        [[*divisor(turns), source // unit, target // unit, 0, 0] for turns, source, target in loops[::-1]], np.int64
    )
    units = math.prod(loop.turns for loop in loops)
    recording.spread(
        recording.kernel("copy", f"copy_{unit}", EACH=_UNITS_PER_ITEM),
        divide_up(units, _UNITS_PER_ITEM),
        *(step.source, move.source // unit, step.target, move.target // unit),
        *(recording.constant(table.astype(np.uint32), DataType.U32), len(loops), units),
    )
