"""`auto`, with the device that is present posing as a GPU, and timings that the test makes up."""

import json
import threading
from functools import partial

import numpy as np
import pyopencl as cl
import pytest

from engine import Engine
from engine.backends.opencl import backend, discovery, programs
from engine.operators.registry import OPERATORS
from engine.runtime import auto as dispatch
from schemas import BackendUnavailableError
from service.core.jobs import Account, Jobs
from service.core.settings import Settings
from service.protocols.v1.calls import Calls
from service.wire.body import Body
from tests.models.test_graphs import graph, node

X = {"input": np.random.default_rng(0).integers(0, 256, 600_000, np.uint8)}


@pytest.fixture
def settle(monkeypatch):
    monkeypatch.setattr(dispatch, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(backend, "gpu_nodes", lambda: ["/dev/mali0"])

    def settle(engine, gpu_seconds, is_gpu=True, inputs=X, run=None):
        monkeypatch.setattr(discovery, "is_gpu", lambda device: is_gpu)
        monkeypatch.setattr(
            dispatch, "_seconds", lambda plan, x: 1 if plan.execute(x).backend == "cpu" else gpu_seconds
        )
        run = run or partial(engine.run, "mean_stddev")
        assert [run(inputs).backend for _ in range(3)] == ["cpu"] * 3
        engine._dispatcher.trial.join()
        return engine

    return settle


def break_device(monkeypatch, engine):
    """Its next allocation is one that the driver must refuse."""
    device = engine.planner.backends["opencl"].open()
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
    engine.planner.backends["opencl"].open().largest_buffer = 600_000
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
    reply = Calls(jobs).run_operator(OPERATORS["mean_stddev"], None, body).finish().run(body, account)
    assert json.loads(b"".join(reply.parts))["fallback"] == account.fallback
    assert account.backend == "cpu"


def spoil(monkeypatch, engine, change):
    """The device's results pass through `change`."""
    gpu = engine.planner.backends["opencl"]
    compile_program = gpu.compile

    def compile_spoilt(program, weights):
        execute = compile_program(program, weights)
        return lambda inputs: [change(y) for y in execute(inputs)]

    monkeypatch.setattr(gpu, "compile", compile_spoilt)
    return engine


@pytest.mark.parametrize("change", [np.zeros_like, lambda y: y + (y.dtype.kind != "f"), lambda y: y + y // 100])
def test_a_quick_device_with_wrong_results_is_dropped(settle, monkeypatch, caplog, change):
    engine = settle(spoil(monkeypatch, Engine(), change), 0.5)
    outputs = engine.run("mean_stddev", X)
    assert (outputs.backend, outputs["sum"].array, engine.mismatches) == ("cpu", X["input"].sum(), 1)
    assert "its mean_stddev differs from the CPU's" in caplog.text
    trial = engine._dispatcher.trial
    assert {engine.run("cast", X, {"data_type": "F32"}).backend for _ in range(5)} == {"cpu"}
    assert engine._dispatcher.trial is trial


def test_a_blank_frame_proves_nothing(settle, monkeypatch):
    engine = settle(spoil(monkeypatch, Engine(), np.zeros_like), 0.5, inputs={"input": 0 * X["input"]})
    assert engine.run("mean_stddev", X)["sum"].array == X["input"].sum()


@pytest.mark.parametrize(
    ("change", "winner", "mismatches"),
    [
        (lambda y: y, "opencl", 0),
        (np.zeros_like, "cpu", 1),
        (lambda y: y * np.float32(1 - 1e-7) if y.dtype.kind == "f" else y, "opencl", 0),
    ],
)
def test_a_network_is_tried_too(settle, monkeypatch, change, winner, mismatches):
    engine = spoil(monkeypatch, Engine(), change)
    real, shares = node("real", "cast", "input", data_type="F32"), node("shares", "l2_normalize", "real.output", axis=0)
    model = engine.graph(graph(real, shares, y="shares.output"), X)
    settle(engine, 0.5, run=model.run)
    assert (model.run(X).backend, engine.mismatches) == (winner, mismatches)


def test_the_trial_has_its_own_inputs_and_lets_the_process_end(monkeypatch):
    engine, frame, reused, seen = Engine(), X["input"].copy(), threading.Event(), []

    def judge(plan, inputs):
        reused.wait(60)
        seen.append(inputs[0].sum())
        return False, 1

    monkeypatch.setattr(dispatch, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(engine._dispatcher.gpu, "has_gpu", lambda: True)
    monkeypatch.setattr(engine._dispatcher, "_judge", judge)
    for _ in range(3):
        engine.run("mean_stddev", {"input": frame})
    frame[:] = 0
    reused.set()
    engine._dispatcher.trial.join()
    assert (seen, engine._dispatcher.trial.daemon) == ([X["input"].sum()], True)


def test_the_cpu_takes_the_nodes_that_the_gpu_refuses(settle, monkeypatch):
    engine, gpu_nodes = Engine(), []
    gpu, source = engine.planner.backends["opencl"], programs._source
    monkeypatch.setattr(programs, "_source", lambda name, seen: "?" if name == "reductions.cl" else source(name, seen))
    compile_program = gpu.compile

    def compile_noting(program, weights):
        execute = compile_program(program, weights)
        gpu_nodes.append([node.operator.name for node in program.nodes])
        return execute

    monkeypatch.setattr(gpu, "compile", compile_noting)
    nodes = [
        node("real", "cast", "input", data_type="F32"),
        node("top", "reduce", "real.output", operation="MAX", axes=[0], keep_dims=True),
        node("square", "activation", "top.output", function="SQUARE"),
        node("most", "reduce", "square.output", operation="MAX", axes=[0], keep_dims=True),
        node("gap", "elementwise", {"a": "most.output", "b": "real.output"}, operation="SUB"),
    ]
    model = engine.graph(graph(*nodes, y="gap.output", top="top.output"), X)
    settle(engine, 0.5, run=model.run)
    outputs = model.run(X)
    assert (outputs.backend, gpu_nodes) == ("opencl", [["cast"], ["elementwise"]])
    assert outputs["top"].array == 255
    np.testing.assert_array_equal(outputs["y"].array, 255**2 - X["input"].astype(np.float32))
