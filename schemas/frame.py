"""A frame on its way to `preprocess`."""

from typing import Any

from schemas.descriptors.color import ColorRange, ColorSpace
from schemas.tensor_info import TensorInfo


class FrameInfo(TensorInfo):
    """With what its sender or its decoder knows besides. Only `preprocess` may be given one."""

    color_space: ColorSpace | None = None
    """This and the range overrule the descriptor's."""
    color_range: ColorRange | None = None
    reduction: int = 1
    """How many of the full frame's pixels lie along each side of one of these."""
    full_size: tuple[int, int] | None = None
    """The full frame's height and width, if this is reduced."""

    def replace(self, /, **changes: Any) -> "FrameInfo":
        return FrameInfo.parse(dict(self) | changes)
