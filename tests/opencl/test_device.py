"""Programs, buffers and transfers."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest

from engine import Engine
from engine.backends.opencl.buffers import Memory
from engine.backends.opencl.programs import Programs
from engine.graph.tracing import Traced
from schemas import BackendUnavailableError, Tensor, UnsupportedError
from tests.engine.test_engine import X, chain
from tests.kernels import harness
from tests.opencl.devices import opened


def dequantized(engine, size=5, scale=0.5):
    stored = np.arange(size).astype(np.uint8)
    output = engine.run("dequantize", {"input": Tensor(stored, data_type="QASYMM8", quantization={"scale": scale})})
    np.testing.assert_array_equal(output["output"].array, stored * np.float32(scale))
    return output["output"].array


def test_a_new_shape_or_scale_costs_no_compilation(tmp_path):
    engine, device = opened(cache_dir=tmp_path)
    for size, channels in (4, 8), (30, 3), (258, 1):
        x = Tensor(np.ones((4, size, size, channels), np.float32), layout="NHWC" if channels > 1 else "NCHW")
        engine.run("instance_normalization", {"input": x}, {"epsilon": 1 / size})
        engine.run("batch_to_space_nd", {"input": x}, {"block_shape": [2, 2]})
        engine.run("quantize", {"input": x}, {"quantization": {"scale": np.arange(1, channels + 1) / size, "axis": 3}})
        assert device.programs.compilations == 3


def test_the_disk_cache_saves_compilations_and_survives_damage(tmp_path):
    def compilations(folder):
        engine, device = opened(cache_dir=folder)
        dequantized(engine)
        return device.programs.compilations

    assert [compilations(tmp_path), compilations(tmp_path)] == [1, 0]
    [file] = (tmp_path / "opencl").iterdir()
    for damaged in b"", file.read_bytes()[:-100]:
        file.write_bytes(damaged)
        assert [compilations(tmp_path), compilations(tmp_path)] == [1, 0]
    assert compilations(file / "cannot be made") == 1


def test_a_chain_goes_to_the_device_and_back_once(monkeypatch):
    engine, device = opened()
    trips = []
    for name in "upload", "download":
        move = getattr(device.memory, name)
        monkeypatch.setattr(device.memory, name, lambda *args, name=name, move=move: trips.append(name) or move(*args))
    got, want = (
        engine.planner.compile(Traced.of(chain()), backend).run({"x": X}) for backend in ("opencl", "reference")
    )
    np.testing.assert_array_equal(got["y"].array, want["y"].array)
    assert trips == ["upload", "download"]


@pytest.mark.parametrize("unified", [True, False], ids=["mapped", "pinned"])
def test_outputs_stay_valid_while_held_and_their_buffers_are_then_reused(unified, monkeypatch):
    engine, device = opened()
    device.memory = Memory(device.queue, np.copyto, unified)
    with ThreadPoolExecutor(3) as threads:
        held = list(threads.map(lambda scale: dequantized(engine, 300_000, scale)[1:], [1, 2, 3, 4]))
    gc.collect()
    dequantized(engine, 300_000, 5)
    assert [view[0] for view in held] == [1, 2, 3, 4]
    del held
    monkeypatch.setattr(cl, "Buffer", None)
    for scale in 1, 2, 3, 4, 5, 1, 2:
        dequantized(engine, 300_000, scale)


def test_a_full_pool_drops_what_is_stale_and_not_the_last_output(monkeypatch):
    engine, device = opened()
    device.memory = Memory(device.queue, np.copyto, unified=False)
    device.memory._host._most_idle = 5_500_000
    for size in 900_000, 500_000, 500_000, 500_000:
        dequantized(engine, size)
    monkeypatch.setattr(cl, "Buffer", None)
    dequantized(engine, 500_000)


def test_a_large_input_is_staged_in_pieces():
    engine, device = opened()
    device.memory = Memory(device.queue, np.copyto, unified=False)
    x = np.random.default_rng(0).integers(0, 256, 20_000_003, np.uint8)
    assert engine.run("mean_stddev", {"input": x})["sum"].array == x.sum()


@pytest.mark.parametrize("group", [1, 8])
def test_kernels_take_any_group_size(group, monkeypatch):
    monkeypatch.setattr(Programs, "most_group", group)
    engine, _ = opened()
    monkeypatch.setattr(harness, "engine_for", lambda target: engine)
    x = Tensor(X.reshape(2, -1, 6), layout="NHWC")
    harness.check("instance_normalization", {"input": x}, targets=["opencl"])
    # With groups of one, this takes more of them than one launch may have.
    harness.check("space_to_batch_nd", {"input": np.tile(X, 8)}, {"block_shape": [2, 2]}, targets=["opencl"])
    harness.check("mean_stddev", {"input": X.view(np.uint8)}, targets=["opencl"])


def test_a_tensor_past_the_devices_limit_is_refused():
    engine, device = opened()
    device.largest_buffer = 1000
    with pytest.raises(UnsupportedError, match=r"at most 1,000 bytes in one buffer.* 1,004"):
        dequantized(engine, 251)
    dequantized(engine, 250)


def test_a_device_is_picked_by_number_or_name(monkeypatch):
    monkeypatch.delenv("OPSERVE_OPENCL_DEVICE", raising=False)
    last = (devices := Engine().backends()[1].details["devices"])[-1]
    for wanted in str(len(devices) - 1), last["name"][2:].upper():
        assert opened(opencl_device=wanted)[1].name == last["name"]
    monkeypatch.setenv("OPSERVE_OPENCL_DEVICE", "abacus")
    with pytest.raises(BackendUnavailableError, match="'abacus', but the devices are 0"):
        opened()


def test_arguments_are_set_once_and_plans_hand_their_kernels_on(monkeypatch):
    engine, _ = opened()
    plan = engine.planner.compile(Traced.of(chain()), "opencl")
    want = plan.run({"x": X})["y"].array.copy()
    with monkeypatch.context() as patch:
        set_arg, settings = cl.Kernel.set_arg, []
        patch.setattr(cl.Kernel, "set_arg", lambda kernel, *how: settings.append(set_arg(kernel, *how)))
        np.testing.assert_array_equal(plan.run({"x": X})["y"].array, want)
    assert not settings
    del plan
    gc.collect()
    monkeypatch.setattr(cl, "Kernel", None)
    np.testing.assert_array_equal(engine.planner.compile(Traced.of(chain()), "opencl").run({"x": X})["y"].array, want)
