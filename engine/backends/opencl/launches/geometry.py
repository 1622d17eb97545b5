from collections.abc import Sequence

import numpy as np

from engine.backends.opencl.arguments import halves_among, type_code
from engine.backends.opencl.programs import Kernel
from engine.backends.opencl.recording import USUAL_WORK, Argument, Recording, divisor, record
from engine.numerics.affine import Affine
from engine.numerics.images import Plane, outside_code
from engine.numerics.taps import Method
from engine.primitives import AlignRegions, Area, Preprocess, Resize, SampleGrid, Sampling, Value, Warp
from engine.primitives.geometry import CropBoxes, Standardizing
from schemas import DataType, Fit, GridPadding, PoolingType


@record.register
def record_resize(primitive: Resize, recording: Recording) -> None:
    into, (table, (how,)) = primitive.into, _tabulate(primitive.source, [primitive.sampling], recording)
    recording.spread(
        _resizing_kernel("resize", primitive.target, recording),
        primitive.count * into.height * into.length,
        *(primitive.source, primitive.target, type_code(primitive.source), table, how, into, primitive.constant),
        *map(divisor, (into.length, into.channels, into.height)),
        *(
            primitive.count,
            (primitive.source.info.nbytes // primitive.count, primitive.target.info.nbytes // primitive.count),
        ),
        work=_work_of(primitive.sampling),
    )


@record.register
def record_preprocess(primitive: Preprocess, recording: Recording) -> None:
    (height, width), (top, left), first = primitive.stored.size, primitive.corner, primitive.samplings[0]
    table, hows = _tabulate(primitive.source, primitive.samplings, recording)
    recording.spread(
        _resizing_kernel("preprocess", primitive.target, recording),
        height * width,
        *(primitive.source, primitive.target, table),
        *(3 * hows)[:3],
        len(hows),
        *(Area(top, top + len(first.rows), left, left + len(first.columns)), divisor(width), height),
        *_standardizing(primitive.target, primitive.stored, recording),
        work=sum(map(_work_of, primitive.samplings)),
    )


@record.register
def record_crop_boxes(primitive: CropBoxes, recording: Recording) -> None:
    how, frame, count = primitive.how, primitive.source.info.image_size, primitive.boxes.info.shape[0]
    policy = ("NEAREST_NEIGHBOR", "BILINEAR", "BICUBIC", "AREA").index(how.interpolation_policy)
    # A wide filter reads each pixel of its box a few times.
    taps = 16 * (1 + frame[0] // how.height) * (1 + frame[1] // how.width) if how.antialias or policy == 3 else 16
    recording.spread(
        recording.kernel("crop_boxes", "crop_boxes", HALVES=halves_among([primitive.target])),
        count * how.height * how.width,
        *primitive.values,
        *(recording.constant(primitive.planes, DataType.S32), len(primitive.planes)),
        frame,
        *(list(Fit).index(how.fit), policy, int(how.antialias)),
        *(divisor(how.width), divisor(how.height)),
        count,
        *_standardizing(primitive.target, primitive.stored, recording),
        work=16 * taps,
    )


def _standardizing(target: Value, stored: Standardizing, recording: Recording) -> tuple[Argument, ...]:
    """The arguments that STANDARDIZING declares."""
    channels, affine = len(stored.matrix), Affine.of(stored.stored_as)
    return (
        type_code(target),
        recording.constant(np.column_stack([stored.matrix, stored.means, stored.factors])),
        channels,
        float(stored.pad),
        int(stored.rounds),
        (channels, 1) if stored.channels_last else (1, stored.size[0] * stored.size[1]),
        np.array([affine.scales.item(), affine.offsets.item()], np.float32),
    )


@record.register
def record_warp(primitive: Warp, recording: Recording) -> None:
    height, width = primitive.target.info.shape[:2]
    map_x, map_y = primitive.maps or (None, None)
    matrix = np.eye(4, dtype=np.float32)
    matrix[: len(primitive.matrix) // 3, :3] = np.reshape(primitive.matrix, (-1, 3))
    recording.spread(
        recording.kernel("warp", "warp"),
        height * width,
        *(primitive.source, primitive.target, Plane.of(primitive.source.info), map_x, map_y, matrix),
        *(primitive.bilinear, outside_code(primitive.outside), primitive.nowhere, divisor(width), height),
    )


def _work_of(sampling: Sampling) -> int:
    return USUAL_WORK + 16 * sampling.rows.each * sampling.columns.each


def _resizing_kernel(name: str, target: Value, recording: Recording) -> Kernel:
    return recording.kernel("resize", name, HALVES=halves_among([target]))


def _tabulate(
    source: Value, samplings: Sequence[Sampling], recording: Recording
) -> tuple[Value, list[tuple[int, ...]]]:
    """All their taps in one table, and a Sampling of resize.cl for each."""
    parts, hows, filled = [], [], 0
    for sampling in samplings:
        how: tuple[int, ...] = (*sampling.plane, list(Method).index(sampling.method(source)))
        for taps in sampling.rows, sampling.columns:
            how, filled = (*how, filled, taps.each), filled + taps.indices.size
            parts.append(np.dstack([taps.indices, taps.weights.astype(np.float32).view(np.int32)]).ravel())
        hows.append(how)
    return recording.constant(np.concatenate(parts), DataType.S32), hows


@record.register
def record_sample_grid(primitive: SampleGrid, recording: Recording) -> None:
    maps, size, how = primitive.source.info.shape, primitive.target.info.size, primitive.how
    recording.spread(
        recording.kernel("sampling", "sample_grid"),
        size,
        *primitive.values,
        *(maps, divisor(maps[3]), divisor(primitive.positions)),
        *(primitive.taps, list(GridPadding).index(how.padding_mode), how.align_corners, size),
        work=USUAL_WORK + 64 * primitive.taps**2,
    )


@record.register
def record_align_regions(primitive: AlignRegions, recording: Recording) -> None:
    maps, size, how = primitive.source.info.shape, primitive.target.info.size, primitive.how
    recording.spread(
        recording.kernel("sampling", "align_regions"),
        size,
        *primitive.values,
        maps,
        *map(divisor, (maps[3], how.pooled_height, how.pooled_width)),
        *(float(how.spatial_scale), how.aligned, how.sampling_ratio, how.pool_type is PoolingType.MAX, size),
        work=USUAL_WORK * (1 + how.samples_within(*maps[1:3])),
    )
