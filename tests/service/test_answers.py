"""The vision routes with tasks behind them, Triton's `config`, and Frigate's ZeroMQ detector."""

import ast
import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
import zmq
from PIL import Image

from engine import Engine
from schemas import Tensor
from tests.models.detectors import LABELS, OBJECTS, SIDE, as_ultralytics, save_classifier, save_detector, save_task
from tests.photos import photo
from tests.service.running import OPSERVE, assert_refused, eventually, running

COLOUR = [200, 90, 20]


def picture(size=(200, 100), kind="PNG", colour=COLOUR, **options):
    Image.new("RGB", size, tuple(colour)).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def boxes_of(reply):
    return [[found[side] for side in ("x_min", "y_min", "x_max", "y_max")] for found in reply.json()["predictions"]]


def confidences(reply):
    return [found["confidence"] for found in reply.json()["predictions"]]


def ask(socket, header, *more):
    socket.send_multipart([json.dumps(header).encode(), *more])
    (reply,) = socket.recv_multipart()
    return np.frombuffer(reply, np.float32).reshape(20, 6) if "shape" in header else json.loads(reply)


def connect(server):
    socket = zmq.Context.instance().socket(zmq.REQ)
    socket.rcvtimeo, socket.linger = 120_000, 0
    socket.connect(eventually(lambda: next((line["endpoint"] for line in server.log() if "endpoint" in line), None)))
    return socket


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    save_detector(folder / "yolo.onnx", "yolo", as_ultralytics())
    save_detector(folder / "plain.onnx", "yolov5")
    save_classifier(folder / "colours.onnx", metadata=as_ultralytics("classify", ["red", "green", "blue"]))
    return folder


@pytest.fixture(scope="module")
def server(folder, tmp_path_factory):
    with running(tmp_path_factory.mktemp("log"), "--models", folder, "--zmq", "tcp://127.0.0.1:*") as server:
        yield server


def test_a_dropped_in_detector_answers_as_codeproject_does(server, http):
    reply = http.post("/v1/vision/detection", files={"image": picture()})
    assert [found["label"] for found in reply.json()["predictions"]] == ["cat", "ant"]
    assert boxes_of(reply) == [[25, 12, 75, 62], [25, 16, 75, 66]]
    assert reply.json()["count"] == 2
    assert all(type(reply.json()[name]) is int for name in ("inferenceMs", "processMs"))
    assert http.post("/v1/vision/custom/list").json() == {"success": True, "models": ["yolo"]}
    assert 'opserve_vision_requests_total{model="yolo",operator="detection",status="200"}' in http.get("/metrics").text


def test_a_low_confidence_reaches_below_the_usual_threshold(http):
    assert confidences(http.post("/v1/vision/custom/yolo?min_confidence=0.05", content=picture())) == [0.9, 0.6, 0.1]


def test_the_listing_gives_each_task_or_why_there_is_none(http):
    listed = {entry["name"]: entry for entry in http.get("/v1/models").json()["models"]}
    assert (listed["yolo"]["task"], listed["yolo"]["labels"]) == ("detection", LABELS)
    assert listed["colours"]["task"] == "classification"
    assert "a task file" in listed["plain"]["task_reason"]
    assert_refused(http.post("/v1/vision/custom/plain", content=picture()), 422, saying="a task file")
    assert_refused(http.post("/v1/vision/classification/yolo", content=picture()), 422, saying="its task is detection")


def test_classes_come_best_first(http):
    reply = http.post("/v1/vision/classification?max_results=2", content=picture())
    powers = np.exp(np.array(COLOUR) / 255)
    assert [found["label"] for found in reply.json()["predictions"]] == ["red", "green"]
    np.testing.assert_allclose(confidences(reply), powers[:2] / powers.sum(), 1e-4)


@pytest.mark.parametrize(
    ("format", "colours"), [("NV12", {}), ("YUYV422", {"color_space": "BT601", "color_range": "FULL"}), ("BGR888", {})]
)
def test_a_bare_frame(http, format, colours):
    rgb = Tensor(np.full((100, 200, 3), COLOUR, np.uint8), format="RGB888")
    how = {"format": format, "color_range": "LIMITED"} | colours
    frame = Engine("cpu", 1).run("color_convert", {"input": rgb}, how)["output"].array.tobytes()
    query = {"format": format, "width": 200, "height": 100} | colours
    got, want = (
        http.post("/v1/vision/classification", params=query, content=frame),
        http.post("/v1/vision/classification", content=picture()),
    )
    np.testing.assert_allclose(confidences(got), confidences(want), 0.005)
    assert boxes_of(http.post("/v1/vision/detection", params=query, content=frame))[0] == [25, 12, 75, 62]
    assert_refused(http.post("/v1/vision/detection", params=query, content=frame[1:]), 400, saying="200×100")
    assert_refused(http.post("/v1/vision/detection", params=query | {"width": "x"}, content=frame), 422, field="width")


@pytest.mark.parametrize("size", [(1920, 1080), (1027, 771), (130, 70), (60, 50)])
@pytest.mark.parametrize("how", ["plain", "turned", "progressive", "with no end"])
def test_a_reduced_jpeg_keeps_the_full_frame_s_pixels(http, size, how):
    exif = Image.Exif()
    exif[274] = 6 if how == "turned" else 1
    jpeg = picture(size, "JPEG", exif=exif, progressive=how == "progressive")[: -2 if how == "with no end" else None]
    bodies = jpeg, picture(size[::-1] if how == "turned" else size)
    np.testing.assert_allclose(
        *(boxes_of(http.post("/v1/vision/detection", content=x)) for x in bodies), 0, 0.005 * max(size) + 1
    )
    np.testing.assert_allclose(*(confidences(http.post("/v1/vision/classification", content=x)) for x in bodies), 0.01)


