"""Images that vision kernels split into bands, tiles or pieces, and rows of whole vectors, which have fast paths."""

import numpy as np
import pytest

from schemas import Tensor
from tests.kernels.harness import check

pytestmark = pytest.mark.slow

TALL = (1100, 264)  # More than one band for every kernel.
REPLICATE = {"border_mode": "REPLICATE"}


def noise(*shape):
    return np.random.default_rng(1).integers(0, 256, shape, np.uint8)


def patches(height, width):
    return noise(height // 5 + 1, width // 7 + 1).repeat(5, 0).repeat(7, 1)[:height, :width] // 2 + noise(width) // 16


@pytest.mark.parametrize("border", ["CONSTANT", "REPLICATE"])
@pytest.mark.parametrize(("format", "shape"), [("U8", (19, 40)), ("RGB888", (9, 8, 3)), ("RGBA8888", (17, 6, 4))])
def test_3x3_windows_on_rows_of_whole_vectors(format, shape, border):
    pixels, descriptor = noise(*shape), {"border_mode": border, "constant_border_value": 201}
    inputs = {"input": Tensor(pixels, format=format, row_stride=pixels[0].size + 8)}
    for function in "MEDIAN", "MIN", "MAX":
        check("non_linear_filter", inputs, descriptor | {"function": function})
    check("gradient", inputs, descriptor)
    matrix = [[-9, 1, 300], [4, -200, 2], [0, 7, -100]]
    for data_type in "U8", "S16":
        for scale in 1, 7, 16:
            check("filter", inputs, descriptor | {"matrix": matrix, "scale": scale, "data_type": data_type})


@pytest.mark.parametrize(
    ("operator", "descriptor"),
    [
        ("filter", {"kernel": "GAUSSIAN", "size": 5}),
        ("non_linear_filter", {"function": "MAX"} | REPLICATE),
        ("non_linear_filter", {"function": "MEDIAN", "mask_size": 3} | REPLICATE),
        ("gaussian_pyramid", {"num_levels": 3}),
        ("threshold", {"threshold": 70}),
        ("scale", {"width": 300, "height": 901}),
        ("scale", {"width": 132, "height": 550}),
        ("scale", {"width": 290, "height": 950, "interpolation_policy": "AREA"}),
        ("preprocess", {"width": 130, "height": 400, "fit": "LETTERBOX", "format": "U8"}),
        ("warp_affine", {"matrix": [[0.9, 0.1, -20], [-0.2, 1.1, 9]], "width": 600, "height": 130}),
        ("canny_edge", {"lower_threshold": 40, "upper_threshold": 400}),
        ("equalize_histogram", {}),
        ("integral_image", {}),
        ("min_max_location", {"max_locations": 30}),
        ("harris_corners", {"threshold": 1e-5, "min_distance": 9}),
        ("fast_corners", {"threshold": 20}),
    ],
)
def test_bands_meet(operator, descriptor):
    check(operator, {"input": patches(*TALL)}, descriptor)


@pytest.mark.parametrize(
    ("source", "shape", "target"), [("NV12", (600, 256), "BGR888"), ("RGB888", (400, 256, 3), "IYUV")]
)
def test_bands_keep_rows_with_their_chroma(source, shape, target):
    check("color_convert", {"input": Tensor(noise(*shape), format=source)}, {"format": target})


@pytest.mark.parametrize(
    ("source", "shape", "target"),
    [("IYUV", (9, 24), "UYVY422"), ("YUYV422", (3, 8, 2), "RGBA8888"), ("BGR888", (4, 16, 3), "NV21")],
)
def test_colours_on_rows_of_whole_vectors(source, shape, target):
    check("color_convert", {"input": Tensor(noise(*shape), format=source)}, {"format": target})


def test_an_edge_spreads_along_a_line_that_winds_through_all_bands():
    image = np.zeros(TALL, np.uint8)
    for turn, x in enumerate(range(8, 80, 16)):
        image[8:-8, x : x + 8] = 30
        image[slice(8, 16) if turn % 2 else slice(-16, -8), x : x + 16] = 30
    descriptor = {"lower_threshold": 60, "upper_threshold": 300}
    assert not check("canny_edge", {"input": image}, descriptor)["output"].array.any()
    image[500:510, 8:16] = 200
    assert check("canny_edge", {"input": image}, descriptor)["output"].array[300, 60:].any()


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_extremes_that_keep_moving_or_never_do(dtype):
    ramp = (np.arange(300 * 300) // 400).reshape(300, 300).astype(dtype)
    for image in ramp, ramp[::-1], np.full_like(ramp, 7):
        check("min_max_location", {"input": image}, {"max_locations": 500})


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_extremes_at_the_ends_of_the_type(dtype):
    ends = (-np.inf, np.inf) if dtype is np.float32 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for values in ends, (*ends, 9), (ends[0], 9), (9, ends[1]), ends[:1], ends[1:], (8, 9):
        image = np.random.default_rng(0).choice(np.array(values, dtype), (601, 701))
        check("min_max_location", {"input": image}, {"max_locations": 9})


def test_a_window_of_flow_may_be_wide():
    old = patches(120, 140)
    inputs = {"old_image": old, "new_image": np.roll(old, 1, 1), "keypoints": np.float32([[70, 60.5, 0, 0, 0, 1, 0]])}
    descriptor = {"num_levels": 1, "window_dimension": 41, "termination": "TERM_CRITERIA_EPSILON", "epsilon": 1e-6}
    (point,) = check("optical_flow", inputs, descriptor)["keypoints"]
    assert (point["x"], point["y"]) == pytest.approx((71, 60.5), abs=0.01)
