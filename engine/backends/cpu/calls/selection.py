from engine.backends.cpu.recording import Recording, dtype_of, record
from engine.primitives import Gather, Suppress, TopK


@record.register
def record_top_k(primitive: TopK, recording: Recording) -> None:
    recording.call(
        "top_k",
        primitive.values,
        dtype=dtype_of(primitive.source),
        rows=primitive.rows,
        length=primitive.length,
        k=primitive.k,
    )


@record.register
def record_suppress(primitive: Suppress, recording: Recording) -> None:
    recording.call(
        "suppress",
        primitive.values,
        count=primitive.scores.info.size,
        most=primitive.indices.info.size,
        has_classes=primitive.classes is not None,
        iou_threshold=primitive.iou_threshold,
        score_threshold=primitive.score_threshold,
    )


@record.register
def record_gather(primitive: Gather, recording: Recording) -> None:
    outer, length, run = primitive.along
    count = primitive.indices.info.size
    recording.call(
        "gather", primitive.values, outer=outer, length=length, run=run, count=count, filler=primitive.filler
    )
