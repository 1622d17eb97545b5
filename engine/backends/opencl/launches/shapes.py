import math

import numpy as np

from engine.backends.opencl.recording import Recording, divide_up, divisor, record
from engine.primitives import Copy
from engine.primitives.moves import Stride
from schemas import DataType

_UNITS_PER_ITEM = 8
"""More are a little faster on a large GPU, but a small one has far fewer registers."""


@record.register
def record_copy(primitive: Copy, recording: Recording) -> None:
    move = primitive.move
    unit = math.gcd(16, move.run, move.source, move.target, *(stride for loop in move.loops for stride in loop[1:]))
    loops = [*move.loops, Stride(move.run // unit, unit, unit)] if move.run > unit or not move.loops else move.loops
    # An outer loop that leaves few items idle is best, since inner ones keep neighbours in memory together.
    even = (i for i, loop in enumerate(loops) if loop.turns % _UNITS_PER_ITEM == 0 or loop.turns > 8 * _UNITS_PER_ITEM)
    cut = next(even, max(range(len(loops)), key=lambda i: loops[i].turns))
    turns = [divide_up(loop.turns, _UNITS_PER_ITEM) if i == cut else loop.turns for i, loop in enumerate(loops)]
    strides = np.array([[loop.source // unit, loop.target // unit, i == cut, 0] for i, loop in enumerate(loops)])
    table = np.hstack([np.stack(list(map(divisor, turns))), strides])[::-1].astype(np.uint32)
    recording.spread(
        recording.kernel("copy", f"copy_{unit}", EACH=_UNITS_PER_ITEM),
        math.prod(turns),
        *(primitive.source, primitive.target, np.array([move.source // unit, move.target // unit, 0, 0], np.uint32)),
        *(recording.constant(table, DataType.U32), len(loops), math.prod(turns)),
        *((strides[cut] * turns[cut]).astype(np.uint32), loops[cut].turns),
    )
