"""`auto`, with the device that is present posing as a GPU, and timings that the test makes up."""

import json

import numpy as np
import pyopencl as cl
import pytest

from engine import Engine, dispatch
from engine.opencl import backend, discovery
from engine.registry import OPERATORS
from schemas import BackendUnavailableError
from service.jobs import Account, Jobs
from service.settings import Settings
from service.wire.body import Body

X = {"input": np.random.default_rng(0).integers(0, 256, 600_000, np.uint8)}


@pytest.fixture
def settle(monkeypatch):
    monkeypatch.setattr(dispatch, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(backend, "gpu_nodes", lambda: ["/dev/mali0"])

    def settle(engine, gpu_seconds, is_gpu=True):
        monkeypatch.setattr(discovery, "is_gpu", lambda device: is_gpu)
        monkeypatch.setattr(dispatch, "_seconds", lambda plan, x: 1 if plan.run(x).backend == "cpu" else gpu_seconds)
        assert [engine.run("mean_stddev", X).backend for _ in range(3)] == ["cpu"] * 3
        engine._dispatcher.trial.join()
        return engine

    return settle


def break_device(monkeypatch, engine):
    """Its next allocation is one that the driver must refuse."""
    device = engine._backends["opencl"].open()
    monkeypatch.setattr(device.memory, "take", lambda size: cl.Buffer(device.queue.context, 0, 0))


@pytest.mark.parametrize(
    ("gpu_seconds", "is_gpu", "winner"), [(0.5, True, "opencl"), (2, True, "cpu"), (0.5, False, "cpu")]
)
def test_auto_takes_what_measured_faster(settle, gpu_seconds, is_gpu, winner):
    engine = settle(Engine(), gpu_seconds, is_gpu)
    similar, small = {"input": X["input"][1:]}, {"input": X["input"][:1000]}
    assert engine.configure("mean_stddev", similar).backend == engine.run("mean_stddev", similar).backend == winner
    assert engine.run("mean_stddev", small).backend == "cpu"


def test_auto_leaves_what_is_too_large_for_the_device_to_the_cpu(settle):
    engine = settle(Engine(), 0.5)
    engine._backends["opencl"].open().largest_buffer = 600_000
    outputs = engine.run("mean_stddev", {"input": np.ones(600_001, np.uint8)})
    assert (outputs.backend, outputs.fallback, outputs["sum"].array) == ("cpu", None, 600_001)


def test_when_the_device_fails_auto_says_so_rests_and_returns(settle, monkeypatch):
    engine = settle(Engine(), 0.5)
    break_device(monkeypatch, engine)
    failed, resting = engine.run("mean_stddev", X), engine.run("mean_stddev", X)
    assert (failed.backend, failed["sum"].array) == ("cpu", X["input"].sum())
    assert "the OpenCL device failed" in failed.fallback
    assert (resting.backend, resting.fallback, engine.fallbacks) == ("cpu", None, 1)
    engine._dispatcher._resting_until = 0
    assert engine.run("mean_stddev", X).backend == "opencl"


def test_a_request_that_names_opencl_gets_the_error_and_the_next_a_new_context(monkeypatch):
    engine = Engine("opencl")
    break_device(monkeypatch, engine)
    with pytest.raises(BackendUnavailableError, match="INVALID_BUFFER_SIZE"):
        engine.run("mean_stddev", X)
    assert engine.run("mean_stddev", X)["sum"].array == X["input"].sum()


def test_a_reply_tells_of_a_fallback(settle, monkeypatch):
    jobs, account = Jobs(Settings()), Account()
    break_device(monkeypatch, settle(jobs.engine, 0.5))
    body = Body(
        memoryview(json.dumps({"inputs": {"input": {"data_type": "U8", "data": X["input"].tolist()}}}).encode())
    )
    reply = jobs.run_operator(OPERATORS["mean_stddev"], None, body).run(body, account)
    assert json.loads(b"".join(reply.parts))["fallback"] == account.fallback
    assert account.backend == "cpu"
