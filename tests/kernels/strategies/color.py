from hypothesis import strategies as st

from schemas.descriptors.color import CONVERTIBLE
from schemas.image import CHANNEL_NAMES, YUV420, YUV422
from tests.kernels.strategies.pictures import colors, even_for, frames, grey, heights
from tests.kernels.strategies.tensors import (
    lengths,
)


@st.composite
def color_convert(draw):
    format = draw(st.sampled_from(CONVERTIBLE))
    x = draw(frames([None, *CONVERTIBLE], even_for(format, draw(heights), draw(lengths))))
    return {"input": x}, {"format": format} | draw(colors)


@st.composite
def channel_extract(draw):
    x = draw(frames(list(CHANNEL_NAMES)))
    return {"input": x}, {"channel": draw(st.sampled_from([*CHANNEL_NAMES[x.info.format], "C1"]))}


@st.composite
def channel_combine(draw):
    format = draw(st.sampled_from(list(CHANNEL_NAMES)))
    height, width = even_for(format, draw(heights), draw(lengths))
    chroma = height >> (format in YUV420), width >> (format in YUV420 + YUV422)
    planes = [draw(grey(chroma if n else (height, width))) for n in range(len(CHANNEL_NAMES[format]))]
    return {f"plane{n}": plane for n, plane in enumerate(planes)}, {"format": format}


REQUESTS = {
    "color_convert": color_convert(),
    "channel_extract": channel_extract(),
    "channel_combine": channel_combine(),
}
