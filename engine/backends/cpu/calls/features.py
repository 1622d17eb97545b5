from engine.backends.cpu.calls.filters import sobel_filters
from engine.backends.cpu.recording import Recording, record
from engine.numerics.images import Plane, outside_code
from engine.primitives import Fast, Harris, HogBlocks, HogCells, HogScores, Track


@record.register
def record_harris(primitive: Harris, recording: Recording) -> None:
    recording.call(
        "harris",
        primitive.values,
        source=Plane.of(primitive.source.info),
        area=primitive.area,
        outside=outside_code(primitive.outside),
        block=primitive.block,
        sensitivity=primitive.sensitivity,
        factor=primitive.factor,
        threshold=primitive.threshold,
        **sobel_filters(primitive.size),
    )


@record.register
def record_fast(primitive: Fast, recording: Recording) -> None:
    source = Plane.of(primitive.source.info)
    recording.call(
        "fast",
        primitive.values,
        source=source,
        area=primitive.area,
        threshold=primitive.threshold,
        only_peaks=primitive.only_peaks,
    )


@record.register
def record_track(primitive: Track, recording: Recording) -> None:
    recording.call(
        "track",
        primitive.values,
        old=Plane.of(primitive.old.info),
        new=Plane.of(primitive.new.info),
        count=primitive.points.info.shape[0],
        side=primitive.side,
        iterations=primitive.iterations,
        outside=outside_code(primitive.outside),
        scale=primitive.scale,
        gain=primitive.gain,
        epsilon=primitive.epsilon,
    )


@record.register
def record_hog_cells(primitive: HogCells, recording: Recording) -> None:
    recording.call(
        "hog_cells",
        primitive.values,
        source=Plane.of(primitive.source.info),
        tiling=primitive.tiling,
        bins=primitive.target.info.shape[2],
        folded=primitive.folded,
        outside=outside_code(primitive.outside),
    )


@record.register
def record_hog_blocks(primitive: HogBlocks, recording: Recording) -> None:
    recording.call(
        "hog_blocks", primitive.values, tiling=primitive.tiling, euclidean=primitive.euclidean, cap=primitive.cap
    )


@record.register
def record_hog_scores(primitive: HogScores, recording: Recording) -> None:
    recording.call("hog_scores", primitive.values, tiling=primitive.tiling)
