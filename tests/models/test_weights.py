"""Weights outlive plans, and a model keeps its own plan within a graph."""

import gc
import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from engine import Engine
from engine.runtime import planner, weights
from schemas import InvalidRequestError, ModelUnavailableError, Tensor, TensorInfo
from tests.kernels.harness import TARGETS
from tests.models.making import Onnx, noise, run_onnx
from tests.models.test_graphs import graph, node

WEIGHT_BYTES = 4 * (256 * 3 * 5 * 5 + 256 * 256)


def save_network(path, seed=0):
    """Its batch normalization is folded, so its packed weights come from computed ones."""
    m = Onnx(x=["items", 3, "height", "width"])
    y = m("Conv", "x", noise(256, 3, 5, 5, seed=seed) / 8, pads=[2] * 4)
    y = m("Relu", m("BatchNormalization", y, *[2 + noise(256, seed=n) / 4 for n in range(4)]))
    y = m("Conv", y, noise(256, 256, 1, 1, seed=seed) / 16)
    return m.save(path, m("Flatten", m("GlobalAveragePool", y)))


@pytest.fixture(params=[TARGETS[-1], TARGETS[0]], ids=["last", "first"])
def engine(request, tmp_path):
    """Its own, so that its counts start from nothing."""
    save_network(tmp_path / "net.onnx")
    if request.param == "opencl":
        return Engine("opencl", 2, models=tmp_path)
    return Engine("cpu", 2, request.param, models=tmp_path)


@pytest.fixture
def packings(monkeypatch):
    """The size of each packing of weights. Smaller constants may follow from sizes, as the divisor of a mean does."""
    sizes, packed = [], weights.Packed

    def noted(data, nbytes):
        sizes.extend([nbytes] if nbytes > 1024 else [])
        return packed(data, nbytes)

    monkeypatch.setattr(weights, "Packed", noted)
    return sizes


def camera(model, **descriptor):
    (output,) = model.outputs
    return graph(
        node("pre", "preprocess", "frame", width=16, height=16, **descriptor),
        {"name": "net", "model": "net", "inputs": {"x": "pre.output"}},
        node("best", "top_k", f"net.{output}", k=2),
        y=f"net.{output}",
        best="best.indices",
    )


def frame(height, width):
    return {"frame": Tensor(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8), format="RGB888")}


def only(outputs):
    (y,) = outputs.values()
    return y.array


def test_new_sizes_pack_nothing(engine, packings, tmp_path):
    model = engine.model("net")
    model.run({"x": noise(1, 3, 8, 8)})
    for shape in (1, 3, 9, 30), (2, 3, 40, 7), (1, 3, 1, 1):
        (want,) = run_onnx(tmp_path / "net.onnx", {"x": noise(*shape)}).values()
        np.testing.assert_allclose(only(model.run({"x": noise(*shape)})), want, atol=1e-4)
    assert len(packings) == 2
    assert engine.planner.cache.weight_bytes == 0
    assert WEIGHT_BYTES <= engine.planner.cache.resident_bytes < 2 * WEIGHT_BYTES


def test_weights_stay_packed_when_the_cache_gives_way(engine, packings):
    engine.model("net").run({"x": noise(1, 3, 8, 8)})
    while engine.planner.cache.drop_oldest():
        pass
    engine.model("net").run({"x": noise(1, 3, 9, 9)})
    assert len(packings) == 2


def test_a_new_frame_size_or_crop_plans_preprocess_alone(engine):
    model, misses = engine.model("net"), engine.planner.misses
    engine.graph(camera(model), ["frame"]).run(frame(20, 30))
    for size, descriptor in ((24, 40), {}), ((24, 40), {"region": {"x": 3, "y": 2, "width": 20, "height": 10}}):
        before = misses["partition"]
        outputs = engine.graph(camera(model, **descriptor), ["frame"]).run(frame(*size))
        assert misses["partition"] == before + 1
        x = engine.run("preprocess", {"input": frame(*size)["frame"]}, {"width": 16, "height": 16} | descriptor)
        np.testing.assert_array_equal(outputs["y"].array, only(model.run({"x": x["output"]})))


def test_a_model_that_a_graph_names_many_times_is_traced_once(engine):
    (output,) = engine.model("net").outputs
    nodes = [{"name": f"n{n}", "model": "net", "inputs": {"x": "x"}} for n in range(16)]
    many = engine.graph(graph(*nodes, **{f"y{n}": f"n{n}.{output}" for n in range(16)}), ["x"])
    infos = {"x": TensorInfo(data_type="F32", shape=(1, 3, 8, 8))}
    assert many.estimate(infos).work == 16 * engine.model("net").estimate(infos).work
    assert (engine.planner.misses["partition"], engine.planner.store.misses) == (1, 0)


def test_an_error_within_a_model_names_its_node(engine):
    (output,) = engine.model("net").outputs
    model = engine.graph(graph({"name": "net", "model": "net", "inputs": {"x": "x"}}, y=f"net.{output}"), ["x"])
    with pytest.raises(InvalidRequestError) as raised:
        model.run({"x": noise(1, 4, 8, 8)})
    assert raised.value.field == "nodes.net.inputs.x.shape"


