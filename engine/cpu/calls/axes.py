from engine.cpu.calls import record
from engine.cpu.recording import Recording, dtype_of
from engine.primitives import Gather, Reduce, Softmax, Suppress, TopK
from schemas import DataType


@record.register
def _(step: Reduce, recording: Recording) -> None:
    kernel = "reduce_floats" if step.source.info.data_type is DataType.F32 else "reduce_integers"
    recording.call(
        kernel, step.values, dtype=dtype_of(step.source), operation=step.operation.value, **step.along._asdict()
    )


@record.register
def _(step: Softmax, recording: Recording) -> None:
    recording.call("softmax", step.values, beta=step.beta, **step.along._asdict())


@record.register
def _(step: TopK, recording: Recording) -> None:
    recording.call("top_k", step.values, dtype=dtype_of(step.source), rows=step.rows, length=step.length, k=step.k)


@record.register
def _(step: Suppress, recording: Recording) -> None:
    recording.call(
        "suppress",
        step.values,
        count=step.scores.info.size,
        most=step.indices.info.size,
        has_classes=step.classes is not None,
        iou_threshold=step.iou_threshold,
        score_threshold=step.score_threshold,
    )


@record.register
def _(step: Gather, recording: Recording) -> None:
    outer, length, run = step.along
    count = step.indices.info.size
    recording.call("gather", step.values, outer=outer, length=length, run=run, count=count, filler=step.filler)
