from engine.backends.cpu.calls import record
from engine.backends.cpu.calls.filters import sobel_filters
from engine.backends.cpu.recording import Recording
from engine.numerics.images import Plane, outside_code
from engine.primitives import Fast, Harris, HogBlocks, HogCells, HogScores, Track


@record.register
def record_harris(step: Harris, recording: Recording) -> None:
    recording.call(
        "harris",
        step.values,
        source=Plane.of(step.source.info),
        area=step.area,
        outside=outside_code(step.outside),
        block=step.block,
        sensitivity=step.sensitivity,
        factor=step.factor,
        threshold=step.threshold,
        **sobel_filters(step.size),
    )


@record.register
def record_fast(step: Fast, recording: Recording) -> None:
    source = Plane.of(step.source.info)
    recording.call(
        "fast", step.values, source=source, area=step.area, threshold=step.threshold, only_peaks=step.only_peaks
    )


@record.register
def record_track(step: Track, recording: Recording) -> None:
    recording.call(
        "track",
        step.values,
        old=Plane.of(step.old.info),
        new=Plane.of(step.new.info),
        count=step.points.info.shape[0],
        side=step.side,
        iterations=step.iterations,
        outside=outside_code(step.outside),
        scale=step.scale,
        gain=step.gain,
        epsilon=step.epsilon,
    )


@record.register
def record_hog_cells(step: HogCells, recording: Recording) -> None:
    recording.call(
        "hog_cells",
        step.values,
        source=Plane.of(step.source.info),
        tiling=step.tiling,
        bins=step.target.info.shape[2],
        folded=step.folded,
        outside=outside_code(step.outside),
    )


@record.register
def record_hog_blocks(step: HogBlocks, recording: Recording) -> None:
    recording.call("hog_blocks", step.values, tiling=step.tiling, euclidean=step.euclidean, cap=step.cap)


@record.register
def record_hog_scores(step: HogScores, recording: Recording) -> None:
    recording.call("hog_scores", step.values, tiling=step.tiling)
