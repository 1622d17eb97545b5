"""What is particular to images and lists of records over HTTP."""

import io

import numpy as np
import pytest
from PIL import Image

from opserve_client import Client
from tests.photos import photo
from tests.service.running import assert_refused, running


def zeros(*shape, **fields):
    return {"data_type": "U8", "data": np.zeros(shape, int).tolist()} | fields


def test_a_photo_comes_back_as_a_picture_of_its_edges(http):
    query = {"decode": "U8", "upper_threshold": 200, "lower_threshold": 80}
    file = photo("rocket.jpg").read_bytes()
    reply = http.post("/v1/ops/canny_edge", content=file, params=query, headers={"Accept": "image/png"})
    edges = np.asarray(Image.open(io.BytesIO(reply.raise_for_status().content)))
    assert edges.shape == (427, 640)
    assert 0.01 < (edges == 255).mean() < 0.2


def test_a_photo_becomes_the_input_of_a_network(http):
    query = {"width": 64, "height": 48, "stddev": 255}
    file, accept = photo("rocket.jpg").read_bytes(), {"Accept": "application/x-npy"}
    x = np.load(io.BytesIO(http.post("/v1/ops/preprocess", content=file, params=query, headers=accept).content))
    assert (x.shape, x.dtype) == ((1, 3, 48, 64), np.float32)
    assert x[0].mean((1, 2)) == pytest.approx(np.asarray(Image.open(io.BytesIO(file))).mean((0, 1)) / 255, abs=0.01)


def test_corners_that_came_back_can_be_sent_on_to_be_tracked(server):
    with Image.open(photo("camera.png")) as image, Client(server.url) as client:
        old = np.array(image)
        corners = client.run("harris_corners", {"input": old}, {"threshold": 0.005, "min_distance": 9})["keypoints"]
        inputs = {"old_image": old, "new_image": np.roll(old, 3, 1), "keypoints": corners}
        limits = {"termination": "TERM_CRITERIA_ITERATIONS", "num_iterations": 20}
        tracked = client.run("optical_flow", inputs, {"num_levels": 2, "window_dimension": 11} | limits)["keypoints"]
        assert client.run("optical_flow", inputs | {"keypoints": []}, {"num_levels": 1, "window_dimension": 3} | limits)
    assert len(corners) > 5
    assert [point["x"] for point in tracked] == pytest.approx([point["x"] + 3 for point in corners], abs=0.02)
    assert [point["strength"] for point in tracked] == [point["strength"] for point in corners]


@pytest.mark.parametrize(
    ("operator", "x", "descriptor", "field", "rule"),
    [
        ("filter", zeros(4, 9), {"kernel": "BOX", "size": 5}, "inputs.input.shape", "at least 5×5"),
        ("canny_edge", zeros(4, 9), {"upper_threshold": 9, "lower_threshold": 1}, "inputs.input.shape", "at least 5×5"),
        ("color_convert", zeros(3, 5, format="NV12"), {"format": "U8"}, "inputs.input.shape", "even"),
        ("color_convert", zeros(3, 4), {"format": "NV12"}, "descriptor.format", "even"),
        ("scale", zeros(3, 4, format="NV12"), {"width": 5, "height": 2}, "descriptor", "even"),
        ("histogram", zeros(1, 1, 3, format="RGB888"), {}, "inputs.input.format", "decode=U8"),
        (
            "preprocess",
            zeros(4, 4),
            {"width": 2, "height": 2, "region": {"x": 3, "width": 2, "height": 2}},
            "descriptor.region",
            "outside the 4×4 image",
        ),
    ],
)
def test_a_refusal_states_the_rule(http, operator, x, descriptor, field, rule):
    reply = http.post(f"/v1/ops/{operator}", json={"inputs": {"input": x}, "descriptor": descriptor})
    assert_refused(reply, 422, field=field)
    assert rule in reply.json()["detail"]


def test_the_limit_on_outputs_applies_to_the_records_that_are_found(tmp_path):
    file = photo("camera.png").read_bytes()
    with running(tmp_path, "--max-output-bytes", "100000") as server:
        few, many = (server.http.post(f"/v1/ops/fast_corners?threshold={t}", content=file) for t in (90, 5))
    assert few.json()["outputs"]["keypoints"]
    assert many.json()["code"] == "too_large"
    assert "records" in many.json()["detail"]
