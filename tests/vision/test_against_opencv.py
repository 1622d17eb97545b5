"""On real photos, wherever OpenCV defines the same thing. It rounds where opserve's filters truncate."""

import cv2
import numpy as np
import pytest
from PIL import Image

from schemas import Tensor

EDGE, REPLICATE = {"borderType": cv2.BORDER_REPLICATE}, {"border_mode": "REPLICATE"}
VIDEO = {"color_space": "BT601", "color_range": "LIMITED"}


def assert_within(outputs, expected, steps=0, name="output"):
    np.testing.assert_allclose(outputs[name].array.astype(float), expected, 0, steps)


@pytest.mark.parametrize("format", ["NV12", "NV21", "IYUV", "YUYV422", "UYVY422"])
def test_camera_formats(run, rgb, format):
    frame = run("color_convert", Tensor(rgb, format="RGB888"), format=format, **VIDEO)["output"]
    expected = cv2.cvtColor(frame.array, getattr(cv2, f"COLOR_YUV2RGB_{format.removesuffix('422')}"))
    assert_within(run("color_convert", frame, format="RGB888", **VIDEO), expected, 1)
    assert np.abs(expected.astype(int) - rgb).mean() < 2.5


def test_grey(run, rgb):
    outputs = run("color_convert", Tensor(rgb, format="BGR888"), format="U8", color_space="BT601")
    assert_within(outputs, cv2.cvtColor(rgb, cv2.COLOR_BGR2GRAY), 1)


@pytest.mark.parametrize(
    ("policy", "flag", "size"),
    [
        ("BILINEAR", cv2.INTER_LINEAR, (416, 333)),
        ("BILINEAR", cv2.INTER_LINEAR, (777, 500)),
        ("AREA", cv2.INTER_AREA, (224, 224)),
        ("BICUBIC", cv2.INTER_CUBIC, (416, 333)),
        ("BICUBIC", cv2.INTER_CUBIC, (777, 500)),
        ("NEAREST_NEIGHBOR", cv2.INTER_NEAREST_EXACT, (200, 80)),
    ],
)
def test_scale(run, rgb, policy, flag, size):
    outputs = run("scale", rgb, width=size[0], height=size[1], interpolation_policy=policy)
    assert_within(outputs, cv2.resize(rgb, size, interpolation=flag), 1)


@pytest.mark.parametrize("policy", ["BILINEAR", "BICUBIC"])
@pytest.mark.parametrize("size", [(224, 149), (777, 100)])
def test_antialiasing_is_that_of_pillow(run, grey, policy, size):
    """Its resizing of floats, which does not round between its two passes."""
    expected = np.array(Image.fromarray(np.float32(grey)).resize(size, Image.Resampling[policy])).clip(0, 255)
    outputs = run("scale", grey, width=size[0], height=size[1], interpolation_policy=policy, antialias=True)
    assert_within(outputs, expected, 0.501)


@pytest.mark.parametrize("policy", ["BILINEAR", "BICUBIC"])
@pytest.mark.parametrize("size", [(224, 149), (777, 500), (90, 700)])
def test_rounded_pixels_are_those_of_pillow(run, rgb, policy, size):
    """With a single rounding, a tenth or more of the values would differ.

    Pillow 13 takes the columns first where the height shrinks far more than the width, which no size here does.
    """
    expected = np.array(Image.fromarray(rgb[5:305, 20:420]).resize(size, Image.Resampling[policy]))
    how = {"interpolation_policy": policy, "antialias": True, "round_pixels": True, "layout": "NHWC"}
    region = {"x": 20, "y": 5, "width": 400, "height": 300}
    outputs = run("preprocess", Tensor(rgb, format="RGB888"), width=size[0], height=size[1], region=region, **how)
    assert_within(outputs, expected[None], 1)
    assert np.mean(outputs["output"].array != expected) < 0.01


def test_warps(run, rgb):
    matrix = np.array([[0.9, -0.2, 70.3], [0.2, 0.9, -30.6], [1e-4, 2e-4, 1]])
    how = {"dsize": (600, 400), "flags": cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, "borderMode": cv2.BORDER_REPLICATE}
    outputs = run("warp_affine", rgb, matrix=matrix[:2].tolist(), **REPLICATE)
    assert_within(outputs, cv2.warpAffine(rgb, matrix[:2], **how), 1)
    outputs = run("warp_perspective", rgb, matrix=matrix.tolist(), **REPLICATE)
    assert_within(outputs, cv2.warpPerspective(rgb, matrix, **how), 1)


@pytest.mark.parametrize("side", [3, 5])
def test_filters(run, rgb, side):
    box = np.ones((side, side), np.uint8)
    ranks = {"MEDIAN": cv2.medianBlur(rgb, side), "MIN": cv2.erode(rgb, box), "MAX": cv2.dilate(rgb, box)}
    for function, expected in ranks.items():
        assert_within(run("non_linear_filter", rgb, function=function, mask_size=side, **REPLICATE), expected)
    blurs = {"BOX": cv2.blur(rgb, box.shape, **EDGE), "GAUSSIAN": cv2.GaussianBlur(rgb, box.shape, 0, **EDGE)}
    for kernel, expected in blurs.items():
        assert_within(run("filter", rgb, kernel=kernel, size=side, **REPLICATE), expected, 1)
    gradients = run("gradient", rgb, size=side, **REPLICATE)
    assert_within(gradients, cv2.Sobel(rgb, cv2.CV_16S, 1, 0, ksize=side, **EDGE), name="x")
    assert_within(gradients, cv2.Sobel(rgb, cv2.CV_16S, 0, 1, ksize=side, **EDGE), name="y")


@pytest.mark.parametrize("norm", ["L1NORM", "L2NORM"])
def test_canny(run, grey, norm):
    outputs = run("canny_edge", grey, lower_threshold=50, upper_threshold=150, norm_type=norm, **REPLICATE)
    assert_within(outputs, cv2.Canny(grey, 50, 150, L2gradient=norm == "L2NORM"))


def test_statistics(run, grey):
    assert_within(run("histogram", grey, num_bins=32), cv2.calcHist([grey], [0], None, [32], [0, 256]).ravel())
    assert_within(run("equalize_histogram", grey), cv2.equalizeHist(grey))
    assert_within(run("integral_image", grey), cv2.integral(grey)[1:, 1:])
    found = run("min_max_location", grey)
    firsts = (tuple(found[f"{side}_locations"][0].values()) for side in ("min", "max"))
    assert (found["min"].array, found["max"].array, *firsts) == cv2.minMaxLoc(grey)


def test_fast_corners(run, grey):
    ours = run("fast_corners", grey, threshold=30, nonmax_suppression=False)["keypoints"]
    theirs = cv2.FastFeatureDetector_create(30, nonmaxSuppression=False).detect(grey)
    assert len(ours) > 1000
    assert [(point["x"], point["y"]) for point in ours] == [point.pt for point in theirs]


def test_harris_strengths(run, grey):
    found = run("harris_corners", grey, threshold=1e-4, min_distance=0)["keypoints"].columns
    expected = cv2.cornerHarris(grey, 3, 3, 0.04)[found["y"].astype(int), found["x"].astype(int)]
    assert len(expected) > 100
    np.testing.assert_allclose(found["strength"], expected, 1e-3)
