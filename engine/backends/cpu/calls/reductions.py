from engine.backends.cpu.calls import record
from engine.backends.cpu.recording import Recording, dtype_of
from engine.primitives import Reduce, Softmax
from schemas import DataType


@record.register
def record_reduce(step: Reduce, recording: Recording) -> None:
    kernel = "reduce_floats" if step.source.info.data_type is DataType.F32 else "reduce_integers"
    recording.call(
        kernel, step.values, dtype=dtype_of(step.source), operation=step.operation.value, **step.along._asdict()
    )


@record.register
def record_softmax(step: Softmax, recording: Recording) -> None:
    recording.call("softmax", step.values, beta=step.beta, **step.along._asdict())
