"""`precision` is taken wherever `backend` is, and each reply says which ran."""

import json
import subprocess

import numpy as np
import pytest

from engine.operators.registry import OPERATORS
from opserve_client import Client
from tests.photos import photo
from tests.service.running import OPSERVE, assert_refused, running

CONVOLUTION = OPERATORS["convolution"].example
X = CONVOLUTION["inputs"]["input"]
GRAPH = {
    "constants": {"w": CONVOLUTION["inputs"]["weights"]},
    "nodes": [{"name": "c", "operator": "convolution", "inputs": {"input": "x", "weights": "w"}}],
    "outputs": {"y": "c.output"},
}
REQUESTS = {
    "/v1/ops/convolution": CONVOLUTION,
    "/v1/ops/convolution/validate": CONVOLUTION,
    "/v1/graph": GRAPH | {"inputs": {"x": X}},
    "/v1/graph/validate": GRAPH | {"inputs": {"x": X}},
    "/v1/models/m": {"inputs": {"x": X}},
    "/v1/models/m/validate": {"inputs": {"x": X}},
    "/v1/models/m/layers": {"inputs": {"x": X}},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("precision")
    inputs = {"x": {"data_type": "F32", "shape": [1, 1, None, None]}}
    (folder / "m.json").write_text(json.dumps({"version": 1, "inputs": inputs} | GRAPH))
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with running(folder, "--models", folder, "--precision", "f16") as server:
        yield server


@pytest.fixture(scope="module")
def best(server):
    """What F16 runs as on the server's CPU."""
    return "F16" if "f16" in server.http.get("/v1/backends").json()["backends"][0]["details"]["multipliers"] else "F32"


def opserve(*arguments):
    return subprocess.run([*OPSERVE, *map(str, arguments)], capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("path", REQUESTS)
def test_the_reply_says_which_ran(http, best, path):
    def ran(fields=None, **query):
        return (
            http.post(path, json=REQUESTS[path] | (fields or {}), params=query).raise_for_status().json()["precision"]
        )

    assert (ran(), ran({"precision": "f16"}), ran(precision="F16")) == (best, best, best)
    assert (ran({"precision": "F32"}), ran(precision="F32"), ran(backend="reference")) == ("F32", "F32", "F32")
    assert_refused(http.post(path, json=REQUESTS[path] | {"precision": "BF16"}), 422, "invalid", "precision", "F16")


def test_a_file_says_it_in_a_header(http):
    file, accept = photo("camera.png").read_bytes(), {"Accept": "image/png"}
    reply = http.post("/v1/ops/equalize_histogram?precision=F16", content=file, headers=accept)
    assert reply.raise_for_status().headers["x-precision"] == "F32"


def test_open_inference_takes_it_as_a_parameter(http, best):
    request = {"inputs": [{"name": "x", "datatype": "FP32", "shape": X["shape"], "data": X["data"]}]}
    reply = http.post("/v2/models/m/infer", json=request | {"parameters": {"precision": "F16"}})
    assert reply.raise_for_status().json()["parameters"]["precision"] == best
    assert http.post("/v2/models/m/infer", json=request | {"parameters": {"precision": "F8"}}).status_code == 400


def test_the_client_passes_it_on(server, best):
    x = np.float32(X["data"]).reshape(X["shape"])
    with Client(server.url) as client:
        for asked, ran in ("F16", best), ("F32", "F32"):
            assert client.run("convolution", {"input": x, "weights": x}, precision=asked).precision == ran
            assert client.validate("convolution", {"input": x, "weights": x}, precision=asked)["precision"] == ran
            assert client.run_model("m", {"x": x}, precision=asked).precision == ran
            assert client.run_graph(GRAPH, {"x": x}, precision=asked).precision == ran


@pytest.mark.slow
def test_compare_follows_a_server_in_f16(server, folder, best, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((1, 1, 9, 9), np.float32))
    done = opserve("compare", folder / "m.json", tmp_path / "x.npy", "reference", server.url, "--precision", "F16")
    assert (done.returncode, "in F16" in done.stdout) == (0, best == "F16"), done.stdout + done.stderr


@pytest.mark.slow
def test_bench_times_a_model_in_each_precision(folder, best):
    done = opserve("bench", folder / "m.json", "x=1x1x30x40", "--seconds", "0")
    rows = {line.split()[2]: line for line in done.stdout.splitlines() if line.split()[:1] == ["cpu"]}
    assert "F32 1×1×30×40" in done.stdout, done.stderr
    assert float(rows["F32"].split()[-2]) > 0
    assert ("runs as F32" in rows["F16"]) == (best == "F32")
