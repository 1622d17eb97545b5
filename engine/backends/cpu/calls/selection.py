from engine.backends.cpu.recording import Recording, dtype_of, record
from engine.primitives import Gather, ListNonZero, Locate, Scatter, Suppress, TopK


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
        count=primitive.count,
        most=primitive.most,
        items=primitive.items,
        lists=primitive.lists,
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


@record.register
def record_locate(primitive: Locate, recording: Recording) -> None:
    recording.call(
        "locate",
        primitive.values,
        sizes=primitive.sizes,
        strides=primitive.strides,
        counts=primitive.counts,
        steps=primitive.steps,
        size=primitive.places.info.size,
    )


@record.register
def record_scatter(primitive: Scatter, recording: Recording) -> None:
    recording.call(
        "scatter",
        primitive.values,
        count=primitive.places.info.size,
        run=primitive.run * primitive.target.info.itemsize,
        function=primitive.function.value,
        dtype=dtype_of(primitive.target),
    )


@record.register
def record_list_non_zero(primitive: ListNonZero, recording: Recording) -> None:
    recording.call("list_non_zero", primitive.values, shape=primitive.flags.info.shape, size=primitive.flags.info.size)
