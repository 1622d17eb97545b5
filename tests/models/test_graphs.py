import json
import re

import numpy as np
import pytest

from engine import Engine
from schemas import InvalidRequestError, OpserveError, Tensor, UnsupportedError
from tests.kernels.harness import engine_for
from tests.kernels.strategies.pictures import waves
from tests.models.making import Onnx, noise


def node(name, operator, inputs, **descriptor):
    inputs = inputs if isinstance(inputs, dict) else {"input": inputs}
    return {"name": name, "operator": operator, "inputs": inputs, "descriptor": descriptor}


def graph(*nodes, **outputs):
    return {"nodes": list(nodes), "outputs": outputs}


RELU = node("a", "activation", "x", function="RELU")


@pytest.fixture(params=["engine", "reference"])
def anywhere(request, engine):
    return engine if request.param == "engine" else engine_for("reference")


def test_a_graph_gives_what_its_operators_do_one_by_one(anywhere):
    frame = Tensor(np.arange(96, dtype=np.uint8).reshape(12, 8), format="NV12", row_stride=16)
    nodes = node("stats", "mean_stddev", "rgb.output"), node("rgb", "color_convert", "frame", format="RGB888")
    outputs = {"brightness": "stats.mean", "rgb": "rgb.output", "again": "rgb.output", "same": "frame", "k": "k"}
    got = anywhere.graph(graph(*nodes, **outputs), ["frame"], {"k": np.float32([1, 2])}).run({"frame": frame})
    rgb = anywhere.run("color_convert", {"input": frame}, {"format": "RGB888"})["output"]
    want = [anywhere.run("mean_stddev", {"input": rgb})["mean"], rgb, rgb, frame, Tensor(np.float32([1, 2]))]
    for y, expected in zip(got.values(), want, strict=True):
        assert y.info == expected.info
        np.testing.assert_array_equal(y.array, expected.array)


def test_corners_go_on_to_be_tracked(anywhere):
    old, new = (waves(np.random.default_rng(1), 60, 80, dx).astype(np.uint8) for dx in (0, 1))
    how = {"num_levels": 1, "window_dimension": 9, "termination": "TERM_CRITERIA_ITERATIONS", "num_iterations": 9}
    corners = node("corners", "harris_corners", "old", threshold=1e-5, min_distance=5)
    flow = node(
        "flow", "optical_flow", {"old_image": "old", "new_image": "new", "keypoints": "corners.keypoints"}, **how
    )
    model = anywhere.graph(graph(corners, flow, before="corners.keypoints", after="flow.keypoints"), ["old", "new"])
    got = model.run(inputs := {"old": old, "new": new})
    want = anywhere.run("optical_flow", {"old_image": old, "new_image": new, "keypoints": got["before"]}, how)
    assert len(got["after"]) > 3
    assert got["after"] == want["keypoints"]
    assert model.estimate(inputs).described == {"before": None, "after": None}


def test_regions_are_checked_wherever_they_come_from(cpu):
    pool = node(
        "pool", "roi_pooling", {"input": "x", "rois": "moved.output"}, pooled_width=1, pooled_height=1, spatial_scale=1
    )
    move = node("moved", "elementwise", {"a": "rois", "b": "by"}, operation="ADD")
    inputs = {"x": noise(1, 2, 4, 4), "rois": [{"rect": {"width": 4, "height": 4}}], "by": np.int32([0, 0, 0, 0, 0])}
    model = cpu.graph(graph(pool, move, y="pool.output"), inputs)
    np.testing.assert_array_equal(model.run(inputs)["y"].array.ravel(), inputs["x"].max((2, 3)).ravel())
    with pytest.raises(InvalidRequestError, match=r"nodes\.pool\.inputs\.rois\.batch_idx"):
        model.run(inputs | {"by": np.int32([7, 0, 0, 0, 0])})


def test_constants_are_worked_out_once_and_memory_is_shared(cpu):
    nodes = [node("k", "activation", "c", function="EXP")]
    for n in range(20):
        nodes.append(node(f"s{n}", "softmax", f"m{n - 1}.output" if n else "x"))
        nodes.append(node(f"m{n}", "elementwise", {"a": f"s{n}.output", "b": "k.output"}, operation="MUL"))
    model, x = cpu.graph(graph(*nodes, y="m19.output"), ["x"], {"c": noise(1024)}), noise(16, 1024)
    assert len(model.layers({"x": x})) == 40
    assert model.estimate({"x": x}).nbytes < 3.2 * x.nbytes


