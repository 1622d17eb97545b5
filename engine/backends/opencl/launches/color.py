from engine.backends.opencl.recording import Recording, divide_up, divisor, record
from engine.numerics.colors import fixed_matrix
from engine.numerics.images import Plane, channel_planes
from engine.primitives import Extract, Interleave, Recolor
from schemas import Format, TensorInfo
from schemas.image import YUV


@record.register
def record_recolor(primitive: Recolor, recording: Recording) -> None:
    (source, target), (height, width) = primitive.formats, primitive.source.info.image_size
    name, per_row, sides = "recolor_pairs", divide_up(width, 2), [_planes(image.info) for image in primitive.values]
    macros: dict[str, object] = {"FROM_YUV": int(source in YUV), "TO_YUV": int(target in YUV)}
    if width % 8 == 0 and all(_is_aligned(plane, width) for planes in sides for plane in planes):
        layouts = (",".join(map(str, (y.step, u.step, *_halvings(y, u)))) for y, u, _ in sides)
        macros |= dict(zip(("FROM", "TO"), layouts, strict=True))
        name, per_row = "recolor", width // 8
    recording.spread(
        recording.kernel(name, name, **macros),
        divide_up(height, 2) * per_row,
        *primitive.values,
        *((*y, *u, *v, *_halvings(y, u)) for y, u, v in sides),
        (*fixed_matrix(source, target, primitive.colors), 0, 0, 0, 0),
        *(Format.BGR888 in primitive.formats, divisor(per_row)),
    )


@record.register
def record_extract(primitive: Extract, recording: Recording) -> None:
    plane, channel, per_row = primitive.plane, primitive.channel, divide_up(primitive.plane.width, 8)
    recording.spread(
        recording.kernel("channels", "extract_channel"),
        plane.height * per_row,
        *(primitive.source, primitive.target, plane._replace(offset=plane.offset - channel), channel, divisor(per_row)),
    )


@record.register
def record_interleave(primitive: Interleave, recording: Recording) -> None:
    size = primitive.sources[0].info.size
    recording.spread(
        recording.kernel("channels", "combine_channels"),
        divide_up(size, 8),
        *(primitive.target, primitive.offset, len(primitive.sources), size, *(*primitive.sources, None, None)[:4]),
    )


def _planes(info: TensorInfo) -> list[Plane]:
    return channel_planes(info) if info.format in YUV else 3 * [Plane.of(info)]


def _is_aligned(plane: Plane, width: int) -> bool:
    """Whether rows start at whole vectors. Eight pixels take only four bytes of IYUV's chroma."""
    return plane.stride % (4 if plane.width * plane.step < width else 8) == 0


def _halvings(y: Plane, u: Plane) -> tuple[int, int]:
    return int(u.width < y.width), int(u.height < y.height)
