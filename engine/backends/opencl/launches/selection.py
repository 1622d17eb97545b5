import math

from engine.backends.opencl.arguments import type_code
from engine.backends.opencl.recording import USUAL_WORK, Recording, divisor, record
from engine.primitives import Gather, Suppress, TopK


@record.register
def record_top_k(primitive: TopK, recording: Recording) -> None:
    rank, merge, take = (recording.kernel("selection", name) for name in ("rank_values", "merge_runs", "take_first"))
    source, size, picked = (
        (primitive.source, type_code(primitive.source)),
        primitive.rows * primitive.length,
        primitive.rows * primitive.k,
    )
    keys, merged = (recording.scratch(8 * size) for _ in range(2))
    recording.spread(rank, size, *source, keys, divisor(primitive.length), size)
    for level in range((primitive.length - 1).bit_length()):
        recording.spread(merge, size, keys, merged, 1 << level, primitive.k, divisor(primitive.length), size)
        keys, merged = merged, keys
    recording.spread(
        take,
        picked,
        *source,
        keys,
        primitive.greatest,
        primitive.indices,
        primitive.length,
        divisor(primitive.k),
        picked,
    )


@record.register
def record_suppress(primitive: Suppress, recording: Recording) -> None:
    count = primitive.scores.info.size
    ordered, waiting = (recording.scratch(4 * count) for _ in range(2))
    record(TopK(primitive.scores, ordered, waiting, 1, count, count), recording)
    kernel, rounds = recording.kernel("selection", "suppress"), min(count, primitive.indices.info.size)
    recording.launch(
        kernel,
        1,
        *(primitive.boxes, primitive.scores, primitive.classes, primitive.classes is not None, waiting, count),
        *(primitive.indices, primitive.indices.info.size, primitive.iou_threshold, primitive.score_threshold),
        work=rounds * (USUAL_WORK + 32 * count // kernel.group),
    )


@record.register
def record_gather(primitive: Gather, recording: Recording) -> None:
    unit = math.gcd(4, primitive.along.inner)
    size = primitive.target.info.nbytes // unit
    recording.spread(
        recording.kernel("selection", "gather"),
        size,
        *primitive.values,
        *(unit, divisor(primitive.along.inner // unit), divisor(primitive.indices.info.size)),
        *(primitive.along.length, primitive.filler, size),
    )
