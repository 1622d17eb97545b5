import numpy as np

from engine.colors import fixed_matrix
from engine.images import Plane, channel_planes
from engine.opencl.launches import record
from engine.opencl.recording import Recording, divide_up, divisor
from engine.primitives import Extract, Interleave, Recolor
from schemas import Format, TensorInfo
from schemas.image import YUV
from schemas.values import Array


@record.register
def _(step: Recolor, recording: Recording) -> None:
    (source, target), (height, width) = step.formats, step.source.info.image_size
    per_row = divide_up(width, 8)
    recording.spread(
        recording.kernel("recolor", "recolor", FROM_YUV=int(source in YUV), TO_YUV=int(target in YUV)),
        divide_up(height, 2) * per_row,
        *(step.source, step.target, _planes(step.source.info), _planes(step.target.info)),
        (*fixed_matrix(source, target, step.colors), 0, 0, 0, 0),
        *(Format.BGR888 in step.formats, divisor(per_row)),
    )


@record.register
def _(step: Extract, recording: Recording) -> None:
    plane, per_row = step.plane, divide_up(step.plane.width, 8)
    channel = plane.offset % plane.stride
    recording.spread(
        recording.kernel("channels", "extract_channel"),
        plane.height * per_row,
        *(step.source, step.target, plane._replace(offset=plane.offset - channel), channel, divisor(per_row)),
    )


@record.register
def _(step: Interleave, recording: Recording) -> None:
    size = step.sources[0].info.size
    recording.spread(
        recording.kernel("channels", "combine_channels"),
        divide_up(size, 8),
        *(step.target, step.offset, len(step.sources), size, *(*step.sources, None, None)[:4]),
    )


def _planes(info: TensorInfo) -> Array:
    return np.array(channel_planes(info) if info.format in YUV else 3 * [Plane.of(info)], np.int32)
