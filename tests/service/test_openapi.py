"""The OpenAPI document has every route, and its examples run."""

import re

import pytest

from service.app import create_app
from service.console.routes import PAGES
from service.core.settings import Settings
from tests.models import zoo
from tests.photos import photo
from tests.service.running import running


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    zoo.copy_face_example(folder := tmp_path_factory.mktemp("models"))
    with running(
        tmp_path_factory.mktemp("log"), "--models", folder, "--backend", "cpu", "--shared-memory", "true"
    ) as server:
        yield server


@pytest.fixture(scope="module")
def paths(server):
    return server.http.get("/openapi.json").json()["paths"]


def test_every_route_is_there_and_only_the_probes_need_no_key():
    app = create_app(Settings(api_key="secret"))
    spec, served = app.openapi(), {route.path for route in app.routes if hasattr(route, "path")}
    assert served - {*spec["paths"], *PAGES} == {"/openapi.json", "/v1/ops/{operator}", "/v1/ops/{operator}/validate"}
    assert spec["security"] == [{"key": []}]
    keyless = [path for path, methods in spec["paths"].items() if methods.get("get", {}).get("security") == []]
    assert sorted(keyless) == ["/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"]


def test_each_example_runs(http, paths):
    picture, lacking = photo("astronaut.png").read_bytes(), set()
    for path, methods in paths.items():
        for method, entry in methods.items():
            examples = {x["name"]: x["example"] for x in entry.get("parameters", ()) if "example" in x}
            takes = entry.get("requestBody", {}).get("content", {})
            if set(re.findall(r"{(\w+)}", path)) - examples.keys() or path == "/v1/vision/classification":
                lacking.add(re.sub(r"/(register|unregister|status)$", "", path))
                continue
            body = {"json": takes["application/json"]["example"]} if "application/json" in takes else {}
            reply = http.request(method, path.format(**examples), **body or {"content": picture if takes else None})
            assert reply.status_code == 200, (path, reply.text)
    # These name something that only the caller can have made.
    assert lacking == {
        "/v1/tensors/{ref}",
        "/v1/vision/classification",
        "/v1/vision/classification/{name}",
        "/v2/systemsharedmemory/region/{region}",
    }


def test_a_picture_has_the_descriptor_as_query_parameters(paths):
    def parameters(path):
        return {x["name"]: x for x in paths[path]["post"]["parameters"]}

    assert "It is required." in parameters("/v1/ops/canny_edge")["upper_threshold"]["description"]
    assert parameters("/v1/ops/mean_stddev")["region.width"]["schema"] == {"type": "integer"}
    assert "NV12" in parameters("/v1/vision/detection")["format"]["schema"]["enum"]
    assert "image/jpeg" not in paths["/v1/ops/gemm"]["post"]["requestBody"]["content"]
