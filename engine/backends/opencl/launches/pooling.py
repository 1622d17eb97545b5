from engine.backends.opencl.arguments import extents, slide, type_code
from engine.backends.opencl.recording import Recording, record
from engine.primitives import Pool, PoolRegions
from schemas import ReductionOperation


@record.register
def record_pool(primitive: Pool, recording: Recording) -> None:
    size = primitive.target.info.size
    recording.spread(
        recording.kernel("pool", "pool"),
        size,
        *primitive.values,
        type_code(primitive.source),
        *(slide(primitive.rows), slide(primitive.columns)),
        *(list(ReductionOperation).index(primitive.operation), primitive.mean, primitive.exclude_padding),
        *extents([primitive.rows.outputs, primitive.columns.outputs, primitive.channels]),
        size,
    )


@record.register
def record_pool_regions(primitive: PoolRegions, recording: Recording) -> None:
    source, target = primitive.source.info, primitive.target.info
    kernel = recording.kernel("pool", "pool_regions")
    recording.spread(
        kernel, target.size, *primitive.values, *source.shape[:3], primitive.scale, *extents(target.shape), target.size
    )
