import numpy as np

from engine.backends.opencl.launches.filters import gradients
from engine.backends.opencl.recording import USUAL_WORK, Recording, divide_up, divisor, record
from engine.numerics.images import Plane, outside_code
from engine.primitives import Fast, Harris, HogBlocks, HogCells, HogScores, Track, Value
from engine.primitives.features import Tiling

_KEPT_PIXELS = 1024


@record.register
def record_harris(primitive: Harris, recording: Recording) -> None:
    size = primitive.source.info.size
    scores, found = (
        recording.scratch(4 * size),
        gradients(primitive.source, primitive.size, primitive.outside, recording),
    )
    recording.spread(
        recording.kernel("corners", "score_harris"),
        size,
        *(
            *found,
            primitive.block // 2,
            primitive.outside is None,
            primitive.sensitivity,
            primitive.factor,
            scores,
            primitive.count,
        ),
        work=32 * primitive.block**2,
    )
    _list_corners(primitive, scores, int(np.float32(abs(primitive.threshold)).view(np.int32)), True, recording)


@record.register
def record_fast(primitive: Fast, recording: Recording) -> None:
    plane, size = Plane.of(primitive.source.info), primitive.source.info.size
    scores = recording.scratch(4 * size)
    kernel = recording.kernel("corners", "score_fast")
    recording.spread(kernel, size, primitive.source, plane, divisor(plane.width), scores, primitive.count)
    _list_corners(primitive, scores, primitive.threshold, primitive.only_peaks, recording)


@record.register
def record_track(primitive: Track, recording: Recording) -> None:
    device = recording.device
    kept = min(_KEPT_PIXELS, max(1, device.local_bytes // 16 - device.programs.most_group))
    kernel = recording.kernel("track", "track", KEPT=kept)
    recording.launch(
        kernel,
        primitive.points.info.shape[0],
        *(
            primitive.old,
            Plane.of(primitive.old.info),
            primitive.new,
            Plane.of(primitive.new.info),
            primitive.points,
            primitive.guesses,
            primitive.target,
        ),
        *(
            primitive.scale,
            primitive.gain,
            primitive.side,
            primitive.iterations,
            primitive.epsilon,
            outside_code(primitive.outside),
        ),
        work=USUAL_WORK * (4 + primitive.iterations) * divide_up(primitive.side**2, kernel.group),
    )


@record.register
def record_hog_cells(primitive: HogCells, recording: Recording) -> None:
    rows, columns, bins = primitive.target.info.shape
    recording.spread(
        recording.kernel("hog", "hog_cells"),
        rows * columns,
        *primitive.values,
        *(primitive.tiling, Plane.of(primitive.source.info), bins, primitive.folded, outside_code(primitive.outside)),
        work=bins + 128 * primitive.tiling.height * primitive.tiling.width,
    )


@record.register
def record_hog_blocks(primitive: HogBlocks, recording: Recording) -> None:
    kernel, blocks = recording.kernel("hog", "hog_blocks"), primitive.tiling.rows * primitive.tiling.columns
    recording.spread(
        kernel,
        blocks,
        *primitive.values,
        primitive.tiling,
        primitive.euclidean,
        primitive.cap,
        work=128 * _values_in(primitive.tiling),
    )


@record.register
def record_hog_scores(primitive: HogScores, recording: Recording) -> None:
    kernel = recording.kernel("hog", "hog_scores")
    work = USUAL_WORK + 64 * _values_in(primitive.tiling) // kernel.group
    recording.launch(kernel, primitive.target.info.size, *primitive.values, primitive.tiling, work=work)


def _values_in(tiling: Tiling) -> int:
    return tiling.height * tiling.width * tiling.depth


def _list_corners(
    primitive: Harris | Fast, scores: Value, threshold: int, only_peaks: bool, recording: Recording
) -> None:
    height, width = primitive.source.info.shape
    recording.spread(
        recording.kernel("corners", "list_corners"),
        height * width,
        *(scores, divisor(width), height, primitive.area, threshold, only_peaks, primitive.entries, primitive.count),
    )
