import numpy as np
from hypothesis import strategies as st

from schemas import DataType
from tests.kernels.strategies.pictures import (
    PICTURES,
    bordered,
    borders,
    byte_values,
    frames,
    sobel_sizes,
)
from tests.kernels.strategies.tensors import (
    generators,
    lengths,
    small,
    tensors,
)


@st.composite
def threshold(draw):
    fields = dict.fromkeys(["threshold", "upper", "true_value", "false_value"], byte_values | st.sampled_from([0, 255]))
    return draw(bordered(PICTURES, 1))[0], draw(
        st.fixed_dictionaries(fields | {"type": st.sampled_from(["BINARY", "RANGE"])})
    )


@st.composite
def non_linear_filter(draw):
    side, pattern = (
        draw(st.sampled_from([1, 3, 3, 5, 5, 7, 15])),
        draw(st.sampled_from(["BOX", "BOX", "CROSS", "DISK", "OTHER"])),
    )
    inputs, descriptor = draw(bordered(PICTURES, side))
    if pattern == "OTHER":
        mask = draw(generators).integers(0, 2, (side, side))
        mask[0, -1] = 7
        descriptor["mask"] = mask.tolist()
    return inputs, descriptor | {
        "function": draw(st.sampled_from(["MEDIAN", "MEDIAN", "MIN", "MAX"])),
        "mask_size": side,
        "pattern": pattern,
    }


@st.composite
def filter(draw):
    sides, rng = [draw(st.sampled_from([3, 3, 5, 7, 9])) for _ in range(2)], draw(generators)
    inputs, descriptor = draw(bordered(PICTURES, max(sides)))
    descriptor["data_type"] = draw(st.sampled_from(["U8", "U8", "S16"]))
    if draw(st.booleans()):
        return inputs, descriptor | {"kernel": draw(st.sampled_from(["GAUSSIAN", "BOX"])), "size": sides[0]}
    low, high = draw(st.sampled_from([(0, 1), (0, 4), (-3, 4), (0, 60), (-181, 182)]))
    separable, general = np.outer(*(rng.integers(low, high, side) for side in sides)), rng.integers(low, high, sides)
    matrix = draw(st.sampled_from([separable, general, general * 181]))
    scale = draw(st.sampled_from([0, 0, 1, 2, 3, 7, 64, 1000, 2**16, 2**31 - 1]))
    return inputs, descriptor | {"matrix": matrix.tolist(), "scale": scale}


@st.composite
def gradient(draw):
    size = draw(sobel_sizes)
    inputs, border = draw(bordered(PICTURES, size))
    return inputs, border | {"size": size, "kernel": draw(st.sampled_from(["SOBEL", "SCHARR"][: 1 + (size == 3)]))}


@st.composite
def of_gradients(draw, *types):
    data_type, shape = draw(st.sampled_from([DataType.S16, DataType.S32])), (draw(small), draw(lengths))
    x, y = (draw(tensors([data_type], shape)) for _ in range(2))
    x.storage.flat[0] = y.storage.flat[0] = draw(st.sampled_from([0, np.iinfo(data_type.dtype).min]))
    return {"x": x, "y": y}, {"type": draw(st.sampled_from(types))}


@st.composite
def canny_edge(draw):
    size = draw(sobel_sizes)
    inputs, border = draw(bordered([None], size + 2))
    lower, upper = sorted(
        draw(st.sampled_from([0, 60, 240, 300.5, 500, 1e30])) * 13 ** (size // 2 - 1) for _ in range(2)
    )
    norm = draw(st.sampled_from(["L1NORM", "L2NORM"]))
    return inputs, border | {
        "lower_threshold": lower,
        "upper_threshold": upper,
        "gradient_size": size,
        "norm_type": norm,
    }


@st.composite
def gaussian_pyramid(draw):
    descriptor = {"num_levels": draw(st.integers(1, 7)), "scale": draw(st.sampled_from(["HALF", "ORB"]))}
    return {"input": draw(frames(PICTURES))}, descriptor | draw(borders)


REQUESTS = {
    "threshold": threshold(),
    "non_linear_filter": non_linear_filter(),
    "filter": filter(),
    "gradient": gradient(),
    "magnitude": of_gradients("L2NORM", "L1NORM"),
    "phase": of_gradients("SIGNED", "UNSIGNED"),
    "canny_edge": canny_edge(),
    "gaussian_pyramid": gaussian_pyramid(),
}
