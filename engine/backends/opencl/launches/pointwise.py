import numpy as np

from engine.backends.opencl.arguments import FUNCTIONS, activation, type_code
from engine.backends.opencl.recording import Argument, Recording, divide_up, divisor, record
from engine.primitives import STANDARDIZE, Broadcast, Convert, IntegerPointwise, Lookup, Pointwise
from engine.primitives.pointwise import MOST_OPERANDS
from schemas import DataType, ElementwiseOperation

_CODES = [*FUNCTIONS, *ElementwiseOperation, STANDARDIZE]


@record.register
def record_pointwise(primitive: Pointwise, recording: Recording) -> None:
    """The kernel takes only F32, since each mix of types would be another program to compile."""
    schedule, target = recording.schedule, primitive.target
    operands = list(primitive.operands)
    for index, given in enumerate(operands):
        if given.info.data_type is not DataType.F32:
            operands[index] = schedule.temporary(DataType.F32, given.info.shape, given)
            record(Convert(given, operands[index]), recording)
    if target.info.data_type is not DataType.F32:
        target = schedule.temporary(DataType.F32, target.info.shape, target)
    stages = [np.array([_CODES.index(x), 0, 0, 0]) if isinstance(x, str) else activation(x) for x in primitive.stages]
    recording.spread(
        recording.kernel("pointwise", "pointwise"),
        target.info.size,
        *(target, *operands, *[None] * (MOST_OPERANDS - len(operands))),
        *_loops(primitive.broadcast, recording),
        *(recording.constant(stages or [np.zeros(4, int)], DataType.S32), len(stages), len(operands), target.info.size),
    )
    if target is not primitive.target:
        record(Convert(target, primitive.target), recording)


@record.register
def record_integer_pointwise(primitive: IntegerPointwise, recording: Recording) -> None:
    size = primitive.target.info.size
    recording.spread(
        recording.kernel("pointwise", "integer_pointwise"),
        size,
        *(*primitive.values, type_code(primitive.target), *_loops(primitive.broadcast, recording)),
        *(_CODES.index(primitive.operation), primitive.wrap, size),
    )


@record.register
def record_lookup(primitive: Lookup, recording: Recording) -> None:
    vectors = divide_up(primitive.target.info.size, 4)
    recording.spread(recording.kernel("pointwise", "lookup"), vectors, *primitive.values, vectors)


def _loops(broadcast: Broadcast, recording: Recording) -> list[Argument]:
    table = np.zeros((len(broadcast.counts), 12), np.uint32)
    table[:, :4] = list(map(divisor, broadcast.counts))
    table[:, 4 : 4 + len(broadcast.strides)] = np.transpose(broadcast.strides)
    return [recording.constant(table[::-1], DataType.U32), len(table)]
