"""A driver that crashes or hangs does so in a child process."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from engine import Engine
from engine.backends.opencl import device, probing
from engine.operators.registry import OPERATORS
from schemas import BackendUnavailableError, UnsupportedError
from tests.service.running import assert_refused, eventually, running

pytestmark = pytest.mark.slow

X = {"input": np.arange(6, dtype=np.float32)}


def broken_driver(folder, statement):
    """The environment in which the only driver does this as it is loaded."""
    source = "".join(f"#include <{name}.h>\n" for name in ("stdlib", "sys/stat", "unistd"))
    source += f"__attribute__((constructor)) void start() {{ {statement}; }}"
    subprocess.run(["cc", "-shared", "-o", folder / "driver.so", "-xc", "-"], input=source, text=True, check=True)
    (folder / "broken.icd").write_text(f"{folder}/driver.so\n")
    return {"OCL_ICD_VENDORS": str(folder), "OPSERVE_OPENCL_DEVICE": "0"}


def test_a_driver_that_crashes_costs_the_server_a_line_of_its_log(tmp_path):
    route, frame = "/v1/ops/mean_stddev", {"inputs": {"input": {"data_type": "F32", "data": [1.0] * 2_000_000}}}
    with running(tmp_path, env=broken_driver(tmp_path, "abort()")) as server:

        def has_tried():
            assert server.http.post(route, json=frame).json()["backend"] == "cpu"
            return "a driver crashed" in server.log_file.read_text()

        assert eventually(has_tried)
        refused = server.http.post(route, json=OPERATORS["mean_stddev"].example | {"backend": "opencl"})
        assert_refused(refused, 422, "backend_unavailable", "backend", "crashed (Aborted) while listing the devices")
        assert not server.http.get("/v1/backends").json()["backends"][1]["available"]
        assert server.log_file.read_text().count("a driver crashed") == 1


def test_the_server_answers_while_a_request_waits_for_a_driver(tmp_path):
    entered, released = tmp_path / "entered", tmp_path / "released"
    waiting = f'mkdir("{entered}", 0700); while (access("{released}", F_OK)) usleep(10000)'
    with running(tmp_path, env=broken_driver(tmp_path, waiting)) as server, ThreadPoolExecutor() as threads:
        request = OPERATORS["softmax"].example | {"backend": "opencl", "precision": "F16"}
        asked = threads.submit(server.http.post, "/v1/ops/softmax/validate", json=request)
        try:
            assert eventually(entered.exists)
            assert server.http.post("/v1/ops/softmax", json=OPERATORS["softmax"].example).json()["backend"] == "cpu"
            assert not asked.done()
        finally:
            released.touch()
        assert asked.result().status_code in (200, 422)  # The loader may know of other drivers.


def test_a_driver_that_hangs_is_given_up_and_tried_again_later(tmp_path, monkeypatch):
    monkeypatch.setattr(probing, "_findings", {})
    with monkeypatch.context() as patch:
        patch.setattr(probing, "_SECONDS", 1)
        patch.setenv("OCL_ICD_VENDORS", broken_driver(tmp_path, "pause()")["OCL_ICD_VENDORS"])
        with pytest.raises(BackendUnavailableError, match="hung for 1 s"):
            Engine("opencl").run("softmax", X)
    assert "hung" in Engine().backends()[1].reason
    monkeypatch.setattr(probing, "_RETRY_SECONDS", 0)
    assert Engine().backends()[1].available


def test_a_compiler_that_aborts_costs_only_that_program(tmp_path, monkeypatch):
    """The child's pyopencl aborts on one program, as a driver would."""
    (tmp_path / "sitecustomize.py").write_text(
        "import os, pyopencl as cl\n"
        "Program = cl.Program\n"
        "cl.Program = lambda context, source: os.abort() if 'void cast(' in source else Program(context, source)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    profile_of = device.profile_of
    monkeypatch.setattr(device, "profile_of", lambda handle: replace(profile_of(handle), compiles_apart=True))
    engine = Engine("opencl", cache_dir=tmp_path)
    with pytest.raises(UnsupportedError, match=r"cast\.cl, since its compiler crashed \(Aborted\) in a child process"):
        engine.run("cast", X, {"data_type": "S32"})
    assert engine.run("reduce", X, {"operation": "SUM", "axes": [0]})["output"].array.sum() == 15
