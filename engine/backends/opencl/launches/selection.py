import math

import numpy as np

from engine.backends.opencl.arguments import type_code
from engine.backends.opencl.recording import USUAL_WORK, Recording, divide_up, divisor, record
from engine.primitives import Accumulate, Along, Gather, ListNonZero, Locate, Scatter, Suppress, TopK
from schemas import DataType, ScatterFunction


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
    count, most, lists = primitive.count, primitive.most, primitive.items * primitive.lists
    ordered, waiting = (recording.scratch(4 * lists * count) for _ in range(2))
    record(TopK(primitive.scores, ordered, waiting, lists, count, count), recording)
    kernel = recording.kernel("selection", "suppress")
    recording.launch(
        kernel,
        lists,
        *(primitive.boxes, primitive.scores, primitive.classes, primitive.classes is not None, waiting, count),
        *(primitive.indices, most, primitive.iou_threshold, primitive.score_threshold, divisor(primitive.lists)),
        work=most * (USUAL_WORK + 32 * count // kernel.group),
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


@record.register
def record_locate(primitive: Locate, recording: Recording) -> None:
    columns = (*primitive.sizes, *primitive.counts[::-1]), (*primitive.strides, *primitive.steps[::-1])
    table, size = recording.constant(np.transpose(columns), DataType.U32), primitive.places.info.size
    kernel = recording.kernel("places", "find_places")
    recording.spread(kernel, size, *primitive.values, table, len(primitive.sizes), len(primitive.counts), size)


@record.register
def record_scatter(primitive: Scatter, recording: Recording) -> None:
    count = primitive.places.info.size
    places, order = (recording.scratch(4 * count) for _ in range(2))
    record(TopK(primitive.places, places, order, 1, count, count), recording)
    recording.spread(
        recording.kernel("places", "scatter"),
        primitive.updates.info.size,
        *(places, order, primitive.updates, primitive.target, type_code(primitive.target)),
        *(list(ScatterFunction).index(primitive.function), divisor(primitive.run), count),
        work=USUAL_WORK + (0 if primitive.function is ScatterFunction.UPDATE else count),
    )


@record.register
def record_list_non_zero(primitive: ListNonZero, recording: Recording) -> None:
    flags = primitive.flags.info
    # One item sums the pieces' counts, so they are about as many as each is long.
    each = math.isqrt(flags.size)
    pieces = divide_up(flags.size, each)
    counts, ends = (recording.schedule.temporary(DataType.S64, [pieces]) for _ in range(2))
    count, listing = (recording.kernel("places", name) for name in ("count_flags", "list_flags"))
    recording.spread(count, pieces, primitive.flags, counts, each, flags.size, work=USUAL_WORK + 8 * each)
    record(Accumulate(counts, ends, Along(1, pieces, 1), exclusive=False, reverse=False), recording)
    recording.spread(
        listing,
        pieces,
        *(primitive.flags, ends, primitive.coordinates, recording.constant(flags.shape, DataType.U32)),
        *(flags.rank, each, flags.size),
        work=USUAL_WORK + 32 * each * flags.rank,
    )
