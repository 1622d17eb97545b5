from engine.backends.opencl.arguments import extents, halves_among, slide, type_code
from engine.backends.opencl.recording import USUAL_WORK, Recording, divide_up, record
from engine.primitives import Pool, PoolRegions
from schemas import ReductionOperation


@record.register
def record_pool(primitive: Pool, recording: Recording) -> None:
    rows, columns, quads = primitive.rows, primitive.columns, divide_up(primitive.channels, 4)
    items = primitive.items * rows.outputs * columns.outputs * quads
    recording.spread(
        recording.kernel("pool", "pool", HALVES=halves_among(primitive.values)),
        items,
        *primitive.values,
        type_code(primitive.source),
        *(slide(rows), slide(columns), primitive.channels),
        *(list(ReductionOperation).index(primitive.operation), primitive.mean, primitive.exclude_padding),
        *extents([rows.outputs, columns.outputs, quads]),
        items,
        work=USUAL_WORK + 24 * min(rows.taps, rows.size) * min(columns.taps, columns.size),
    )


@record.register
def record_pool_regions(primitive: PoolRegions, recording: Recording) -> None:
    source, target = primitive.source.info, primitive.target.info
    recording.spread(
        recording.kernel("pool", "pool_regions", HALVES=0),
        target.size,
        *primitive.values,
        *source.shape[:3],
        primitive.scale,
        *extents(target.shape),
        target.size,
        work=4 * USUAL_WORK + 8 * source.shape[1] * source.shape[2],
    )
