from engine.backends.opencl.arguments import extents, slide, type_code
from engine.backends.opencl.launches import record
from engine.backends.opencl.recording import Recording
from engine.primitives import Pool, PoolRegions
from schemas import ReductionOperation


@record.register
def record_pool(step: Pool, recording: Recording) -> None:
    size = step.target.info.size
    recording.spread(
        recording.kernel("pool", "pool"),
        size,
        *step.values,
        type_code(step.source),
        *(slide(step.rows), slide(step.columns)),
        *(list(ReductionOperation).index(step.operation), step.mean, step.exclude_padding),
        *extents([step.rows.outputs, step.columns.outputs, step.channels]),
        size,
    )


@record.register
def record_pool_regions(step: PoolRegions, recording: Recording) -> None:
    source, target = step.source.info, step.target.info
    kernel = recording.kernel("pool", "pool_regions")
    recording.spread(
        kernel, target.size, *step.values, *source.shape[:3], step.scale, *extents(target.shape), target.size
    )
