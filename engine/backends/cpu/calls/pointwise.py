from engine.backends.cpu.calls import record
from engine.backends.cpu.recording import Arguments, Recording, activating, dtype_of, reading, writing
from engine.primitives import Broadcast, IntegerPointwise, Lookup, Pointwise
from schemas import ElementwiseOperation
from schemas.data_type import QUANTIZED


@record.register
def record_pointwise(step: Pointwise, recording: Recording) -> None:
    arguments = _loops(step.broadcast) | writing(step.target.info)
    for index, operand in enumerate(step.operands):
        arguments |= reading(f"input{index}", operand.info)
    for index, stage in enumerate(step.stages):
        arguments |= {f"stage{index}": str(stage)} if isinstance(stage, str) else activating(f"stage{index}", stage)
    recording.call("add_bytes" if _adds_bytes(step) else "pointwise", step.values, **arguments)


def _adds_bytes(step: Pointwise) -> bool:
    y = step.target.info
    alike = all(
        x.info.data_type is y.data_type and x.info.size == y.size and x.info.quantization_axis is None
        for x in step.values
    )
    is_flat = len(step.broadcast.counts) == 1
    return (
        alike
        and is_flat
        and y.data_type in QUANTIZED
        and y.itemsize == 1
        and step.stages == (ElementwiseOperation.ADD,)
    )


@record.register
def record_integer_pointwise(step: IntegerPointwise, recording: Recording) -> None:
    recording.call(
        "integer_pointwise",
        step.values,
        dtype=dtype_of(step.a),
        operation=step.operation.value,
        wrap=step.wrap,
        **_loops(step.broadcast),
    )


@record.register
def record_lookup(step: Lookup, recording: Recording) -> None:
    recording.call("lookup", step.values, size=step.target.info.size)


def _loops(broadcast: Broadcast) -> Arguments:
    return {"counts": broadcast.counts, **{f"input{i}_strides": own for i, own in enumerate(broadcast.strides)}}
