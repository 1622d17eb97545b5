from collections.abc import Sequence

import numpy as np

from engine.backends.opencl.arguments import type_code
from engine.backends.opencl.launches import record
from engine.backends.opencl.programs import Kernel
from engine.backends.opencl.recording import Recording, divisor
from engine.numerics.affine import Affine
from engine.numerics.images import Plane, outside_code
from engine.numerics.taps import Method
from engine.primitives import Area, Preprocess, Resize, Sampling, Value, Warp
from schemas import DataType


@record.register
def record_resize(step: Resize, recording: Recording) -> None:
    into, (table, (how,)) = step.into, _tabulate(step.source, [step.sampling], recording)
    recording.spread(
        _resizing_kernel("resize", step.target, recording),
        step.count * into.height * into.length,
        *(step.source, step.target, type_code(step.source), table, how, into, step.constant),
        *map(divisor, (into.length, into.channels, into.height)),
        *(step.count, (step.source.info.nbytes // step.count, step.target.info.nbytes // step.count)),
    )


@record.register
def record_preprocess(step: Preprocess, recording: Recording) -> None:
    (height, width), (top, left), first = step.size, step.corner, step.samplings[0]
    table, hows = _tabulate(step.source, step.samplings, recording)
    channels, affine = len(step.matrix), Affine.of(step.stored_as)
    recording.spread(
        _resizing_kernel("preprocess", step.target, recording),
        height * width,
        *(step.source, step.target, type_code(step.target), table),
        *(3 * hows)[:3],
        len(hows),
        *(recording.constant(np.column_stack([step.matrix, step.means, step.factors])), channels, float(step.pad)),
        *(Area(top, top + len(first.rows), left, left + len(first.columns)), divisor(width), height),
        (channels, 1) if step.channels_last else (1, height * width),
        np.array([affine.scales.item(), affine.offsets.item()], np.float32),
    )


@record.register
def record_warp(step: Warp, recording: Recording) -> None:
    height, width = step.target.info.shape[:2]
    map_x, map_y = step.maps or (None, None)
    matrix = np.eye(4, dtype=np.float32)
    matrix[: len(step.matrix) // 3, :3] = np.reshape(step.matrix, (-1, 3))
    recording.spread(
        recording.kernel("warp", "warp"),
        height * width,
        *(step.source, step.target, Plane.of(step.source.info), map_x, map_y, matrix),
        *(step.bilinear, outside_code(step.outside), step.nowhere, divisor(width), height),
    )


def _resizing_kernel(name: str, target: Value, recording: Recording) -> Kernel:
    return recording.kernel("resize", name, HALVES=int(target.info.data_type is DataType.F16))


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
