from engine.backends.cpu.calls import record
from engine.backends.cpu.recording import Recording, dtype_of, reading, writing
from engine.primitives import Cast, Convert, FindRanges


@record.register
def record_convert(step: Convert, recording: Recording) -> None:
    source, target = step.source.info, step.target.info
    recording.call(
        "convert", step.values, size=target.size, **reading("input", source), **writing(target, step.rounding)
    )


@record.register
def record_find_ranges(step: FindRanges, recording: Recording) -> None:
    source = step.source.info
    items = source.shape[0]
    recording.call("find_ranges", step.values, items=items, item_size=source.size // items, **reading("input", source))


@record.register
def record_cast(step: Cast, recording: Recording) -> None:
    source, target = dtype_of(step.source), dtype_of(step.target)
    recording.call(
        "cast", step.values, input_dtype=source, output_dtype=target, size=step.target.info.size, wrap=step.wrap
    )
