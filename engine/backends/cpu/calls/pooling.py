from engine.backends.cpu.recording import Recording, dtype_of, record
from engine.primitives import Pool, PoolRegions


@record.register
def record_pool(primitive: Pool, recording: Recording) -> None:
    recording.call(
        "pool_f16" if dtype_of(primitive.source) == "float16" else "pool",
        primitive.values,
        dtype=dtype_of(primitive.source),
        items=primitive.items,
        rows=primitive.rows,
        columns=primitive.columns,
        channels=primitive.channels,
        operation=primitive.operation.value,
        mean=primitive.mean,
        exclude_padding=primitive.exclude_padding,
    )


@record.register
def record_pool_regions(primitive: PoolRegions, recording: Recording) -> None:
    source, target = primitive.source.info.shape, primitive.target.info.shape
    recording.call("pool_regions", primitive.values, source_shape=source, target_shape=target, scale=primitive.scale)
