from collections.abc import Iterator
from dataclasses import asdict

from engine.affine import Affine
from engine.cpu.calls import record
from engine.cpu.recording import Recording, dtype_of, reading, writing
from engine.moves import Move, Stride
from engine.primitives import ByteStatistics, Convert, Copy, FindRanges, Normalize, Statistics
from schemas import DataType

# Threads share out whole runs, so a longer one is cut up.
_LONGEST_RUN = 64 << 10


@record.register
def _(step: Copy, recording: Recording) -> None:
    for move in _with_short_runs(step.move):
        # The kernel needs two loops, rows of columns, and threads share out the rows.
        once = Stride(1, 0, 0)
        loops = (*move.loops, once) if len(move.loops) == 1 and move.run > 8 else move.with_transposition_inside().loops
        counts, sources, targets = zip(*(once,) * (2 - len(loops)), *loops, strict=True)
        recording.call(
            "strided_copy",
            step.values,
            (move.source, move.target),
            run=move.run,
            counts=counts,
            source_strides=sources,
            target_strides=targets,
        )


@record.register
def _(step: Convert, recording: Recording) -> None:
    source, target = step.source.info, step.target.info
    recording.call(
        "convert", step.values, size=target.size, **reading("input", source), **writing(target, step.rounding)
    )


@record.register
def _(step: FindRanges, recording: Recording) -> None:
    source = step.source.info
    items = source.shape[0]
    recording.call("find_ranges", step.values, items=items, item_size=source.size // items, **reading("input", source))


@record.register
def _(step: Normalize, recording: Recording) -> None:
    recording.call(
        "instance_norm_nhwc" if step.channels_last else "instance_norm_nchw",
        step.values,
        dtype=dtype_of(step.source),
        items=step.items,
        channels=step.channels,
        pixels=step.pixels,
        gamma_step=step.gamma.info.size > 1,
        beta_step=step.beta.info.size > 1,
        epsilon=step.epsilon,
    )


@record.register
def _(step: Statistics, recording: Recording) -> None:
    source = step.source.info
    if source.quantization_axis is not None or source.data_type is DataType.F16:
        arguments = reading("input", source) | {"scale": 1.0}
    else:
        arguments = {"dtype": dtype_of(step.source), "scale": Affine.of(source).scales.item()}
    recording.call("statistics", step.values, **arguments, **asdict(step.window))


@record.register
def _(step: ByteStatistics, recording: Recording) -> None:
    affine = Affine.of(step.source.info)
    recording.call(
        "byte_statistics",
        step.values,
        dtype=dtype_of(step.source),
        channels=step.channels,
        wanted=step.wanted,
        scale=affine.scales.item(),
        offset=float(affine.offsets.item()),
        **asdict(step.window),
    )


def _with_short_runs(move: Move) -> Iterator[Move]:
    pieces, rest = divmod(move.run, _LONGEST_RUN)
    if pieces:
        loops = (*move.loops, Stride(pieces, _LONGEST_RUN, _LONGEST_RUN), Stride(1, 0, 0))
        yield Move(move.source, move.target, loops, _LONGEST_RUN)
    if rest:
        done = pieces * _LONGEST_RUN
        yield Move(move.source + done, move.target + done, move.loops, rest)
