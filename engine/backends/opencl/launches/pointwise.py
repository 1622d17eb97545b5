import math

import numpy as np

from engine.backends.opencl.arguments import FUNCTIONS, activation, halves_among, type_code
from engine.backends.opencl.recording import USUAL_WORK, Argument, Recording, divide_up, divisor, record
from engine.numerics.affine import Affine
from engine.primitives import (
    STANDARDIZE,
    Broadcast,
    Compare,
    Convert,
    IntegerPointwise,
    Lookup,
    Pointwise,
    Select,
    Value,
)
from engine.primitives.pointwise import MOST_OPERANDS, is_rare
from schemas import BitwiseOperation, DataType, ElementwiseOperation
from schemas.data_type import FLOATS, QUANTIZED

_TAKE = "TAKE"
_CODES = [*FUNCTIONS, *ElementwiseOperation, _TAKE, *BitwiseOperation, "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL"]
_STANDARDIZING = ElementwiseOperation.SUB, ElementwiseOperation.MUL, ElementwiseOperation.ADD


@record.register
def record_pointwise(primitive: Pointwise, recording: Recording) -> None:
    schedule, target = recording.schedule, primitive.target
    operands = list(primitive.operands)
    for index, given in enumerate(operands):
        if not _is_simple(given):
            operands[index] = schedule.temporary(DataType.F32, given.info.shape, given)
            record(Convert(given, operands[index]), recording)
    if not _is_simple(target):
        target = schedule.temporary(DataType.F32, target.info.shape, target)

    in_fours, stages = _in_fours(primitive.broadcast), _stages(primitive, operands)
    items = math.prod(in_fours.counts)
    recording.spread(
        recording.kernel(
            "pointwise",
            "pointwise",
            HALVES=halves_among(primitive.values),
            RARE=int(any(map(is_rare, primitive.stages))),
        ),
        items,
        *(target, _form(target, 1), *operands, *[None] * (MOST_OPERANDS - len(operands))),
        *(*_loops(in_fours, recording), primitive.broadcast.counts[-1]),
        *(recording.constant(stages, DataType.S32), len(stages), items),
        work=USUAL_WORK * len(stages),
    )
    if target is not primitive.target:
        record(Convert(target, primitive.target), recording)


@record.register
def record_integer_pointwise(primitive: IntegerPointwise, recording: Recording) -> None:
    operation = _CODES.index(primitive.operation)
    _launch_exact("integer_pointwise", primitive, primitive.a, recording, operation, primitive.wrap)


@record.register
def record_compare(primitive: Compare, recording: Recording) -> None:
    _launch_exact("compare", primitive, primitive.a, recording, _CODES.index(primitive.operation))


@record.register
def record_select(primitive: Select, recording: Recording) -> None:
    _launch_exact("choose", primitive, primitive.x, recording)


def _launch_exact(
    name: str, primitive: IntegerPointwise | Compare | Select, typed: Value, recording: Recording, *rest: Argument
) -> None:
    size, loops = primitive.target.info.size, _loops(primitive.broadcast, recording)
    recording.spread(recording.kernel("exact", name), size, *primitive.values, type_code(typed), *loops, size, *rest)


@record.register
def record_lookup(primitive: Lookup, recording: Recording) -> None:
    vectors = divide_up(primitive.target.info.size, 4)
    recording.spread(recording.kernel("pointwise", "lookup", HALVES=0, RARE=0), vectors, *primitive.values, vectors)


def _is_simple(value: Value) -> bool:
    """Whether the kernel reads and writes it by itself."""
    info = value.info
    return info.data_type in FLOATS or (
        info.data_type in QUANTIZED and info.itemsize == 1 and info.quantization_axis is None
    )


def _stages(primitive: Pointwise, operands: list[Value]) -> list[list[int]]:
    """Each as a `Stage` of pointwise.cl."""
    forms = (_form(x, strides[-1]) for x, strides in zip(operands, primitive.broadcast.strides, strict=True))
    stages = []
    for stage in (_TAKE, *primitive.stages):
        if isinstance(stage, str):
            for operation in _STANDARDIZING if stage == STANDARDIZE else [stage]:
                stages.append([_CODES.index(operation), 0, 0, 0, *next(forms)])
        else:
            stages.append([*activation(stage).tolist(), 0, 0, 0, 0])
    return stages


def _form(value: Value, step: int) -> tuple[int, ...]:
    """A `Form` of pointwise.cl."""
    affine = Affine.of(value.info)
    return type_code(value), step, affine.scales.view(np.int32).item(), affine.offsets.item()


def _in_fours(broadcast: Broadcast) -> Broadcast:
    """With four elements to a turn of the innermost loop, and the further strides of a `Loop` of broadcast.cl."""
    counts, rank = broadcast.counts, len(broadcast.counts)
    absent = [[0] * rank] * (MOST_OPERANDS - len(broadcast.strides))
    target, place = [math.prod(counts[axis + 1 :]) for axis in range(rank)], [0] * (rank - 1) + [1]
    strides = [[*own[:-1], 4 * own[-1]] for own in (*broadcast.strides, *absent, target, place)]
    return Broadcast([*counts[:-1], divide_up(counts[-1], 4)], strides)


def _loops(broadcast: Broadcast, recording: Recording) -> list[Argument]:
    table = np.zeros((len(broadcast.counts), 12), np.uint32)
    table[:, :4] = list(map(divisor, broadcast.counts))
    table[:, 4 : 4 + len(broadcast.strides)] = np.transpose(broadcast.strides)
    return [recording.constant(table[::-1], DataType.U32), len(table)]
