"""Pictures whose answer is known."""

import cv2
import numpy as np
import pytest

from engine.operators.vision.features.corners import thinned
from schemas import Tensor


def positions(points):
    return np.stack([points.columns["x"], points.columns["y"]], 1)


def test_harris_finds_each_inner_corner_of_a_chessboard_once(run):
    board = (np.indices((8, 8)).sum(0) % 2 * 200 + 20).astype(np.uint8).repeat(24, 0).repeat(24, 1)
    found = run("harris_corners", cv2.GaussianBlur(board, (3, 3), 0), threshold=1e-4, min_distance=10, block_size=5)
    points = positions(found["keypoints"]) + 0.5
    crossings = (points / 24).round()
    assert sorted(map(tuple, crossings)) == [(x, y) for x in range(1, 8) for y in range(1, 8)]
    assert abs(points - 24 * crossings).max() <= 1.5


@pytest.mark.parametrize("shift", [(11, -6), (0.4, -0.3), (13.25, 7.5)])
def test_flow_follows_the_corners_of_a_photo(run, grey, shift):
    """Resampling changes the sharpest corners, so only a shift by whole pixels is known for every point."""
    moved = cv2.warpAffine(grey, np.array([[1.0, 0, shift[0]], [0, 1, shift[1]]]), grey.shape, flags=cv2.INTER_CUBIC)
    corners = run("harris_corners", grey, threshold=1e-4, min_distance=8)["keypoints"]
    corners = corners[(abs(positions(corners) - 250) < 190).all(1)]
    descriptor = {"num_levels": 4, "window_dimension": 15, "termination": "TERM_CRITERIA_EPSILON", "epsilon": 1e-5}
    tracked = run("optical_flow", {"old_image": grey, "new_image": moved, "keypoints": corners}, **descriptor)
    before, after = positions(corners), positions(tracked["keypoints"])
    assert len(after) > 50
    assert tracked["keypoints"].columns["tracking_status"].all()
    errors = abs(after - before - shift).max(1)
    assert np.median(errors) < 0.05 if shift[0] % 1 else errors.max() < 0.02
    opencv = cv2.calcOpticalFlowPyrLK(grey, moved, before, None, winSize=(15, 15), criteria=(3, 100, 0.003))[0]
    np.testing.assert_allclose(after, opencv, 0, 0.02)


@pytest.mark.parametrize("policy", ["BILINEAR", "NEAREST_NEIGHBOR", "AREA"])
@pytest.mark.parametrize("format", ["NV12", "IYUV", "YUYV422", "BGR888"])
def test_preprocess_equals_the_chain_of_operators(run, rgb, format, policy):
    """The photo is made paler, since the two may differ where colours clamp."""
    frame = run("color_convert", Tensor(rgb // 2 + 64, format="RGB888"), format=format)["output"]
    mean, stddev, how = np.array([124, 116, 104]), np.array([58, 57, 60]), {"interpolation_policy": policy}
    part = run("color_convert", frame, format="RGB888")["output"].array[31:331, 101:501]
    expected = np.full((224, 224, 3), 114.0)
    expected[28:196] = run("scale", part, width=224, height=168, **how)["output"].array

    how |= {"region": {"x": 101, "y": 31, "width": 400, "height": 300}, "fit": "LETTERBOX", "pad_value": 114}
    outputs = run("preprocess", frame, width=224, height=224, mean=mean.tolist(), stddev=stddev.tolist(), **how)
    np.testing.assert_allclose(outputs["output"].array[0].transpose(1, 2, 0) * stddev + mean, expected, 0, 2)


@pytest.mark.parametrize("fit", ["STRETCH", "LETTERBOX", "CROP"])
def test_the_transform_maps_a_box_back_to_the_frame(run, fit):
    frame = np.zeros((360, 640), np.uint8)
    frame[150:230, 280:400] = 255
    region = {"x": 100, "y": 40, "width": 480, "height": 300}
    outputs = run("preprocess", frame, width=320, height=320, fit=fit, region=region, format="U8", pad_value=0)
    ys, xs = np.nonzero(outputs["output"].array[0, 0] > 127)
    box = outputs["transform"].array @ [[xs.min(), xs.max() + 1], [ys.min(), ys.max() + 1], [1, 1]]
    np.testing.assert_allclose(box, [[280, 400], [150, 230]], 0, 0.75)


@pytest.mark.slow
@pytest.mark.parametrize("distance", [0.5, 1, 5, 12.5, 1e30])
def test_thinning_keeps_what_a_plain_search_does(distance):
    points, kept = np.random.default_rng(0).integers(0, 200, (400, 2)) / 2, []
    for index, point in enumerate(points):
        if (np.hypot(*(points[kept] - point).T) >= distance).all():
            kept.append(index)
    assert np.flatnonzero(thinned(*points.T, distance)).tolist() == kept
