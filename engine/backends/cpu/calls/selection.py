from engine.backends.cpu.calls import record
from engine.backends.cpu.recording import Recording, dtype_of
from engine.primitives import Gather, Suppress, TopK


@record.register
def record_top_k(step: TopK, recording: Recording) -> None:
    recording.call("top_k", step.values, dtype=dtype_of(step.source), rows=step.rows, length=step.length, k=step.k)


@record.register
def record_suppress(step: Suppress, recording: Recording) -> None:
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
def record_gather(step: Gather, recording: Recording) -> None:
    outer, length, run = step.along
    count = step.indices.info.size
    recording.call("gather", step.values, outer=outer, length=length, run=run, count=count, filler=step.filler)
