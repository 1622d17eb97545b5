"""Any name that exporters write works wherever a name is taken, and so do the files that tools leave."""

import io
import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from engine import Engine
from schemas import InvalidRequestError
from tests.service.running import running

NAMES = ["495", "1e3", "true", "null", "[0]", "a,b", "/model.22/Sigmoid_output_0", "serving:0", "x" * 200]
INPUT = "input.1"
X = {"data_type": "F32", "data": [-1, 2]}


def model_of(nodes, outputs, constants=()):
    def declared(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [2])

    graph = helper.make_graph(nodes, "names", [declared(INPUT)], list(map(declared, outputs)), constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    nodes = [helper.make_node("Relu", [INPUT], [name]) for name in NAMES]
    onnx.save(model_of(nodes, NAMES[:1]), folder / "odd.onnx")
    with running(folder, "--models", folder) as server:
        yield server.http


def as_npy():
    np.save(file := io.BytesIO(), np.float64([-1, 2]))
    return file.getvalue()


@pytest.mark.parametrize("name", NAMES)
def test_a_tensor_is_asked_for_by_its_name(http, name):
    node = {"name": "odd", "model": "odd", "inputs": {INPUT: INPUT}}
    replies = [
        http.post("/v1/models/odd", content=as_npy(), params={"outputs": name, f"{INPUT}.data_type": "F32"}),
        http.post("/v1/models/odd", json={"inputs": {INPUT: X}}, params={"outputs": name}),
        http.post("/v1/models/odd", json={"inputs": {INPUT: X}, "outputs": [name], "keep": None}),
        http.post("/v1/graph", json={"inputs": {INPUT: X}, "nodes": [node], "outputs": {name: f"odd.{name}"}}),
    ]
    assert [reply.json()["outputs"][name]["data"] for reply in replies] == [[0, 2]] * 4


@pytest.mark.parametrize("query", ["outputs=495,1e3", "outputs=495&outputs=1e3", 'outputs=[495,"1e3"]'])
def test_several_names_in_a_query(http, query):
    assert list(http.post(f"/v1/models/odd?{query}", json={"inputs": {INPUT: X}}).json()["outputs"]) == ["495", "1e3"]


@pytest.mark.parametrize("parameters", [None, {"binary_data_output": None, "shared_memory_offset": None}])
def test_null_stands_for_what_a_generated_client_leaves_out(http, parameters):
    given = {"name": INPUT, "shape": [2], "datatype": "FP32", "data": [-1, 2], "parameters": parameters}
    request = {
        "id": None,
        "inputs": [given],
        "outputs": [{"name": "495", "parameters": parameters}],
        "parameters": parameters,
    }
    assert http.post("/v2/models/odd/infer", json=request).json()["outputs"][0]["data"] == [0, 2]


def test_a_hugging_face_cache_loads_and_no_path_leaves_it(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    for place in blobs / "1f", tmp_path / "secret":
        place.write_bytes(np.float32([10, 20]).tobytes())
    (snapshot / "model.onnx").symlink_to("../../blobs/2e")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/1f")
    (snapshot / "escape").symlink_to("../../secret")

    def load(location):
        weights = numpy_helper.from_array(np.float32([0, 0]), "w")
        onnx.external_data_helper.set_external_data(weights, location)
        weights.ClearField("raw_data")
        model = model_of([helper.make_node("Add", [INPUT, "w"], ["y"])], ["y"], [weights])
        (blobs / "2e").write_bytes(model.SerializeToString())
        return Engine("cpu", models=snapshot).load(snapshot / "model.onnx")

    assert load("model.onnx_data").run({INPUT: np.float32([1, 2])})["y"].array.tolist() == [11, 22]
    for location in "escape", "../../secret", "../../blobs/1f", str(blobs / "1f"):
        with pytest.raises(InvalidRequestError, match="outside"):
            load(location)


@pytest.mark.parametrize("data", ["[" * 900 + "]" * 900, "[" * 99_999, "1" * 9999])
def test_a_graph_file_with_outlandish_data_is_refused(tmp_path, data):
    graph = {
        "version": 1,
        "inputs": {"x": {}},
        "constants": {"k": X | {"data": "DATA"}},
        "nodes": [],
        "outputs": {"y": "k"},
    }
    (tmp_path / "graph.json").write_text(json.dumps(graph).replace('"DATA"', data))
    with pytest.raises(InvalidRequestError):
        Engine("cpu").load(tmp_path / "graph.json")
