import numpy as np

from engine.backends.opencl.launches import record
from engine.backends.opencl.launches.filters import gradients
from engine.backends.opencl.recording import Recording, divisor
from engine.numerics.images import Plane, outside_code
from engine.primitives import Fast, Harris, HogBlocks, HogCells, HogScores, Track, Value


@record.register
def record_harris(step: Harris, recording: Recording) -> None:
    size = step.source.info.size
    scores, found = recording.scratch(4 * size), gradients(step.source, step.size, step.outside, recording)
    recording.spread(
        recording.kernel("corners", "score_harris"),
        size,
        *(*found, step.block // 2, step.outside is None, step.sensitivity, step.factor, scores, step.count),
    )
    _list_corners(step, scores, int(np.float32(abs(step.threshold)).view(np.int32)), True, recording)


@record.register
def record_fast(step: Fast, recording: Recording) -> None:
    plane, size = Plane.of(step.source.info), step.source.info.size
    scores = recording.scratch(4 * size)
    kernel = recording.kernel("corners", "score_fast")
    recording.spread(kernel, size, step.source, plane, divisor(plane.width), scores, step.count)
    _list_corners(step, scores, step.threshold, step.only_peaks, recording)


@record.register
def record_track(step: Track, recording: Recording) -> None:
    count = step.points.info.shape[0]
    recording.launch(
        recording.kernel("track", "track"),
        count,
        *(step.old, Plane.of(step.old.info), step.new, Plane.of(step.new.info), step.points, step.guesses, step.target),
        *(count, step.scale, step.gain, step.side, step.iterations, step.epsilon, outside_code(step.outside)),
    )


@record.register
def record_hog_cells(step: HogCells, recording: Recording) -> None:
    rows, columns, bins = step.target.info.shape
    recording.spread(
        recording.kernel("hog", "hog_cells"),
        rows * columns,
        *step.values,
        *(step.tiling, Plane.of(step.source.info), bins, step.folded, outside_code(step.outside)),
    )


@record.register
def record_hog_blocks(step: HogBlocks, recording: Recording) -> None:
    kernel, blocks = recording.kernel("hog", "hog_blocks"), step.tiling.rows * step.tiling.columns
    recording.spread(kernel, blocks, *step.values, step.tiling, step.euclidean, step.cap)


@record.register
def record_hog_scores(step: HogScores, recording: Recording) -> None:
    recording.launch(recording.kernel("hog", "hog_scores"), step.target.info.size, *step.values, step.tiling)


def _list_corners(step: Harris | Fast, scores: Value, threshold: int, only_peaks: bool, recording: Recording) -> None:
    height, width = step.source.info.shape
    recording.spread(
        recording.kernel("corners", "list_corners"),
        height * width,
        *(scores, divisor(width), height, step.area, threshold, only_peaks, step.entries, step.count),
    )
