"""The matrices between RGB, YUV and grey. A row holds a weight for each of three channels, and a constant."""

from functools import cache

import numpy as np

from schemas import ColorRange, ColorSpace, Format
from schemas.descriptors.color import ColorDescriptor
from schemas.image import YUV
from schemas.values import Array

_RED_AND_BLUE = {ColorSpace.BT709: (0.2126, 0.0722), ColorSpace.BT601: (0.299, 0.114)}


def color_matrix(source: Format | None, target: Format, colors: ColorDescriptor) -> Array:
    """From the first three channels of `source` to those of `target`. Grey is one channel, so one row or weight."""
    return _matrix(source, target, colors.color_space, colors.color_range).copy()


@cache
def _matrix(source: Format | None, target: Format, space: ColorSpace, color_range: ColorRange) -> Array:
    red, blue = _RED_AND_BLUE[space]
    luma = np.array([red, 1 - red - blue, blue, 0])
    black, luma_span, chroma_span = (0, 255, 255) if color_range is ColorRange.FULL else (16, 219, 224)
    rgb = np.eye(4)
    yuv = (
        np.array(
            [
                luma * luma_span,
                (rgb[2] - luma) * chroma_span / (2 - 2 * blue),
                (rgb[0] - luma) * chroma_span / (2 - 2 * red),
                rgb[3] * 255,
            ]
        )
        / 255
    )
    yuv[:3, 3] = black, 128, 128

    def from_rgb(format: Format | None) -> Array:
        return yuv if format in YUV else rgb[[2, 1, 0, 3]] if format is Format.BGR888 else rgb

    to_rgb = rgb[[0, 0, 0, 3]] if source in (None, Format.U8) else np.linalg.inv(from_rgb(source))
    matrix: Array = (luma[None] if target is Format.U8 else from_rgb(target)[:3]) @ to_rgb
    return matrix.round(12)  # Exact zeros let a kernel pass over a channel.


def fixed_matrix(source: Format | None, target: Format, colors: ColorDescriptor) -> list[int]:
    """The same as 3×4 integers for 16-bit lanes, where a·b stands for (a·b + 2^14) >> 15.

    From RGB, a result is the constant plus the rounded sum of (channel << 7)·weight, over 2^7.
    From YUV, it is the constant plus (Y << 7)·weight and each ((chroma − 128) << 7)·weight, shifted down by 5.
    """
    matrix = np.resize(
        color_matrix(source if source in YUV or source is Format.BGR888 else Format.RGB888, target, colors), (3, 4)
    )
    if source in YUV:
        matrix[:, 3] = (matrix[:, 3] + 128 * (matrix[:, 1] + matrix[:, 2]) + 0.5) * 2**5
    matrix[:, :3] *= 2**13 if source in YUV else 2**15
    return [int(x) for x in matrix.round().clip(max=2**15 - 1).ravel()]
