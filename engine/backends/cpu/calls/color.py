from engine.backends.cpu.calls import record
from engine.backends.cpu.recording import Arguments, Recording
from engine.numerics.colors import fixed_matrix
from engine.numerics.images import Plane, channel_planes
from engine.primitives import Extract, Interleave, Recolor
from schemas import Format, TensorInfo
from schemas.image import YUV


@record.register
def record_recolor(step: Recolor, recording: Recording) -> None:
    source, target = step.formats
    arguments = _planes("source", step.source.info) | _planes("target", step.target.info)
    matrix = fixed_matrix(source, target, step.colors)
    if source in YUV and target is Format.BGR888:  # The kernel's first result reads V, and its last U.
        arguments["source1"], arguments["source2"] = arguments["source2"], arguments["source1"]
        matrix[1::4], matrix[2::4] = matrix[2::4], matrix[1::4]
    kernel = "_to_".join("yuv" if format in YUV else "rgb" for format in step.formats)
    recording.call(kernel, step.values, matrix=matrix, swap=Format.BGR888 in step.formats, **arguments)


@record.register
def record_extract(step: Extract, recording: Recording) -> None:
    recording.call("extract_channel", step.values, source=step.plane, channel=step.channel)


@record.register
def record_interleave(step: Interleave, recording: Recording) -> None:
    size = step.sources[0].info.size
    recording.call("combine_channels", step.values, [step.offset], size=size, channels=len(step.sources))


def _planes(side: str, info: TensorInfo) -> Arguments:
    if info.format in YUV:
        return {f"{side}{index}": plane for index, plane in enumerate(channel_planes(info))}
    return {side: Plane.of(info)}
