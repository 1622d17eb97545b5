from engine.backends.cpu.recording import Recording, dtype_of, reading, record, writing
from engine.primitives import Cast, Convert, FindRanges


@record.register
def record_convert(primitive: Convert, recording: Recording) -> None:
    source, target = primitive.source.info, primitive.target.info
    recording.call(
        "convert", primitive.values, size=target.size, **reading("input", source), **writing(target, primitive.rounding)
    )


@record.register
def record_find_ranges(primitive: FindRanges, recording: Recording) -> None:
    source = primitive.source.info
    items = source.shape[0]
    recording.call(
        "find_ranges", primitive.values, items=items, item_size=source.size // items, **reading("input", source)
    )


@record.register
def record_cast(primitive: Cast, recording: Recording) -> None:
    source, target = dtype_of(primitive.source), dtype_of(primitive.target)
    recording.call(
        "cast",
        primitive.values,
        input_dtype=source,
        output_dtype=target,
        size=primitive.target.info.size,
        wrap=primitive.wrap,
    )
