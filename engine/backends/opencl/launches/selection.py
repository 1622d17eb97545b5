import math

from engine.backends.opencl.arguments import type_code
from engine.backends.opencl.launches import record
from engine.backends.opencl.recording import Recording, divisor
from engine.primitives import Gather, Suppress, TopK


@record.register
def record_top_k(step: TopK, recording: Recording) -> None:
    rank, merge, take = (recording.kernel("selection", name) for name in ("rank_values", "merge_runs", "take_first"))
    source, size, picked = (step.source, type_code(step.source)), step.rows * step.length, step.rows * step.k
    keys, merged = (recording.scratch(8 * size) for _ in range(2))
    recording.spread(rank, size, *source, keys, divisor(step.length), size)
    for level in range((step.length - 1).bit_length()):
        recording.spread(merge, size, keys, merged, 1 << level, step.k, divisor(step.length), size)
        keys, merged = merged, keys
    recording.spread(take, picked, *source, keys, step.greatest, step.indices, step.length, divisor(step.k), picked)


@record.register
def record_suppress(step: Suppress, recording: Recording) -> None:
    count = step.scores.info.size
    ordered, waiting = (recording.scratch(4 * count) for _ in range(2))
    record(TopK(step.scores, ordered, waiting, 1, count, count), recording)
    recording.launch(
        recording.kernel("selection", "suppress"),
        1,
        *(step.boxes, step.scores, step.classes, step.classes is not None, waiting, count),
        *(step.indices, step.indices.info.size, step.iou_threshold, step.score_threshold),
    )


@record.register
def record_gather(step: Gather, recording: Recording) -> None:
    unit = math.gcd(4, step.along.inner)
    size = step.target.info.nbytes // unit
    recording.spread(
        recording.kernel("selection", "gather"),
        size,
        *step.values,
        *(unit, divisor(step.along.inner // unit), divisor(step.indices.info.size)),
        *(step.along.length, step.filler, size),
    )