def test_a_model_may_read_a_constant_of_its_graph(engine):
    (output,), x = engine.model("net").outputs, noise(1, 3, 4, 4)
    stated = graph({"name": "net", "model": "net", "inputs": {"x": "k"}}, y=f"net.{output}")
    got = engine.graph(stated, [], {"k": x}).run({})
    np.testing.assert_array_equal(only(got), only(engine.model("net").run({"x": x})))


def test_planning_counts_until_it_is_done(engine):
    model, inputs = engine.model("net"), {"x": noise(1, 3, 8, 8)}
    estimate = model.estimate(inputs)
    assert estimate.planning_bytes > 4 * 256 * 256
    model.run(inputs)
    assert estimate.planning_bytes == 0


def test_threads_make_each_plan_and_each_packing_once(engine, packings, monkeypatch):
    compiled, compile_plan, start = [], planner.Planner.compile, threading.Barrier(6)
    monkeypatch.setattr(planner.Planner, "compile", lambda *given: compiled.append(1) or compile_plan(*given))

    def run(index):
        start.wait()
        return engine.model("net").run({"x": noise(1, 3, 8, 8 + index % 2)})

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(run, range(6)))
    assert (engine.planner.misses["partition"], len(compiled), len(packings)) == (2, 2, 2)


def test_a_count_that_the_data_decide_is_planned_once(engine):
    stated = graph(
        node(
            "kept",
            "non_max_suppression",
            {"boxes": "boxes", "scores": "scores"},
            score_threshold=0.5,
            iou_threshold=1,
            max_output_size=4,
        ),
        node("crops", "gather", {"input": "pictures", "indices": "kept.indices"}),
        {"name": "net", "model": "net", "inputs": {"x": "crops.output"}},
        y=f"net.{engine.model('net').outputs[0]}",
    )
    inputs = {"boxes": np.float32([[2 * n, 0, 2 * n + 1, 1] for n in range(4)]), "pictures": noise(4, 3, 4, 4)}
    model = engine.graph(stated, [*inputs, "scores"])

    def counts():
        for count in 1, 3, 2:
            assert model.run(inputs | {"scores": np.float32(np.arange(4) < count)})["y"].shape == (count, 256)
        return engine.planner.misses["partition"], engine.planner.store.misses

    assert counts() == counts()


@pytest.mark.parametrize("change", ["overwrite", "truncate", "delete"])
@pytest.mark.parametrize("is_planned", [True, False])
def test_a_file_that_changes_never_gives_a_wrong_number(engine, tmp_path, change, is_planned):
    path, inputs = tmp_path / "net.onnx", {"x": noise(2, 3, 6, 6)}
    model, (want,) = engine.model("net"), run_onnx(path, inputs).values()
    if is_planned:
        model.run({"x": noise(1, 3, 8, 8)})
    if change == "overwrite":
        path.write_bytes(save_network(tmp_path / "other.onnx", seed=1).read_bytes())
    elif change == "truncate":
        os.truncate(path, 100)
    else:
        path.unlink()
    if is_planned or change == "delete":
        np.testing.assert_allclose(only(model.run(inputs)), want, atol=1e-4)
    else:
        with pytest.raises(ModelUnavailableError, match="has been overwritten"):
            model.run(inputs)


def test_graphs_share_equal_constants_and_no_others(engine):
    def run(w, rows):
        stated = graph(node("p", "fully_connected", {"input": "x", "weights": "w"}), y="p.output")
        got = engine.graph(stated, ["x"], {"w": w}).run({"x": noise(rows, 64)})
        np.testing.assert_allclose(only(got), noise(rows, 64) @ w.T, atol=1e-4)
        return engine.planner.store.misses

    first = run(noise(64, 64), 1)
    assert run(noise(64, 64), 5) == first < run(noise(64, 64, seed=1), 5)


def test_named_weights_are_packed_once_for_all_sizes_and_not_read_again(engine):
    w = noise(64, 64)
    for rows in 1, 2, 3:
        given = w.copy()
        outputs = engine.run("fully_connected", {"input": noise(rows, 64), "weights": given}, refs={"weights": "w"})
        given[:] = 0
        np.testing.assert_allclose(only(outputs), noise(rows, 64) @ w.T, atol=1e-4)
    assert engine.planner.store.misses == 1


def test_what_the_cache_drops_is_freed_with_no_help_from_the_collector():
    engine = Engine("auto", 1)
    stated = graph(node("p", "gemm", {"a": "x", "b": "w"}), node("q", "softmax", "p.output"), y="q.output")
    gc.disable()
    tracemalloc.start()
    try:
        engine.graph(stated, ["x"], {"w": noise(1024, 1024)}).run({"x": noise(4, 1024)})
        while engine.planner.cache.drop_oldest():
            pass
        assert not engine.planner.store._packed
        assert tracemalloc.get_traced_memory()[0] < 2 << 20
    finally:
        tracemalloc.stop()
        gc.enable()
