import json
import os
import re
import socket
import subprocess

import numpy as np
import pytest
from PIL import Image

from engine.operators.registry import OPERATORS
from tests.models.making import Onnx, noise
from tests.photos import photo
from tests.service.running import OPSERVE

pytestmark = pytest.mark.slow


def opserve(*arguments, **options):
    return subprocess.run([*OPSERVE, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)


def test_run_measures_a_region_of_a_photo():
    done = opserve(
        "run", "mean_stddev", photo("camera.png"), "region.width=8", "region.height=4", "--backend", "reference"
    )
    with Image.open(photo("camera.png")) as image:
        assert json.loads(done.stdout)["outputs"]["sum"]["data"] == [np.asarray(image)[:4, :8].sum()]
    assert json.loads(done.stdout)["backend"] == "reference"


def test_run_takes_a_request_and_writes_a_file(tmp_path):
    opserve("run", "dequantize", "-", "-o", tmp_path / "y.npy", input=json.dumps(OPERATORS["dequantize"].example))
    assert np.load(tmp_path / "y.npy").tolist() == [[0, 1], [-1, 122.5]]


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["run", "mean_stdev", __file__], "did you mean mean_stddev?"),
        (["run", "dequantize", photo("camera.png")], "inputs.min_max"),
        (["run", "mean_stddev", photo("camera.png"), "-o", "/nowhere/y.json"], "/nowhere/y.json"),
        (["serve", "--max-body-bytes", "lots"], "max_body_bytes"),
        (["serve", "--isa", "mmx"], "isa: expected baseline"),
        (["serve", "--api-key-file", "/nowhere/keys"], "api_key_file"),
        (["serve", "--tls-cert", __file__], "tls_cert"),
        (["serve", "--uds", "/nowhere/socket"], "uds"),
    ],
)
def test_a_mistake_gets_a_plain_message(arguments, saying):
    done = opserve(*arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert saying in done.stderr
    assert "Traceback" not in done.stderr


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = opserve("serve", "--port", taken.getsockname()[1])
    assert done.returncode
    assert "address already in use" in done.stderr


def test_bench_times_each_back_end():
    table = opserve("bench", "dequantize", "--seconds", 0).stdout
    assert all(word in table for word in ("dequantize", "cpu", "reference"))


def test_each_command_has_its_help():
    for command in [], ["serve"], ["run"], ["inspect"], ["compare"], ["bench"], ["tune"], ["doctor"]:
        done = subprocess.run([*OPSERVE, *command, "--help"], capture_output=True, text=True)
        assert (done.returncode, "Usage" in done.stdout) == (0, True), done.stderr


def test_inspect_shows_nodes_shapes_kernels_and_memory(tmp_path):
    m = Onnx(x=["items", 16, "height", "width"])
    path = m.save(tmp_path / "m.onnx", m("Relu", m("Conv", "x", noise(16, 16, 3, 3))))
    usual, stated = (opserve("inspect", path, *shapes).stdout for shapes in ([], ["x=2x16x4x5"]))
    assert re.search(r"convolution \+ RELU .* F32 1×222×222×16 NHWC +convolve_winograd\(f32\) +3,154,176", usual)
    assert re.search(r"convolution \+ RELU .* F32 2×2×3×16 NHWC +convolve_gemm", stated)
    packed = int(re.search(r"Weights ([\d,]+) bytes, temporaries [\d,]+ bytes", stated)[1].replace(",", ""))
    assert 0 <= packed - 16 * 16 * 3 * 3 * 4 <= 128  # The kernel reads ahead, by as much as its tile is wide.
    assert "expected NAME=1x3x224x224 for x, got 'y=1'" in opserve("inspect", path, "y=1").stderr


def test_a_terminal_in_an_ascii_locale_gets_its_table(tmp_path):
    m = Onnx(x=[1, 3])
    done = opserve(
        "inspect", m.save(tmp_path / "m.onnx", m("Relu", "x")), env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert (done.returncode, "F32 1?3" in done.stdout) == (0, True), done.stderr


def test_it_starts_with_stdout_closed():
    done = opserve("--version", preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (0, "")
