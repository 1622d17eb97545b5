from collections.abc import Iterator

from engine.backends.cpu.recording import Recording, record
from engine.primitives import Copy
from engine.primitives.moves import Move, Stride

# Threads share out whole runs, so a longer one is cut up.
_LONGEST_RUN = 64 << 10


@record.register
def record_copy(primitive: Copy, recording: Recording) -> None:
    for move in _with_short_runs(primitive.move):
        # The kernel needs two loops, rows of columns, and threads share out the rows.
        once = Stride(1, 0, 0)
        loops = (*move.loops, once) if len(move.loops) == 1 and move.run > 8 else move.with_transposition_inside().loops
        counts, sources, targets = zip(*(once,) * (2 - len(loops)), *loops, strict=True)
        recording.call(
            "strided_copy",
            primitive.values,
            (move.source, move.target),
            run=move.run,
            counts=counts,
            source_strides=sources,
            target_strides=targets,
        )


def _with_short_runs(move: Move) -> Iterator[Move]:
    pieces, rest = divmod(move.run, _LONGEST_RUN)
    if pieces:
        loops = (*move.loops, Stride(pieces, _LONGEST_RUN, _LONGEST_RUN), Stride(1, 0, 0))
        yield Move(move.source, move.target, loops, _LONGEST_RUN)
    if rest:
        done = pieces * _LONGEST_RUN
        yield Move(move.source + done, move.target + done, move.loops, rest)
