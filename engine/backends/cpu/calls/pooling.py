from engine.backends.cpu.calls import record
from engine.backends.cpu.recording import Recording, dtype_of
from engine.primitives import Pool, PoolRegions


@record.register
def record_pool(step: Pool, recording: Recording) -> None:
    recording.call(
        "pool",
        step.values,
        dtype=dtype_of(step.source),
        items=step.items,
        rows=step.rows,
        columns=step.columns,
        channels=step.channels,
        operation=step.operation.value,
        mean=step.mean,
        exclude_padding=step.exclude_padding,
    )


@record.register
def record_pool_regions(step: PoolRegions, recording: Recording) -> None:
    source, target = step.source.info.shape, step.target.info.shape
    recording.call("pool_regions", step.values, source_shape=source, target_shape=target, scale=step.scale)
