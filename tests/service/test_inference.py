"""The Open Inference Protocol, through Triton's own clients."""

import asyncio
import io
import json
import os
import uuid
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
import tritonclient.http.aio as triton_aio
from PIL import Image
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.models.making import Onnx, TfLite, noise
from tests.models.test_tflite import several
from tests.service.running import framed, running

# Triton's clients leave their own sockets and helpers to the collector.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")

X, Y = noise(2, 3), noise(2, 3, seed=1)
GREY = {
    "version": 1,
    "inputs": {"frame": {"format": ["RGB888", "BGR888"]}},
    "nodes": [
        {"name": "grey", "operator": "color_convert", "inputs": {"input": "frame"}, "descriptor": {"format": "U8"}},
        {"name": "ends", "operator": "min_max_location", "inputs": {"input": "grey.output"}},
    ],
    "outputs": {"grey": "grey.output", "brightest": "ends.max_locations"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, m = tmp_path_factory.mktemp("models"), Onnx(x=["items", 3], y=["items", 3])
    m.save(folder / "pair.onnx", m("Add", "x", "y"), m("ArgMax", "x", axis=1))
    m = Onnx(x=["items", 3])
    m.save(folder / "stats.onnx", m("Log", "x"))
    ssd, how = TfLite(), {"max_detections": 12, "max_classes_per_detection": 1, "num_classes": 3}
    how |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4} | {f"{side}_scale": 5.0 for side in "yxhw"}
    inputs, results = (ssd.input(noise(1, 20, 4)), ssd.input(noise(1, 20, 4)), noise(20, 4)), several(ssd, 4)
    ssd.save(folder / "ssd.tflite", ssd("TFLite_Detection_PostProcess", *inputs, results=results, **how))
    (folder / "grey.json").write_text(json.dumps(GREY))
    (folder / "broken.onnx").write_bytes(b"\xff" * 9)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with running(folder, "--models", folder, "--shared-memory", "true") as server:
        yield server


@pytest.fixture
def client(server):
    with closing(triton.InferenceServerClient(server.url.removeprefix("http://"))) as client:
        yield client


def given(name, values, binary=True):
    return triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype)).set_data_from_numpy(
        values, binary
    )


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data", "system_shared_memory"]
    ready = [client.is_model_ready(*model) for model in (["pair"], ["pair", "1"], ["pair", "2"], ["broken"], ["none"])]
    assert ready == [True, True, False, False, False]
    pair, grey = client.get_model_metadata("pair"), client.get_model_metadata("grey")
    assert pair["inputs"][1] == {"name": "y", "datatype": "FP32", "shape": [-1, 3]}
    assert pair["outputs"][1] == {"name": "ArgMax1", "datatype": "INT64", "shape": [-1, 1]}
    assert [(x["datatype"], x["shape"]) for x in grey["inputs"] + grey["outputs"]] == [
        ("UINT8", [-1, -1, 3]),
        ("UINT8", [-1, -1]),
        ("BYTES", [-1]),
    ]
    assert [entry["name"] for entry in client.get_model_repository_index() if entry["state"] != "READY"] == ["broken"]


def test_the_shapes_that_a_file_leaves_out_are_worked_out(client):
    assert [y["shape"] for y in client.get_model_metadata("ssd")["outputs"]] == [[1, 12, 4], [1, 12], [1, 12], [1]]


@pytest.mark.parametrize("binary", [(True, True), (False, True), (False, False)])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_inference(client, binary, compression):
    for x in X, Y:
        inputs = [given("y", Y, binary[0]), given("x", x, binary[1])]
        outputs = [triton.InferRequestedOutput("ArgMax1", binary[0]), triton.InferRequestedOutput("Add0", binary[1])]
        for wanted in outputs, None:
            result = client.infer(
                "pair", inputs, outputs=wanted, request_id="7", priority=1, request_compression_algorithm=compression
            )
            np.testing.assert_array_equal(result.as_numpy("Add0"), x + Y, strict=True)
            np.testing.assert_array_equal(result.as_numpy("ArgMax1"), x.argmax(1)[:, None], strict=True)
            assert result.get_response()["id"] == "7"


def test_the_asyncio_client(server):
    async def infer():
        async with triton_aio.InferenceServerClient(server.url.removeprefix("http://")) as client:
            assert await client.is_model_ready("pair")
            calls = (client.infer("pair", [given("x", X * n, n % 2 == 0), given("y", Y)], "1") for n in range(8))
            return [result.as_numpy("Add0") for result in await asyncio.gather(*calls)]

    np.testing.assert_array_equal(asyncio.run(infer()), [X * n + Y for n in range(8)])


def test_values_that_json_lacks(client):
    result = client.infer(
        "stats", [given("x", np.float32([[-1, 0, 1]]))], outputs=[triton.InferRequestedOutput("Log0", False)]
    )
    np.testing.assert_array_equal(result.as_numpy("Log0"), [[np.nan, -np.inf, 0]])


