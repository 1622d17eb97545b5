"""Fields of descriptors that several families share."""

from hypothesis import strategies as st

from schemas import ActivationFunction
from tests.kernels.rounding import STEEP
from tests.kernels.strategies.tensors import (
    moderate,
    outputs,
    real_types,
    shapes,
    small,
)

numbers = st.floats(-4, 4, width=16)
activations = st.fixed_dictionaries(
    {"function": st.sampled_from(ActivationFunction)}, optional={"a": numbers, "b": numbers}
)

widths = st.integers(1, 12) | st.sampled_from([17, 33, 40, 70, 135])
channel_counts = small | st.sampled_from([8, 15, 16, 17, 33, 70])


@st.composite
def axes_of(draw, shape):
    return draw(st.integers(-len(shape), len(shape) - 1))


# Those whose slope is at most 2, so that they pass on an error in their argument without making much more of it.
smooth_activations = st.fixed_dictionaries(
    {"function": st.sampled_from([f for f in ActivationFunction if f not in STEEP])},
    optional={"a": st.sampled_from([0.25, 1.25]), "b": st.sampled_from([-0.5, 0.75])},
)


@st.composite
def along_one_axis(draw, fields):
    shape = draw(shapes([1, 2, 3, 4]))
    x = draw(moderate(draw(real_types), shape))
    return {"input": x}, draw(st.fixed_dictionaries({}, optional={"axis": axes_of(shape)} | fields)) | draw(outputs(x))


@st.composite
def map_sizes(draw):
    """Items, height, width and channels."""
    width = draw(widths)
    return draw(st.integers(1, 2)), draw(st.integers(1, 9)), width, draw(channel_counts if width < 50 else small)


@st.composite
def sliding(draw, sizes, most_padding):
    """(taps, pad_stride_info), given a function from the taps to the most padding."""
    taps, info = [], {"round": draw(st.sampled_from(["FLOOR", "CEIL"]))}
    for size, (axis, *sides) in zip(sizes, [("y", "top", "bottom"), ("x", "left", "right")], strict=True):
        count = draw(st.sampled_from([1, 2, 3, 3, 5]))
        pads = [draw(st.integers(0, most_padding(count))) for _ in sides]
        stride = draw(st.sampled_from([1, 1, 2, 2, 3]))
        overhang = stride - 1 if info["round"] == "CEIL" else 0
        if count > size + sum(pads) + overhang:
            count, pads = size + overhang, [0, 0]
        taps.append(count)
        info |= {f"stride_{axis}": stride} | {f"pad_{s}": p for s, p in zip(sides, pads, strict=True)}
    return taps, info
