"""Images, and what the vision operators say of them."""

import numpy as np
from hypothesis import strategies as st

from schemas import BorderMode, Format, InterpolationPolicy, Tensor
from schemas.image import RGB, YUV420, YUV422, image_shape
from tests.kernels.strategies.tensors import (
    generators,
    lengths,
    padded,
    paddings,
)

byte_values = st.integers(0, 255)
heights = st.integers(1, 14)
sobel_sizes = st.sampled_from([3, 3, 5, 7])
policies = st.sampled_from(InterpolationPolicy)
borders = st.fixed_dictionaries({"border_mode": st.sampled_from(BorderMode), "constant_border_value": byte_values})
colors = st.fixed_dictionaries(
    {"color_space": st.sampled_from(["BT709", "BT601"]), "color_range": st.sampled_from(["FULL", "LIMITED"])}
)


def even_for(format, height, width):
    return height + height % 2 * (format in YUV420), width + width % 2 * (format in YUV420 + YUV422)


def with_padding(draw, pixels, **fields):
    """Sometimes with padded rows, whose padding is not zeros."""
    x = Tensor(pixels.astype(np.uint8), **fields)
    return x if draw(st.integers(0, 2)) else padded(x, draw(paddings))


@st.composite
def frames(draw, formats, size=None, least=1):
    """Noise, the extremes, or patches that tie."""
    format, rng = draw(st.sampled_from(formats)), draw(generators)
    height, width = size or (least - 1 + draw(heights), least - 1 + draw(lengths))
    shape = image_shape(format, *even_for(format, height, width), "")
    kind = draw(st.sampled_from(["noise", "noise", "extremes", "patches"]))
    pixels = rng.integers(0, 256, shape)
    if kind == "extremes":
        pixels = 255 * (pixels > draw(st.sampled_from([10, 128])))
    elif kind == "patches":
        pixels = pixels[np.arange(shape[0]) // 3][:, np.arange(shape[1]) // 5] // 64 * 60
    return with_padding(draw, pixels, format=format)


def grey(size=None, least=1):
    return frames([None, Format.U8], size, least)


@st.composite
def bordered(draw, formats, side):
    """An image that has room for a window of `side` where it needs that, and a border."""
    border = draw(borders)
    x = draw(frames(formats, least=side if border["border_mode"] == "UNDEFINED" else 1))
    height, width = x.info.image_size
    if min(height, width) > side and not draw(st.integers(0, 3)):
        region = {"anchor": (draw(st.integers(0, 1)), 1), "shape": (height - 1, width - 1)}
        x = Tensor.wrap(x.info.replace(valid_region=region), x.storage)
    return {"input": x}, border


PICTURES = [None, None, *RGB]


@st.composite
def of_grey(draw, required, optional=None, least=1):
    return {"input": draw(grey(least=least))}, draw(st.fixed_dictionaries(required, optional=optional))


def waves(rng, height, width, dx=0.0, dy=0.0):
    """Smooth enough to track, and moved by (dx, dy)."""
    y, x = np.ogrid[:height, :width]
    angles, phases = rng.uniform(0, 7, (2, 12))
    parts = (
        np.sin((0.1 + k / 25) * (np.cos(a) * (x - dx) + np.sin(a) * (y - dy)) + p)
        for k, (a, p) in enumerate(zip(angles, phases, strict=True))
    )
    return (128 + 18 * sum(parts)).clip(0, 255).round()
