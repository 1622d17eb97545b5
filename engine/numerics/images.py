"""Where the pixels of an image lie in its storage."""

from typing import NamedTuple

from schemas import Format, TensorInfo
from schemas.image import YUV, YUV422


class Plane(NamedTuple):
    """Rows of pixels, each of some neighbouring channels. `offset`, `step` and `stride` count bytes."""

    offset: int
    height: int
    width: int
    channels: int
    step: int
    stride: int

    @classmethod
    def of(cls, info: TensorInfo) -> "Plane":
        """All of a tensor [H, W] or [H, W, C]."""
        height, width, channels = (*info.shape, 1)[:3]
        return cls(0, height, width, channels, channels * info.itemsize, info.nbytes // height)

    @property
    def length(self) -> int:
        """The elements in a row."""
        return self.width * self.channels


def channel_planes(info: TensorInfo) -> list[Plane]:
    """C0, C1 and so on, of a U8 image in any format."""
    format, (height, width) = info.format, info.image_size
    if format not in YUV:
        pixels = Plane.of(info)
        return [pixels._replace(offset=channel, channels=1) for channel in range(pixels.channels)]
    if format in YUV422:
        y, u, v = (0, 1, 3) if format is Format.YUYV422 else (1, 0, 2)
        stride = info.row_pitch
        return [Plane(y, height, width, 1, 2, stride), *(Plane(at, height, width // 2, 1, 4, stride) for at in (u, v))]
    planes = [Plane(rows.offset, rows.height, rows.length, 1, 1, rows.stride) for rows in info.planes]
    if len(planes) == 3:
        return planes
    luma, pairs = planes
    first = pairs._replace(width=width // 2, step=2)
    second = first._replace(offset=first.offset + 1)
    return [luma, first, second] if format is Format.NV12 else [luma, second, first]


def stored_planes(info: TensorInfo) -> list[Plane]:
    """The fewest planes that make up an image. Those of 4:2:2 leave gaps for each other."""
    if info.format not in YUV:
        return [Plane.of(info)]
    y, u, v = channel_planes(info)
    return [y, min(u, v)._replace(channels=2)] if info.format in (Format.NV12, Format.NV21) else [y, u, v]


def outside_code(outside: int | None) -> int:
    """A border's constant as kernels take it, with −1 for the nearest pixel."""
    return -1 if outside is None else outside
