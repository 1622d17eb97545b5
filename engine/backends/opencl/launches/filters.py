from collections.abc import Sequence

import numpy as np

from engine.backends.opencl.arguments import type_code
from engine.backends.opencl.recording import USUAL_WORK, Argument, Recording, divide_up, divisor, record, type_name
from engine.numerics.images import Plane, outside_code
from engine.primitives import Canny, Correlate, Magnitude, Phase, Rank, Threshold, Value
from engine.primitives.filters import sobel, sobel_type
from schemas import DataType
from schemas.values import Array

_FUNCTIONS = ["MEDIAN", "MIN", "MAX"]


@record.register
def record_correlate(primitive: Correlate, recording: Recording) -> None:
    by = divisor(min(primitive.divisor, 2**30))  # No sum reaches that.
    kept = primitive.kept and recording.constant(np.concatenate(primitive.kept[::-1]), DataType.S32)
    for target, matrix in zip(primitive.targets, primitive.matrices, strict=True):
        if matrix.shape == (3, 3) and not kept and _has_whole_vectors(primitive.source):
            weights = np.resize(matrix, 16).astype(np.int32)
            _slide_3x3(f"correlate_{type_name(target.info)}", primitive, target, [weights, by], recording)
        else:
            _slide("correlate", primitive, matrix, target, [type_code(target), by, kept], recording)


@record.register
def record_rank(primitive: Rank, recording: Recording) -> None:
    if primitive.side == 3 and len(primitive.elements) == 9 and _has_whole_vectors(primitive.source):
        return _slide_3x3(f"rank_{primitive.function.lower()}", primitive, primitive.target, [], recording)
    mask = np.zeros((primitive.side, primitive.side), int)
    mask[tuple(np.transpose(primitive.elements))] = 1
    _slide("rank", primitive, mask, primitive.target, [_FUNCTIONS.index(primitive.function)], recording)


@record.register
def record_threshold(primitive: Threshold, recording: Recording) -> None:
    count, how = (
        divide_up(primitive.target.info.size, 16),
        (primitive.low, primitive.high, primitive.inside, primitive.outside),
    )
    recording.spread(recording.kernel("pixelwise", "threshold", GRADIENT="short"), count, *primitive.values, how, count)


@record.register
def record_magnitude(primitive: Magnitude | Phase, recording: Recording) -> None:
    name, variant = ("phase", primitive.folded) if isinstance(primitive, Phase) else ("magnitude", primitive.euclidean)
    kernel, count = (
        recording.kernel("pixelwise", name, GRADIENT=type_name(primitive.x.info)),
        divide_up(primitive.x.info.size, 8),
    )
    recording.spread(kernel, count, *primitive.values, variant, count)


@record.register
def record_canny(primitive: Canny, recording: Recording) -> None:
    (height, width), size = primitive.source.info.shape, primitive.source.info.size
    mark, join, draw = (
        recording.kernel("canny", name) for name in ("mark_candidates", "join_candidates", "draw_edges")
    )
    parents = recording.scratch(4 * (size + 1))
    thresholds = [np.array([x], np.int64) for x in (primitive.lower, primitive.upper)]
    found = gradients(primitive.source, primitive.size, primitive.outside, recording)
    recording.spread(mark, size, *found, primitive.euclidean, *thresholds, primitive.area, parents)
    recording.spread(join, size, parents, divisor(width), height, work=4 * USUAL_WORK)
    recording.spread(draw, size, parents, size, primitive.target)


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
    name: str, primitive: Correlate | Rank, matrix: Array, target: Value, more: Sequence[Argument], recording: Recording
) -> None:
    (ys, xs), into = np.nonzero(matrix), Plane.of(target.info)
    elements = np.column_stack([xs - matrix.shape[1] // 2, ys - matrix.shape[0] // 2, matrix[ys, xs], 0 * xs])
    recording.spread(
        recording.kernel("filters", name),
        target.info.size,
        *(primitive.source, Plane.of(primitive.source.info), outside_code(primitive.outside)),
        # llvmpipe reads the first element even of an empty list.
        *(recording.constant(elements if len(elements) else np.zeros(4, int), DataType.S32), len(elements)),
        *(divisor(into.length), divisor(into.channels), into.height, target, *more),
        work=USUAL_WORK + 16 * len(elements) * (8 if name == "rank" else 1),  # A median takes a pass for each bit.
    )


def _slide_3x3(
    name: str, primitive: Correlate | Rank, target: Value, more: Sequence[Argument], recording: Recording
) -> None:
    plane, rows = Plane.of(primitive.source.info), recording.device.profile.filter_rows
    recording.spread(
        recording.kernel("filters_3x3", name, CHANNELS=plane.channels, ROWS=rows),
        divide_up(plane.height, rows) * plane.length // 8,
        *(primitive.source, plane, outside_code(primitive.outside), divisor(plane.length // 8), target, *more),
        work=USUAL_WORK * rows,
    )
