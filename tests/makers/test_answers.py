"""Tasks against their makers' own steps before and after the network. scripts/makers runs them."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.service.running import running

FOLDER = os.environ.get("TEST_MAKERS")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not FOLDER, reason="TEST_MAKERS is not set")]
SIDES = "x_min", "y_min", "x_max", "y_max"
OVER_TRITON = """
import json, sys, ultralytics
(result,) = ultralytics.YOLO(sys.argv[1], task="detect").predict(sys.argv[2], conf=0.05, verbose=False)
print(json.dumps(result.boxes.data.tolist()))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("log"), "--models", Path(FOLDER, "models"), "--backend", "cpu") as server:
        yield server


@pytest.fixture(scope="module")
def theirs():
    return json.loads(Path(FOLDER, "answers.json").read_text())


def ours(http, route, name, photo):
    """The predictions, with the number of each one's class."""
    (labels,) = (entry.get("labels", []) for entry in http.get("/v1/models").json()["models"] if entry["name"] == name)
    query = {"min_confidence": 0.01, "max_results": 300} if route == "custom" else {}
    reply = http.post(f"/v1/vision/{route}/{name}", params=query, content=Path(FOLDER, "photos", photo).read_bytes())
    assert reply.status_code == 200, reply.text
    return [x | {"class": labels.index(x["label"]) if labels else int(x["label"])} for x in reply.json()["predictions"]]


@pytest.mark.parametrize("name", ["resnet18", "resnet-50", "yolo11n_cls"])
def test_the_top_class_is_theirs(http, theirs, name):
    for photo, probabilities in theirs[name].items():
        best = ours(http, "classification", name, photo)[0]
        assert best["class"] == np.argmax(probabilities), photo
        assert best["confidence"] == pytest.approx(max(probabilities), abs=0.02), photo


def boxes_of(http, theirs, name):
    """For each photo, all our rows and their best ten, which some makers let reach past the photo."""
    for photo, rows in theirs[name].items():
        found = [[*(x[side] for side in SIDES), x["confidence"], x["class"]] for x in ours(http, "custom", name, photo)]
        best = np.reshape(sorted(rows, key=lambda row: -row[4])[:10], (-1, 6))
        with Image.open(Path(FOLDER, "photos", photo)) as image:
            best[:, :4] = best[:, :4].clip(0, 2 * image.size)
        yield np.reshape(found, (-1, 6)), best


@pytest.mark.parametrize("name", ["yolov8n", "yolo11n_dynamic", "yolo11n_seg", "yolo11n_nms", "yolo26n", "rtdetr"])
def test_the_best_boxes_are_theirs(http, theirs, name):
    """OpenCV rounds some pixels the other way. Among random weights' crowded boxes, that changes a few choices."""
    matches = [
        (abs(found - row) <= [2, 2, 2, 2, 0.05, 0]).all(1).any()
        for found, best in boxes_of(http, theirs, name)
        for row in best
    ]
    assert len(matches) >= 8
    assert np.mean(matches) >= 0.9


def test_detr_finds_the_objects_that_transformers_finds(http, theirs):
    pairs = [(found, row) for found, best in boxes_of(http, theirs, "detr") for row in best if row[4] > 0.5]
    assert len(pairs) >= 8
    for found, row in pairs:
        assert (abs(found - row) <= [1, 1, 1, 1, 0.05, 0]).all(1).any(), row


def test_ultralytics_own_client_takes_the_server_for_triton(server, theirs):
    photo, rows = next(iter(theirs["yolov8n"].items()))
    command = [
        Path(FOLDER, "env/bin/python"),
        "-c",
        OVER_TRITON,
        f"{server.url}/yolov8n",
        Path(FOLDER, "photos", photo),
    ]
    found = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    assert len(found) == len(rows)
    assert all(np.isclose(found, row, 1e-3, 1e-2).all(1).any() for row in rows[:10])