def test_a_lone_operator_gets_every_pixel(http):
    reply = http.post("/v1/ops/preprocess?width=4&height=4", content=picture((1920, 1080), "JPEG"))
    assert reply.json()["outputs"]["transform"]["data"] == [480, 0, 0, 0, 270, 0]


def test_layers_may_give_times_alone(http):
    np.save(file := io.BytesIO(), np.zeros((1, 3, SIDE, SIDE), np.float32))
    reply = http.post("/v1/models/colours/layers?values=false", content=file.getvalue()).json()
    assert (reply["outputs"], [layer["operator"] for layer in reply["layers"]]) == ({}, ["reduce"])
    assert_refused(http.post("/v1/models/colours/layers?values=2", content=file.getvalue()), 422, field="values")


def test_triton_s_config_has_the_file_s_metadata(server):
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as client:
        config = client.get_model_config("yolo")
    assert config["max_batch_size"] == 0
    assert config["input"] == [{"name": "images", "data_type": "TYPE_FP32", "dims": [1, 3, SIDE, SIDE]}]
    assert ast.literal_eval(config["parameters"]["metadata"]["string_value"])["task"] == "detect"


@pytest.mark.parametrize("x", [np.zeros((1, 3, SIDE, SIDE), np.float32), np.zeros((1, 320, 320, 3), np.uint8)])
def test_frigate_gets_its_table(server, x):
    with connect(server) as socket:
        assert ask(socket, {"model_request": True, "model_name": "yolo.onnx"}) == {
            "model_available": True,
            "model_loaded": True,
        }
        table = ask(socket, {"shape": x.shape, "dtype": x.dtype.name, "model_type": "yologeneric"}, x.tobytes())
    np.testing.assert_allclose(table[:2], OBJECTS[[0, 2]][:, [5, 4, 1, 0, 3, 2]] / [1, 1, *[SIDE] * 4], 1e-5)
    assert not table[2:].any()


def test_frigate_is_told_what_is_missing(server, folder):
    with connect(server) as socket:
        assert not any(ask(socket, {"model_request": True, "model_name": "other.onnx"}).values())
        assert ask(socket, {"model_data": True, "model_name": "other.onnx"}, b"file") == {
            "model_saved": False,
            "model_loaded": False,
        }
        assert not ask(socket, {"shape": [1, 3, SIDE, SIDE], "dtype": "float32"}, bytes(12 * SIDE**2)).any()
        ask(socket, {"model_request": True, "model_name": "yolo.onnx"})
        for shape, dtype in (
            ([1, 3, 2, 2], "float32"),
            ([1], "float32"),
            ([1, 3, SIDE, SIDE], "float32"),
            ([1] * 4, "O"),
        ):
            assert not ask(socket, {"shape": shape, "dtype": dtype}, bytes(48)).any()
    details = " ".join(line.get("detail", "") for line in server.log())
    assert f"put 'other.onnx' in {folder}" in details
    assert "expected [1, 3, 64, 64]" in details
    assert "traceback" not in server.log_file.read_text()
    assert not (folder / "other.onnx").exists()


def test_a_server_with_a_key_keeps_zmq_off_the_network():
    ran = subprocess.run(
        [*OPSERVE, "serve", "--port", "0", "--api-key", "k", "--zmq", "tcp://192.0.2.1:1"],
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, "only ipc:// or a loopback" in ran.stderr) == (1, True)


@pytest.mark.slow
def test_compare_counts_the_photos_on_which_answers_agree(folder, tmp_path):
    for name, colour in {"red": [200, 0, 0], "green": [0, 200, 0], "blue": [0, 0, 200]}.items():
        (tmp_path / f"{name}.jpg").write_bytes(picture(kind="JPEG", colour=colour))
    (tmp_path / "broken.png").write_bytes(b"none")
    save_classifier(tmp_path / "net.onnx", metadata=as_ultralytics("classify", ["red", "green", "blue"]))
    swapped = save_task(tmp_path / "swapped.json", "net", "classification", preprocess={"format": "BGR888"})

    def compare(model, *sides):
        ran = subprocess.run([*OPSERVE, "compare", model, tmp_path, *sides], capture_output=True, text=True)
        return ran.returncode, ran.stdout

    status, said = compare(folder / "colours.onnx", swapped)
    assert (status, "top class in 1 of 3 photos" in said, "broken.png is left out" in said) == (3, True, True)
    status, said = compare(folder / "yolo.onnx", "F32", "F16")
    assert (status, "boxes in 3 of 3 photos" in said) == (0, True)


@pytest.mark.slow
@pytest.mark.skipif("TEST_MODELS" not in os.environ, reason="TEST_MODELS is not set")
def test_a_published_detector_alone_in_its_folder_finds_the_cat(tmp_path):
    (folder := tmp_path / "models").mkdir()
    shutil.copy(Path(os.environ["TEST_MODELS"], "ssd_mobilenet_v1.tflite"), folder)
    with running(tmp_path, "--models", folder, "--zmq", "tcp://127.0.0.1:*") as server, connect(server) as socket:
        reply = server.http.post("/v1/vision/detection", files={"image": photo("chelsea.png").read_bytes()})
        assert reply.json()["predictions"][0]["label"] == "cat"
        assert all(ask(socket, {"model_request": True, "model_name": "ssd_mobilenet_v1.tflite"}).values())
        x = np.array(Image.open(photo("chelsea.png")).resize((300, 300)))[None]
        table = ask(socket, {"shape": x.shape, "dtype": "uint8", "model_type": "ssd"}, x.tobytes())
        assert server.http.get("/v1/models").json()["models"][0]["labels"][int(table[0, 0])] == "cat"
        assert table[0, 1] > 0.5
