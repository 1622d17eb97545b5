from engine.cpu.calls import record
from engine.cpu.calls.filters import sobel_filters
from engine.cpu.recording import Recording
from engine.images import Plane, outside_code
from engine.primitives import Fast, Harris, HogBlocks, HogCells, HogScores, Track


@record.register
def _(step: Harris, recording: Recording) -> None:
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
def _(step: Fast, recording: Recording) -> None:
    source = Plane.of(step.source.info)
    recording.call(
        "fast", step.values, source=source, area=step.area, threshold=step.threshold, only_peaks=step.only_peaks
    )


@record.register
def _(step: Track, recording: Recording) -> None:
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
def _(step: HogCells, recording: Recording) -> None:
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
def _(step: HogBlocks, recording: Recording) -> None:
    recording.call("hog_blocks", step.values, tiling=step.tiling, euclidean=step.euclidean, cap=step.cap)


@record.register
def _(step: HogScores, recording: Recording) -> None:
    recording.call("hog_scores", step.values, tiling=step.tiling)
