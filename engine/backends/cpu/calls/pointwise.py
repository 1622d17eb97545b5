from engine.backends.cpu.recording import Arguments, Recording, activating, dtype_of, reading, record, writing
from engine.primitives import STANDARDIZE, Broadcast, Compare, IntegerPointwise, Lookup, Pointwise, Select
from engine.primitives.pointwise import is_rare
from schemas import DataType, ElementwiseOperation, LogicalOperation
from schemas.data_type import QUANTIZED
from schemas.options import Precision

_ONLY_IN_F32 = (STANDARDIZE, ElementwiseOperation.SQUARED_DIFF)


@record.register
def record_pointwise(primitive: Pointwise, recording: Recording) -> None:
    arguments = _loops(primitive.broadcast) | writing(primitive.target.info)
    for index, operand in enumerate(primitive.operands):
        arguments |= reading(f"input{index}", operand.info)
    for index, stage in enumerate(primitive.stages):
        arguments |= {f"stage{index}": str(stage)} if isinstance(stage, str) else activating(f"stage{index}", stage)
    recording.call(_kernel(primitive), primitive.values, **arguments)


def _kernel(primitive: Pointwise) -> str:
    if _adds_bytes(primitive):
        return "add_bytes"
    if primitive.precision is Precision.F16 and all(x.info.data_type is DataType.F16 for x in primitive.values):
        return (
            "pointwise"
            if any(stage in _ONLY_IN_F32 or is_rare(stage) for stage in primitive.stages)
            else "pointwise_f16"
        )
    return "pointwise"


def _adds_bytes(primitive: Pointwise) -> bool:
    y = primitive.target.info
    alike = all(
        x.info.data_type is y.data_type and x.info.size == y.size and x.info.quantization_axis is None
        for x in primitive.values
    )
    is_flat = len(primitive.broadcast.counts) == 1
    return (
        alike
        and is_flat
        and y.data_type in QUANTIZED
        and y.itemsize == 1
        and primitive.stages == (ElementwiseOperation.ADD,)
    )


@record.register
def record_integer_pointwise(primitive: IntegerPointwise, recording: Recording) -> None:
    recording.call(
        "integer_pointwise",
        primitive.values,
        dtype=dtype_of(primitive.a),
        operation=primitive.operation.value,
        wrap=primitive.wrap,
        **_loops(primitive.broadcast),
    )


@record.register
def record_compare(primitive: Compare, recording: Recording) -> None:
    dtype = "uint8" if isinstance(primitive.operation, LogicalOperation) else dtype_of(primitive.a)
    recording.call(
        "compare", primitive.values, dtype=dtype, operation=primitive.operation.value, **_loops(primitive.broadcast)
    )


@record.register
def record_select(primitive: Select, recording: Recording) -> None:
    recording.call("select", primitive.values, itemsize=primitive.target.info.itemsize, **_loops(primitive.broadcast))


@record.register
def record_lookup(primitive: Lookup, recording: Recording) -> None:
    recording.call("lookup", primitive.values, size=primitive.target.info.size)


def _loops(broadcast: Broadcast) -> Arguments:
    return {"counts": broadcast.counts, **{f"input{i}_strides": own for i, own in enumerate(broadcast.strides)}}
