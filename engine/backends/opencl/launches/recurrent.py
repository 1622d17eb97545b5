import numpy as np

from engine.backends.opencl.arguments import activation
from engine.backends.opencl.recording import USUAL_WORK, Recording, divide_up, divisor, record
from engine.primitives import Recur
from schemas import RecurrentDirection

_KINDS = ["RNN", "GRU", "GRU_RESET_FIRST", "LSTM"]


@record.register
def record_recur(primitive: Recur, recording: Recording) -> None:
    (directions, batch, units), kernel = primitive.hidden.info.shape, recording.kernel("recur", "recur")
    width, steps = primitive.gates * units, primitive.steps
    gates = recording.scratch(4 * directions * batch * width)
    each_step = (2 + divide_up(width, kernel.group)) * (USUAL_WORK + 4 * units)
    at_once = max(1, recording.work_of_a_piece(kernel) // each_step)
    for first in range(0, steps, at_once):
        end = min(steps, first + at_once)
        recording.launch(
            kernel,
            directions * batch,
            *primitive.values,
            *(gates, _KINDS.index(primitive.kind), units, width, divisor(batch), directions),
            *(primitive.how.direction is RecurrentDirection.REVERSE, steps, (first, end), primitive.strides),
            *(activation(primitive.how.activation), activation(primitive.gate_activation)),
            np.array(primitive.limits, np.float32),
            work=(end - first) * each_step,
        )
