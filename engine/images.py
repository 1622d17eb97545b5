"""Where the pixels of an image lie in its storage."""

from typing import NamedTuple

from schemas import Format, TensorInfo
from schemas.image import YUV, YUV420, YUV422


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
    stride = info.nbytes // info.rows[0]
    if format in YUV422:
        y, u, v = (0, 1, 3) if format is Format.YUYV422 else (1, 0, 2)
        return [Plane(y, height, width, 1, 2, stride), *(Plane(at, height, width // 2, 1, 4, stride) for at in (u, v))]
    luma, end = Plane(0, height, width, 1, 1, stride), height * stride
    if format not in YUV420:
        return [luma, luma._replace(offset=end), luma._replace(offset=2 * end)]
    if format is Format.IYUV:
        return [luma, *(Plane(at, height // 2, width // 2, 1, 1, stride // 2) for at in (end, end + end // 4))]
    offsets = (end, end + 1) if format is Format.NV12 else (end + 1, end)
    return [luma, *(Plane(at, height // 2, width // 2, 1, 2, stride) for at in offsets)]


def stored_planes(info: TensorInfo) -> list[Plane]:
    """The fewest planes that make up an image. Those of 4:2:2 leave gaps for each other."""
    if info.format not in YUV:
        return [Plane.of(info)]
    y, u, v = channel_planes(info)
    return [y, min(u, v)._replace(channels=2)] if info.format in (Format.NV12, Format.NV21) else [y, u, v]


def outside_code(outside: int | None) -> int:
    """A border's constant as kernels take it, with −1 for the nearest pixel."""
    return -1 if outside is None else outside
