from collections.abc import Sequence

import numpy as np

from engine.backends.opencl.arguments import type_code
from engine.backends.opencl.launches import record
from engine.backends.opencl.recording import Argument, Recording, divide_up, divisor, type_name
from engine.numerics.images import Plane, outside_code
from engine.primitives import Canny, Correlate, Magnitude, Phase, Rank, Threshold, Value
from engine.primitives.filters import sobel, sobel_type
from schemas import DataType
from schemas.values import Array

_ROWS_PER_ITEM = 8
_FUNCTIONS = ["MEDIAN", "MIN", "MAX"]


@record.register
def record_correlate(step: Correlate, recording: Recording) -> None:
    by = divisor(min(step.divisor, 2**30))  # No sum reaches that.
    kept = step.kept and recording.constant(np.concatenate(step.kept[::-1]), DataType.S32)
    for target, matrix in zip(step.targets, step.matrices, strict=True):
        if matrix.shape == (3, 3) and not kept and _has_whole_vectors(step.source):
            weights = np.resize(matrix, 16).astype(np.int32)
            _slide_3x3(f"correlate_{type_name(target.info)}", step, target, [weights, by], recording)
        else:
            _slide("correlate", step, matrix, target, [type_code(target), by, kept], recording)


@record.register
def record_rank(step: Rank, recording: Recording) -> None:
    if step.side == 3 and len(step.cells) == 9 and _has_whole_vectors(step.source):
        return _slide_3x3(f"rank_{step.function.lower()}", step, step.target, [], recording)
    mask = np.zeros((step.side, step.side), int)
    mask[tuple(np.transpose(step.cells))] = 1
    _slide("rank", step, mask, step.target, [_FUNCTIONS.index(step.function)], recording)


@record.register
def record_threshold(step: Threshold, recording: Recording) -> None:
    count, how = divide_up(step.target.info.size, 16), (step.low, step.high, step.inside, step.outside)
    recording.spread(recording.kernel("pixelwise", "threshold", GRADIENT="short"), count, *step.values, how, count)


@record.register
def record_magnitude(step: Magnitude | Phase, recording: Recording) -> None:
    name, variant = ("phase", step.folded) if isinstance(step, Phase) else ("magnitude", step.euclidean)
    kernel, count = recording.kernel("pixelwise", name, GRADIENT=type_name(step.x.info)), divide_up(step.x.info.size, 8)
    recording.spread(kernel, count, *step.values, variant, count)


@record.register
def record_canny(step: Canny, recording: Recording) -> None:
    (height, width), size = step.source.info.shape, step.source.info.size
    mark, join, draw = (
        recording.kernel("canny", name) for name in ("mark_candidates", "join_candidates", "draw_edges")
    )
    parents, thresholds = recording.scratch(4 * (size + 1)), np.array([step.lower, step.upper], np.int64)
    found = gradients(step.source, step.size, step.outside, recording)
    recording.spread(mark, size, *found, step.euclidean, thresholds, step.area, parents)
    recording.spread(join, size, parents, divisor(width), height)
    recording.spread(draw, size, parents, size, step.target)


def gradients(image: Value, size: int, outside: int | None, recording: Recording) -> list[Argument]:
    """Records Sobel's filters, and gives GRADIENTS of gradients.cl."""
    data_type, (height, width) = sobel_type(size), image.info.shape
    both = tuple(recording.schedule.temporary(data_type, (height, width)) for _ in "xy")
    record(Correlate(image, both, sobel(size), outside), recording)
    return [*both, data_type is DataType.S32, divisor(width), height]


def _has_whole_vectors(image: Value) -> bool:
    plane = Plane.of(image.info)
    return plane.length % 8 == plane.stride % 8 == 0


def _slide(
    name: str, step: Correlate | Rank, matrix: Array, target: Value, more: Sequence[Argument], recording: Recording
) -> None:
    (ys, xs), into = np.nonzero(matrix), Plane.of(target.info)
    cells = np.column_stack([xs - matrix.shape[1] // 2, ys - matrix.shape[0] // 2, matrix[ys, xs], 0 * xs])
    recording.spread(
        recording.kernel("filters", name),
        target.info.size,
        *(step.source, Plane.of(step.source.info), outside_code(step.outside)),
        *(recording.constant(cells, DataType.S32) if len(cells) else None, len(cells)),
        *(divisor(into.length), divisor(into.channels), into.height, target, *more),
    )


def _slide_3x3(
    name: str, step: Correlate | Rank, target: Value, more: Sequence[Argument], recording: Recording
) -> None:
    plane = Plane.of(step.source.info)
    recording.spread(
        recording.kernel("filters_3x3", name, CHANNELS=plane.channels, ROWS=_ROWS_PER_ITEM),
        divide_up(plane.height, _ROWS_PER_ITEM) * plane.length // 8,
        *(step.source, plane, outside_code(step.outside), divisor(plane.length // 8), target, *more),
    )
