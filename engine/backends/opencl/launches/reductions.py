from engine.backends.opencl.arguments import type_code
from engine.backends.opencl.device import Device
from engine.backends.opencl.programs import Kernel, power_of_two_in
from engine.backends.opencl.recording import USUAL_WORK, Argument, Recording, divide_up, divisor, record
from engine.primitives import Accumulate, Along, Butterflies, NormalizeRows, Reduce, Softmax
from schemas import DataType, ReductionOperation

_GROUPS_PER_UNIT = 2


@record.register
def record_reduce(primitive: Reduce, recording: Recording) -> None:
    name, arguments = (
        "reduce_exactly",
        list[Argument]([*primitive.values, list(ReductionOperation).index(primitive.operation)]),
    )
    if primitive.target.info.data_type is DataType.F32:
        name = "reduce_floats"
    elif primitive.source.info.data_type is DataType.S64:
        name = "reduce_wide"
    else:
        arguments.append(type_code(primitive.source))
    _launch(recording.kernel("reductions", name), primitive.along, arguments, recording)


@record.register
def record_normalize_rows(primitive: NormalizeRows, recording: Recording) -> None:
    arguments: list[Argument] = [*primitive.values, float(primitive.epsilon), primitive.subtracts_mean]
    _launch(
        recording.kernel("reductions", "normalize_rows"),
        Along(primitive.rows, primitive.length, 1),
        arguments,
        recording,
    )


@record.register
def record_accumulate(primitive: Accumulate, recording: Recording) -> None:
    outer, length, inner = primitive.along
    recording.spread(
        recording.kernel("sequences", "accumulate"),
        outer * inner,
        *primitive.values,
        *(type_code(primitive.source), primitive.exclusive, primitive.reverse),
        *(outer * inner, length, divisor(inner)),
        work=USUAL_WORK + 16 * length,
    )


@record.register
def record_butterflies(primitive: Butterflies, recording: Recording) -> None:
    plane, run = primitive.length * primitive.lines, primitive.done * primitive.lines
    recording.spread(
        recording.kernel("sequences", "butterflies"),
        plane,
        *primitive.values,
        *(primitive.length, divisor(primitive.radix), primitive.done, divisor(run), plane),
        work=USUAL_WORK + 16 * primitive.radix,
    )


@record.register
def record_softmax(primitive: Softmax, recording: Recording) -> None:
    _launch(recording.kernel("reductions", "softmax"), primitive.along, [*primitive.values, primitive.beta], recording)


def _launch(kernel: Kernel, along: Along, arguments: list[Argument], recording: Recording) -> None:
    """The `arguments` are followed by those of ALONG."""
    lines = along.outer * along.inner
    lanes = _lanes(kernel, along, recording.device)
    work = USUAL_WORK + 32 * divide_up(along.length, lanes)
    recording.spread(kernel, lines * lanes, *arguments, lines, along.length, divisor(along.inner), lanes, work=work)


def _lanes(kernel: Kernel, along: Along, device: Device) -> int:
    """How many items share a line."""
    lines, units = along.outer * along.inner, device.compute_units
    to_fill = min(units * device.profile.items_per_unit // lines, along.length // 2)
    lanes = max(along.length // 8, to_fill)
    if along.inner > 1:
        # Neighbouring lines are neighbours in memory, so a group takes as many as leave a group for each unit.
        lanes = min(lanes, divide_up(kernel.group * units * _GROUPS_PER_UNIT, lines))
    return min(kernel.group, power_of_two_in(lanes))