def test_pictures_and_lists(client):
    for x in 0, 1:
        pixels = np.zeros((2, 2, 3), np.uint8)
        pixels[1, x] = 255
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=0)
        result = client.infer("grey", [given("frame", np.array([file.getvalue()], object))])
        np.testing.assert_array_equal(result.as_numpy("grey"), pixels[..., 0])
        assert json.loads(result.as_numpy("brightest")[0]) == [{"x": x, "y": 1}]


def test_a_format_is_a_parameter_and_a_body_may_be_one_raw_tensor(http):
    frame = {"name": "frame", "datatype": "UINT8", "shape": [1, 1, 3], "data": [255, 0, 0]}
    assert http.post("/v2/models/grey/infer", json={"inputs": [frame]}).json()["outputs"][0]["data"] == [54]
    flat = frame | {"shape": [3]}
    assert "expected RGB888 or BGR888" in http.post("/v2/models/grey/infer", json={"inputs": [flat]}).json()["error"]
    reply = http.post("/v2/models/grey/infer", json={"inputs": [frame | {"parameters": {"format": "BGR888"}}]})
    assert reply.json()["outputs"][0]["data"] == [18]
    reply = http.post(
        "/v2/models/stats/infer", content=np.ones(6, "f4").tobytes(), headers={"Inference-Header-Content-Length": "0"}
    )
    assert reply.content[int(reply.headers["Inference-Header-Content-Length"]) :] == bytes(24)


def test_errors_take_the_form_of_the_protocol(client, http):
    for model, inputs, status, saying in [
        ("none", [given("x", X)], "404", "no model is named"),
        ("broken", [given("x", X)], "503", "not an ONNX file"),
        ("pair", [given("x", X)], "400", "inputs.y: the model takes exactly x, y"),
        ("stats", [given("x", X), given("x", X)], "400", "once"),
        ("stats", [given("x", X.astype(np.int32))], "400", "expected F32, got S32"),
    ]:
        with pytest.raises(InferenceServerException, match=saying) as refusal:
            client.infer(model, inputs)
        assert refusal.value.status() == status
    short = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 3], "parameters": {"binary_data_size": 12}}]}
    replies = http.get("/v2/nothing"), http.put("/v2"), http.post("/v2/models/stats/infer", **framed(short, b"1234"))
    assert [(reply.status_code, list(reply.json())) for reply in replies] == [
        (404, ["error"]),
        (405, ["error"]),
        (400, ["error"]),
    ]


@pytest.fixture
def memory():
    path = Path("/dev/shm") / f"opserve-test-{uuid.uuid4().hex}"
    path.write_bytes(bytes(8) + X.tobytes() + bytes(X.nbytes))
    yield path
    path.unlink()


def test_shared_memory_even_when_it_shrinks(client, memory):
    client.register_system_shared_memory("r", f"/{memory.name}", 2 * X.nbytes, offset=8)
    assert client.get_system_shared_memory_status() == [
        {"name": "r", "key": f"/{memory.name}", "offset": 8, "byte_size": 48}
    ]
    x, output = triton.InferInput("x", [2, 3], "FP32"), triton.InferRequestedOutput("Add0")

    def infer(size=X.nbytes, offset=X.nbytes):
        x.set_shared_memory("r", X.nbytes)
        output.set_shared_memory("r", size, offset)
        return client.infer("pair", [x, given("y", Y)], outputs=[output])

    assert infer().get_output("Add0")["shape"] == [2, 3]
    assert memory.read_bytes()[32:] == (X + Y).tobytes()
    for how, saying in ({"size": 4}, "expected at least 24"), ({"offset": 40}, "has 48 bytes"):
        with pytest.raises(InferenceServerException, match=saying):
            infer(**how)
    for size in 40, 0:
        os.truncate(memory, size)
        with pytest.raises(InferenceServerException, match="smaller than its registration"):
            infer()
        assert memory.stat().st_size == size
    client.unregister_system_shared_memory()
    with pytest.raises(InferenceServerException, match="no region is registered"):
        infer()


def test_a_region_is_a_file_of_that_folder_alone(client, memory, tmp_path):
    (mine := tmp_path / "mine").write_bytes(bytes(64))
    memory.unlink()
    memory.symlink_to(mine)
    for key in f"../..{mine}", memory.name, "..":
        with pytest.raises(InferenceServerException, match="key"):
            client.register_system_shared_memory("r", key, 8)


@pytest.mark.slow
def test_shared_memory_is_off_by_default(tmp_path, memory):
    with running(tmp_path) as server:
        reply = server.http.post("/v2/systemsharedmemory/region/r/register", json={"key": memory.name, "byte_size": 8})
        assert "OPSERVE_SHARED_MEMORY" in reply.json()["error"]
        assert server.http.get("/v2").json()["extensions"] == ["binary_tensor_data"]