@pytest.mark.parametrize(
    ("stated", "field", "saying"),
    [
        (graph(RELU, y="a.outptu"), "outputs", "'a' gives output, not 'outptu'"),
        (graph(RELU, y="a"), "outputs.y", "named like a.output"),
        (graph(RELU, RELU, y="a.output"), "nodes.a", "taken"),
        (graph(RELU | {"name": "a.b"}, y="x"), "nodes.a.b.name", "no dot"),
        (graph(RELU | {"operator": "activatio"}, y="x"), "nodes.a.operator", "did you mean activation"),
        (graph(RELU | {"model": "m"}, y="x"), "nodes.a.operator", "either"),
        (graph(RELU | {"descriptor": {}}, y="x"), "nodes.a.descriptor.function", "missing"),
        (graph(RELU | {"inputs": {"input": "z"}}, y="x"), "nodes.a.inputs.input", "no input or constant is named 'z'"),
        (graph(RELU | {"inputs": {"a": "x"}}, y="x"), "nodes.a.inputs.a", "unknown input"),
        (
            graph(RELU | {"inputs": {"input": "b.output"}}, node("b", "softmax", "a.output"), y="x"),
            "nodes.a",
            "a → b → a",
        ),
        (graph(RELU, node("b", "softmax", "a.output", axis=3), y="b.output"), "nodes.b.descriptor.axis", "no axis 3"),
        (
            graph(RELU, node("unused", "softmax", "a.output", axis=3), y="x"),
            "nodes.unused.descriptor.axis",
            "no axis 3",
        ),
        (
            graph(node("t", "format_tensor", "x"), node("b", "softmax", "t.text"), y="b.output"),
            "nodes.t",
            "no node's input",
        ),
        (graph({"name": "a", "model": "m", "inputs": {}}, y="x"), "nodes.a.model", "no model folder"),
        (graph(RELU), "outputs", "at least 1"),
    ],
)
def test_a_refusal_names_the_node(cpu, stated, field, saying):
    with pytest.raises(OpserveError, match=re.escape(saying)) as refusal:
        cpu.graph(stated, ["x"]).estimate({"x": noise(2)})
    assert refusal.value.field == field


FILE = {
    "version": 1,
    "inputs": {"x": {"data_type": "F32", "shape": [None, 2]}},
    "constants": {"k": {"file": "k.npy"}, "one": {"data_type": "F32", "base64": "AACAPw==", "shape": []}},
} | graph(
    node("sum", "elementwise", {"a": "x", "b": "k"}, operation="ADD"),
    {"name": "net", "model": "net", "inputs": {"x": "sum.output"}},
    node("last", "elementwise", {"a": "net.Relu1", "b": "one"}, operation="ADD"),
    y="last.output",
)


@pytest.fixture
def folder(tmp_path):
    (models := tmp_path / "models").mkdir()
    for place in models, tmp_path:
        np.save(place / "k.npy", np.float32([10, 20]))
    m = Onnx(x=[None, 2])
    m.save(models / "net.onnx", m("Relu", m("Neg", "x")))
    return models


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_graph_file_holds_models_and_is_one(folder, encoding):
    (folder / "inner.json").write_text(json.dumps(FILE, indent=1).replace("\n", "\r\n"), encoding)
    engine, inputs = Engine("cpu", 1, models=folder), {"x": np.float32([[-11, 0]])}
    assert engine.load(folder / "inner.json").run(inputs)["y"].array.tolist() == [[2, 1]]
    outer = engine.graph(
        graph({"name": "g", "model": "inner", "inputs": {"x": "x"}}, y="g.y", deep="g.net.Neg0"), ["x"]
    )
    assert [y.array.tolist() for y in outer.run(inputs).values()] == [[[2, 1]], [[1, -20]]]
    with pytest.raises(InvalidRequestError, match=r"nodes\.g\.inputs\.x\.shape: expected \[any, 2\]"):
        outer.run({"x": noise(3)})


@pytest.mark.parametrize(
    ("changes", "error", "saying"),
    [
        ({"version": 2, "novelty": 1}, UnsupportedError, "up to version 1, got 2"),
        ({"version": None}, InvalidRequestError, 'needs "version": 1'),
        ({"constants": {"k": {"ref": "abc"}}}, InvalidRequestError, "cannot use a ref"),
        ({"constants": {"k": {"file": "../k.npy"}}}, InvalidRequestError, "outside the model's folder"),
        ({"constants": {"k": {"file": "net.onnx"}}}, InvalidRequestError, "not a whole .npy file"),
        ({"constants": {"k": {"data_type": "U8", "data": [300]}}}, InvalidRequestError, "constants.k.data"),
        ({"inputs": {"x": {"data": [1]}}}, InvalidRequestError, "inputs.x.data: unknown field"),
        (graph({"name": "a", "model": "g", "inputs": {"x": "x"}}, y="x"), InvalidRequestError, "a node of itself"),
    ],
)
def test_a_faulty_graph_file(cpu, folder, changes, error, saying):
    (folder / "g.json").write_text(json.dumps(FILE | changes))
    with pytest.raises(error, match=re.escape(saying)):
        cpu.load(folder / "g.json")
