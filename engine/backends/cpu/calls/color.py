from engine.backends.cpu.recording import Arguments, Recording, record
from engine.numerics.colors import fixed_matrix
from engine.numerics.images import Plane, channel_planes
from engine.primitives import Extract, Interleave, Recolor
from schemas import Format, TensorInfo
from schemas.image import YUV


@record.register
def record_recolor(primitive: Recolor, recording: Recording) -> None:
    source, target = primitive.formats
    arguments = _planes("source", primitive.source.info) | _planes("target", primitive.target.info)
    matrix = fixed_matrix(source, target, primitive.colors)
    if source in YUV and target is Format.BGR888:  # The kernel's first result reads V, and its last U.
        arguments["source1"], arguments["source2"] = arguments["source2"], arguments["source1"]
        matrix[1::4], matrix[2::4] = matrix[2::4], matrix[1::4]
    kernel = "_to_".join("yuv" if format in YUV else "rgb" for format in primitive.formats)
    recording.call(kernel, primitive.values, matrix=matrix, swap=Format.BGR888 in primitive.formats, **arguments)


@record.register
def record_extract(primitive: Extract, recording: Recording) -> None:
    recording.call("extract_channel", primitive.values, source=primitive.plane, channel=primitive.channel)


@record.register
def record_interleave(primitive: Interleave, recording: Recording) -> None:
    size = primitive.sources[0].info.size
    recording.call("combine_channels", primitive.values, [primitive.offset], size=size, channels=len(primitive.sources))


def _planes(side: str, info: TensorInfo) -> Arguments:
    if info.format in YUV:
        return {f"{side}{index}": plane for index, plane in enumerate(channel_planes(info))}
    return {side: Plane.of(info)}
