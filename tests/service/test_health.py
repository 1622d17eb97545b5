"""A fault of the server's shows as one: in the status, the log, the metrics and the probes."""

import json
import sys

import pytest

from examples.get_face_model import MODEL
from opserve_client import Client, ModelUnavailableError
from tests.models import zoo
from tests.models.making import Onnx
from tests.photos import photo
from tests.service.running import assert_refused, eventually, running, save_doubler

pytestmark = pytest.mark.slow

ONE = {"inputs": {"x": {"data_type": "F32", "data": [1]}}}
# opserve, but reading a TFLite file and converting ONNX's Relu each meet a typo.
WITH_TYPOS = """
from engine.graph.builder import Builder
from engine.importers.tflite import reader
from service.cli.app import app
reader.read_tflite = lambda file: file.lenght
Builder.activate = lambda self, *arguments: self.progarm
app()
"""


def errors_logged(server):
    return [line for line in server.log() if line["level"] == "error"]


def detect(server):
    return server.http.post("/v1/vision/detection", files={"image": photo("rocket.jpg").read_bytes()})


@pytest.fixture
def cut_detector(tmp_path):
    (folder := tmp_path / "models").mkdir()
    zoo.copy_face_example(folder)
    (folder / MODEL).unlink()
    (folder / MODEL).write_bytes(zoo.model(MODEL).read_bytes()[:5000])
    return folder


@pytest.mark.parametrize("detector", ["faces", "absent", "doubler"])
def test_a_detector_that_cannot_be_served_is_the_servers_fault(tmp_path, cut_detector, detector):
    with running(tmp_path, "--models", save_doubler(cut_detector), "--detector", detector) as server:
        assert_refused(detect(server), 503, "model_unavailable")
        assert server.metric("opserve_fault", part="detector") == 1
        assert "the detector cannot be served" in [line["message"] for line in errors_logged(server)]
        assert [server.metric("opserve_model_ready", model=name) for name in ("faces", "doubler")] == [0, 1]
        assert server.http.post("/v1/models/doubler", json=ONE).is_success


def test_a_server_with_no_model_to_serve_is_not_ready(tmp_path, cut_detector):
    with running(tmp_path, "--models", cut_detector, ready=False) as server, Client(server.url) as client:
        eventually(lambda: "no model" in server.http.get("/health/ready").text)
        assert server.http.get("/v2/health/ready").status_code == 503
        assert_refused(detect(server), 503, "model_unavailable", saying="damaged")
        assert server.http.post("/v2/models/faces/infer", json={"inputs": []}).status_code == 503
        node = {"name": "find", "model": "faces", "inputs": {"frame": "x"}}
        graph = ONE | {"nodes": [node], "outputs": {"y": "find.boxes"}}
        assert_refused(server.http.post("/v1/graph", json=graph), 503, "model_unavailable")
        with pytest.raises(ModelUnavailableError):
            client.run_model("faces", {})
        assert server.metric("opserve_requests_total", operator="model:faces") == 2  # The client did not try again.


def test_a_typo_in_an_importer_fails_that_model_alone_with_a_logged_500(tmp_path):
    (folder := tmp_path / "models").mkdir()
    (folder / "unread.tflite").write_bytes(zoo.model(MODEL).read_bytes())
    for name, shape in {"fixed": [1], "free": ["items"]}.items():
        m = Onnx(x=shape)
        m.save(folder / f"{name}.onnx", m("Relu", "x"))
    command = [sys.executable, "-P", "-c", WITH_TYPOS]
    with running(tmp_path, "--models", save_doubler(folder), command=command, may_fail=True) as server:
        for name in "unread", "fixed", "free":
            assert_refused(server.http.post(f"/v1/models/{name}", json=ONE), 500, "internal")
        assert server.http.post("/v1/models/doubler", json=ONE).is_success
        listed = {entry["name"]: entry["ready"] for entry in server.http.get("/v1/models").json()["models"]}
        assert [listed[name] for name in ("doubler", "unread", "fixed")] == [True, False, False]
        assert all(typo in json.dumps(errors_logged(server)) for typo in ("lenght", "progarm"))


@pytest.mark.parametrize("spoil", [lambda file: file.unlink(), lambda file: file.write_text("# none\n")])
def test_a_key_file_that_gives_no_key_is_the_servers_fault(tmp_path, spoil):
    (file := tmp_path / "keys").write_text("k")
    with running(tmp_path, "--api-key-file", file, headers={"Authorization": "Bearer k"}) as server:
        spoil(file)
        assert_refused(server.http.get("/v1/ops"), 503, "keys_unavailable")
        assert_refused(server.http.get("/health/ready"), 503, saying="key file")
        assert [line["message"] for line in errors_logged(server)] == ["the key file cannot be used"]
        file.write_text("k")
        assert server.http.get("/health/ready").is_success
        assert server.metric("opserve_fault", part="key_file") == 0


def test_a_fixed_key_outlives_the_key_file(tmp_path):
    (file := tmp_path / "keys").write_text("k")
    with running(tmp_path, "--api-key-file", file, "--api-key", "f", headers={"Authorization": "Bearer f"}) as server:
        file.unlink()
        assert server.http.get("/health/ready").is_success
        assert server.metric("opserve_fault", part="key_file") == 1
