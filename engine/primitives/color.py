"""Formats and channels of images."""

from dataclasses import dataclass

from engine.numerics.images import Plane
from engine.primitives.base import Primitive, Value, scratch_for_threads
from schemas import Format
from schemas.descriptors.color import ColorDescriptor


@dataclass(frozen=True)
class Recolor(Primitive):
    """From one format to another that differs from it."""

    source: Value
    target: Value
    colors: ColorDescriptor

    @property
    def formats(self) -> tuple[Format, Format]:
        return self.source.info.format or Format.U8, self.target.info.format or Format.U8

    @property
    def scratch_bytes(self) -> int:
        """Two rows of each channel of YUV, on either side."""
        return scratch_for_threads(12 * self.source.info.image_size[1])


@dataclass(frozen=True)
class Extract(Primitive):
    """The bytes of a plane with one channel, whose pixels are 2 to 4 bytes apart."""

    source: Value
    target: Value
    plane: Plane

    @property
    def channel(self) -> int:
        """Which byte of a pixel it takes. Interleaved channels lie in the last plane of the storage."""
        return self.plane.offset - self.source.info.planes[-1].offset


@dataclass(frozen=True)
class Interleave(Primitive):
    """The bytes of 2 to 4 sources in turn, from `offset` bytes into the target. Rows are not padded."""

    target: Value
    sources: tuple[Value, ...]
    offset: int = 0
