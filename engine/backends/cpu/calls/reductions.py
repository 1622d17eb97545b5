from engine.backends.cpu.recording import Recording, dtype_of, record
from engine.primitives import Accumulate, Butterflies, Reduce, Softmax
from schemas import DataType


@record.register
def record_reduce(primitive: Reduce, recording: Recording) -> None:
    kernel = "reduce_floats" if primitive.source.info.data_type is DataType.F32 else "reduce_integers"
    recording.call(
        kernel,
        primitive.values,
        dtype=dtype_of(primitive.source),
        operation=primitive.operation.value,
        **primitive.along._asdict(),
    )


@record.register
def record_softmax(primitive: Softmax, recording: Recording) -> None:
    recording.call("softmax", primitive.values, beta=primitive.beta, **primitive.along._asdict())


@record.register
def record_accumulate(primitive: Accumulate, recording: Recording) -> None:
    recording.call(
        "accumulate",
        primitive.values,
        dtype=dtype_of(primitive.source),
        exclusive=primitive.exclusive,
        reverse=primitive.reverse,
        **primitive.along._asdict(),
    )


@record.register
def record_butterflies(primitive: Butterflies, recording: Recording) -> None:
    recording.call(
        "butterflies",
        primitive.values,
        length=primitive.length,
        lines=primitive.lines,
        radix=primitive.radix,
        done=primitive.done,
    )
