"""Graphs, models, detection and `opserve compare`, through a real server."""

import io
import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from engine import Engine
from examples.get_face_model import MODEL
from opserve_client import Client, Tensor
from tests.models import zoo
from tests.models.making import Onnx, noise
from tests.models.tflite_layers import save_with_signatures
from tests.photos import photo
from tests.service.running import OPSERVE, assert_refused, running

FACE = (179, 82, 271, 175)  # In astronaut.png.
GRAPH = {
    "nodes": [
        {"name": "sum", "operator": "elementwise", "inputs": {"a": "x", "b": "k"}, "descriptor": {"operation": "ADD"}}
    ],
    "outputs": {"y": "sum.output"},
}


def floats(*values):
    return {"data_type": "F32", "data": values}


def jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=92)
    return file.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    zoo.copy_face_example(folder := tmp_path_factory.mktemp("models"))
    m = Onnx(x=["items", 4])
    m.save(folder / 'dense "1".onnx', m("Relu", m("Gemm", "x", np.eye(4) * 2)))
    shutil.copy(folder / 'dense "1".onnx', folder / "dense.onnx")
    (folder / "cut.tflite").write_bytes(zoo.model(MODEL).read_bytes()[:5000])
    save_with_signatures(folder / "signed.tflite")
    (folder / "empty.onnx").touch()
    (folder / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    (folder / "notes.json").write_text("[]")
    (folder / "._dense.onnx").touch()
    return folder


@pytest.fixture(scope="module")
def server(folder, tmp_path_factory):
    with running(
        tmp_path_factory.mktemp("log"),
        "--models",
        folder,
        env={"OPSERVE_API_KEY": "k"},
        headers={"Authorization": "Bearer k"},
    ) as server:
        yield server


@pytest.fixture(scope="module")
def astronaut():
    with Image.open(photo("astronaut.png")) as image:
        return image.convert("RGB")


def test_a_graph_takes_new_constants_with_the_same_metadata(http):
    for k in 10, 20, 10:
        reply = http.post("/v1/graph", json=GRAPH | {"inputs": {"x": floats(1, 2)}, "constants": {"k": floats(k)}})
        assert reply.json()["outputs"]["y"]["data"] == [1 + k, 2 + k]


def test_the_client_sends_a_lost_constant_again(server):
    with Client(server.url, api_key="k") as client:
        k = client.keep(np.float32([5]))
        client.drop(k)
        for _ in range(2):
            assert client.run_graph(GRAPH, {"x": np.float32([1, 2])}, constants={"k": k})["y"].array.tolist() == [6, 7]


def test_validating_needs_no_values(http):
    described = {
        "inputs": {"x": {"data_type": "F32", "shape": [3, 1]}},
        "constants": {"k": {"data_type": "F32", "shape": [2]}},
    }
    assert http.post("/v1/graph/validate", json=GRAPH | described).json()["outputs"] == {
        "y": {"data_type": "F32", "shape": [3, 2]}
    }
    frame = {"data_type": "U8", "shape": [720, 640], "format": "NV12"}
    reply = http.post(
        "/v1/models/faces/validate", json={"inputs": {"frame": frame}, "outputs": ["scores", "pixels.output"]}
    )
    assert [y["shape"] for y in reply.json()["outputs"].values()] == [[None], [1, 128, 128, 3]]


def test_refusals(http):
    body = GRAPH | {"inputs": {"x": floats(1, 2)}}
    assert_refused(
        http.post("/v1/graph", json=body | {"constants": {"k": floats(1, 2, 3)}}), 422, field="nodes.sum.inputs.b.shape"
    )
    assert_refused(http.post("/v1/graph", json=body | {"constants": {"k": floats("a")}}), 422, field="constants.k.data")
    assert_refused(http.post("/v1/graph", json=body | {"constants": {"x": floats(1)}}), 422, field="constants.x")
    assert_refused(http.post("/v1/graph", json=body | {"constants": {"k": {"ref": "gone"}}}), 404, "unknown_ref")
    huge = [{"name": "sum", "operator": "broadcast_to", "inputs": {"input": "x"}, "descriptor": {"shape": [2**40, 2]}}]
    assert_refused(http.post("/v1/graph", json=body | {"nodes": huge}), 413)
    assert_refused(http.post("/v1/models/dens", json={"inputs": {}}), 404, "unknown_model", saying="did you mean dense")
    assert_refused(http.post("/v1/models/dense", content=photo("rocket.jpg").read_bytes()), 422, field="inputs.x.shape")


def test_a_signature_is_served_under_its_model(http):
    (listed,) = (entry for entry in http.get("/v1/models").json()["models"] if entry["name"] == "signed")
    assert listed["signatures"] == ["double", "negate"]
    body = {"inputs": {"x": floats(1, 2, 3)}}
    assert http.post("/v1/models/signed:negate", json=body).json()["outputs"]["y"]["data"] == [-1, -2, -3]
    assert_refused(http.post("/v1/models/signed:add", json=body), 404, "unknown_model", saying="double or negate")


def test_broken_files_leave_the_others_serving(server):
    with Client(server.url, api_key="k") as client:
        listed = {entry.pop("name"): entry for entry in client.models()}
        assert (
            client.run_model('dense "1"', {"x": noise(3, 4)}, outputs=["Gemm0"])["Gemm0"].array.tolist()
            == (2 * noise(3, 4)).tolist()
        )
    assert listed["dense"] == {
        "ready": True,
        "inputs": {"x": {"data_type": "F32", "shape": [None, 4]}},
        "outputs": ["Relu1"],
    }
    broken = {name: entry["reason"] for name, entry in listed.items() if not entry["ready"]}
    for name, cause in {"cut": "damaged", "empty": "no ONNX graph", "pointer": "Git LFS", "notes": "version"}.items():
        assert cause in broken.pop(name)
        assert_refused(
            server.http.post(f"/v1/models/{name}", json={"inputs": {}}), 503, "model_unavailable", saying=cause
        )
    assert not broken
    assert server.metric("opserve_requests_total", operator='model:dense "1"') == 1


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_the_example_finds_the_face_in_a_wide_photo(http, astronaut, backend):
    (wide := Image.new("RGB", (700, 512))).paste(astronaut, (150, 0))
    found = http.post(f"/v1/models/faces?backend={backend}", content=jpeg(wide)).json()["outputs"]
    assert found["boxes"]["data"] == pytest.approx(np.add(FACE, [150, 0] * 2), abs=12)
    assert found["scores"]["data"][0] > 0.7


def test_the_example_takes_a_camera_frame_and_a_grey_photo(server, astronaut):
    rgb = {"input": np.asarray(astronaut)}
    with Client(server.url, api_key="k") as client:
        nv12 = client.run(
            "color_convert",
            {"input": Tensor(rgb["input"], format="RGB888")},
            {"format": "NV12", "color_range": "LIMITED"},
        )
        again = client.run("color_convert", {"input": nv12["output"]}, {"format": "RGB888", "color_range": "LIMITED"})
        boxes = [client.run_model("faces", {"frame": y["output"]})["boxes"].array.ravel() for y in (nv12, again)]
    assert len(boxes[0]) == 4
    assert boxes[0] == pytest.approx(boxes[1], abs=1)
    found = server.http.post("/v1/models/faces", content=jpeg(astronaut.convert("L"))).json()["outputs"]
    assert found["boxes"]["data"] == pytest.approx(FACE, abs=8)


def test_detection_as_frigate_asks_for_it(server, astronaut):
    def post(path="detection", key="k", image=astronaut, **fields):
        form = {"data": {"api_key": key, **fields}, "files": {"image": jpeg(image)}}
        return server.http.post(f"/v1/vision/{path}", **form, headers={"Authorization": ""})

    for path in "detection", "custom/faces":
        reply = post(path).json()
        (face,) = reply["predictions"]
        assert (reply["success"], face["label"], face["confidence"] > 0.8) == (True, "face", True)
        assert [face[name] for name in ("x_min", "y_min", "x_max", "y_max")] == pytest.approx(FACE, abs=3)
    pair = Image.fromarray(np.hstack([np.asarray(astronaut)[:300, 100:350]] * 2))
    scores = [face["confidence"] for face in post(image=pair).json()["predictions"]]
    assert scores == sorted(scores, reverse=True)
    assert (len(scores), len(post("detection?max_results=1", image=pair).json()["predictions"])) == (2, 1)
    for empty in (
        post(min_confidence="0.99"),
        post("detection?labels=person,car"),
        post(image=Image.new("RGB", (64, 64))),
    ):
        assert empty.json()["predictions"] == []
    for key in "", "wrong":
        assert_refused(post("custom/nothing", key=key), 401)
    assert_refused(post("custom/dense"), 422, saying="gives boxes and scores")
    assert_refused(post(min_confidence="high"), 422, field="min_confidence")
    assert_refused(server.http.post("/v1/vision/detection", files={"photo": b"x"}), 400, field="image")
    assert_refused(
        server.http.post("/v1/vision/detection", content=b"x", headers={"Content-Type": "multipart/form-data"}), 400
    )


def test_compare_shows_where_two_places_part(server, folder, tmp_path):
    def compare(model, given, *places):
        done = subprocess.run(
            [*OPSERVE, "compare", model, given, *places, "--api-key", "k"], capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    status, text = compare(folder / "faces.json", photo("astronaut.png"), f"{server.url}#cpu", "cpu")
    assert (status, "layers agree" in text, "network.conv2d_16" in text) == (0, True, True)
    m = Onnx(x=["items", 4])
    m.save(tmp_path / "dense.onnx", m("Relu", m("Gemm", "x", np.diag([2, 2, 2, 2.5]))))
    np.save(tmp_path / "x.npy", np.ones((1, 4), np.float32))
    status, text = compare(tmp_path / "dense.onnx", tmp_path / "x.npy", "reference", server.url)
    assert (status, text.splitlines()[-1]) == (3, "They first differ at Relu1, in 25.00% of its values, by up to 0.5.")


def test_the_command_line_runs_a_model_as_the_library_does(folder, astronaut):
    text = subprocess.check_output([*OPSERVE, "run", folder / "faces.json", photo("astronaut.png")])
    from schemas import Tensor as Frame

    boxes = (
        Engine("cpu").load(folder / "faces.json").run({"frame": Frame(np.asarray(astronaut), format="RGB888")})["boxes"]
    )
    assert json.loads(text)["outputs"]["boxes"]["data"] == pytest.approx(boxes.array.ravel())


def test_a_photo_reaches_a_model_as_a_form_and_as_the_whole_v2_body(http, astronaut):
    file = jpeg(astronaut)
    boxes = http.post("/v1/models/faces", content=file).json()["outputs"]["boxes"]["data"]
    as_form = http.post("/v1/models/faces", files={"image": file}, data={"outputs": "boxes"}).json()
    assert {name: y["data"] for name, y in as_form["outputs"].items()} == {"boxes": boxes}
    assert http.post("/v2/models/faces/infer", content=file).json()["outputs"][0]["data"] == boxes
    raw = http.post("/v2/models/faces/infer", content=file, headers={"Inference-Header-Content-Length": "0"})
    assert np.float32(boxes).tobytes() in raw.content
