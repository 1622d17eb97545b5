import numpy as np
from hypothesis import strategies as st

from schemas import KeyPoint
from tests.kernels.strategies.pictures import (
    bordered,
    borders,
    grey,
    of_grey,
    sobel_sizes,
    waves,
    with_padding,
)
from tests.kernels.strategies.tensors import (
    generators,
    small,
)


@st.composite
def harris_corners(draw):
    inputs, border = draw(bordered([None], 9))
    fields = {"threshold": st.sampled_from([0, 1e-5, 1e-3]), "min_distance": st.sampled_from([0, 2, 7.5])}
    optional = {"gradient_size": sobel_sizes, "block_size": sobel_sizes, "sensitivity": st.sampled_from([0, 0.15])}
    return inputs, border | draw(st.fixed_dictionaries(fields, optional=optional))


@st.composite
def optical_flow(draw):
    seed, size = draw(st.integers(0, 99)), (draw(st.integers(20, 70)), draw(st.integers(20, 90)))
    rng, count = np.random.default_rng(seed), draw(st.integers(0, 12))
    shift = rng.uniform(-1, 1, 2)
    old, new = (with_padding(draw, waves(np.random.default_rng(seed), *size, *by)) for by in ((0, 0), shift))
    points = rng.uniform(-2, 1, (count, len(KeyPoint.columns))).astype(np.float32)
    points[:, :2], points[:, 5] = rng.uniform(-1, size[::-1], (count, 2)), rng.random(count) < 0.9
    inputs = {"old_image": old, "new_image": new, "keypoints": points}
    if draw(st.booleans()):
        inputs["estimates"] = points + np.float32([*shift, 0, 0, 0, 0, 0])
        inputs["estimates"][:1, 5] = 0
    fields = {
        "num_levels": st.sampled_from([1, 2, 2, 9]),
        "window_dimension": st.sampled_from([1, 9, 15, 17, 21]),
        "termination": st.sampled_from([f"TERM_CRITERIA_{name}" for name in ("EPSILON", "ITERATIONS", "BOTH")]),
        "epsilon": st.sampled_from([1e-5, 0.01]),
        "num_iterations": st.sampled_from([0, 1, 10]),
    }
    return inputs, draw(st.fixed_dictionaries(fields)) | draw(borders)


@st.composite
def hog(draw, detect):
    cell = np.array([draw(st.sampled_from([1, 3, 4, 8])) for _ in range(2)])
    block, stride, blocks = (np.array([draw(st.integers(1, most)) for _ in range(2)]) for most in (3, 2, 3))
    sizes = {
        "cell_size": cell,
        "block_size": cell * block,
        "block_stride": cell * stride,
        "detection_window_size": cell * (block + stride * (blocks - 1)),
    }
    info = {name: {"height": int(height), "width": int(width)} for name, (height, width) in sizes.items()} | {
        "num_bins": draw(st.sampled_from([1, 2, 9, 9, 18])),
        "normalization_type": draw(st.sampled_from(["L2HYS_NORM", "L2_NORM", "L1_NORM"])),
        "phase_type": draw(st.sampled_from(["SIGNED", "UNSIGNED"])),
    }
    size = cell * block + (draw(st.integers(0, 20)), draw(st.integers(0, 140)))
    inputs, descriptor = {"input": draw(grey(tuple(map(int, size))))}, {"hog_info": info} | draw(borders)
    if not detect:
        return inputs, descriptor
    weights = draw(generators).standard_normal((block * blocks).prod() * info["num_bins"] + 1)
    inputs["weights"] = (weights / np.linalg.norm(weights)).astype(np.float32)
    steps = {"height": int(cell[0] * stride[0]), "width": int(2 * cell[1] * stride[1])}
    # These scales blend by halves, which every back end rounds alike. All windows pass, so no score is near the line.
    scales = [1, 1e6] + [2] * bool((size % 2 == 0).all())
    optional = {"scales": st.just(scales), "idx_class": small, "detection_window_stride": st.just(steps)}
    return inputs, descriptor | draw(st.fixed_dictionaries({"threshold": st.just(-100)}, optional=optional))


REQUESTS = {
    "harris_corners": harris_corners(),
    "fast_corners": of_grey(
        {"threshold": st.sampled_from([1, 30, 59, 60, 254, 255]), "nonmax_suppression": st.booleans()}, least=5
    ),
    "optical_flow": optical_flow(),
    "hog_descriptor": hog(detect=False),
    "hog_detect": hog(detect=True),
}
