"""Listings, the OpenAPI document, metrics and logs."""

import asyncio

import httpx
import pytest

from engine.operators.registry import OPERATORS
from service.app import create_app
from tests.service.running import assert_refused, eventually

EXAMPLE = OPERATORS["mean_stddev"].example


def test_every_operator_is_listed_with_its_types(http):
    listed = {entry["name"]: entry for entry in http.get("/v1/ops").json()["operators"]}
    assert listed.keys() == OPERATORS.keys()
    assert listed["instance_normalization"]["data_types"]["cpu"] == ["F16", "F32"]


@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_has_a_typed_entry_whose_example_runs(http, name):
    spec = http.get("/openapi.json").json()
    body = spec["paths"][f"/v1/ops/{name}"]["post"]["requestBody"]["content"]["application/json"]
    request = spec["components"]["schemas"][body["schema"]["$ref"].rpartition("/")[2]]
    assert OPERATORS[name].descriptor.__name__ in str(request["properties"]["descriptor"])
    assert http.post(f"/v1/ops/{name}", json=body["example"]).status_code == 200


def test_unknown_names_and_methods(http):
    assert_refused(http.post("/v1/ops/mean_stdev", json=EXAMPLE), 404, "unknown_operator", saying="mean_stddev?")
    assert_refused(http.get("/v1/nothing"), 404, "unknown_route")
    response = http.get("/v1/ops/mean_stddev")
    assert_refused(response, 405, "wrong_method")
    assert response.headers["allow"] == "POST"


def test_requests_errors_time_and_bytes_are_counted(server):
    ran = {"operator": "mean_stddev", "backend": "reference"}

    def counts():
        names = ("requests_total", "request_duration_seconds_count", "request_bytes_total", "response_bytes_total")
        errors = server.metric("opserve_errors_total", operator="mean_stddev", code="invalid")
        return [*(server.metric(f"opserve_{name}", **ran) for name in names), errors]

    before = counts()
    response = server.http.post("/v1/ops/mean_stddev", json=EXAMPLE | {"backend": "reference"})
    server.http.post("/v1/ops/mean_stddev", json={"inputs": {}})
    gained = [new - old for new, old in zip(counts(), before, strict=True)]
    assert gained == [1, 1, len(response.request.content), len(response.content), 1]


def test_users_text_reaches_no_label_and_stays_text_in_the_log(server):
    server.http.post('/v1/ops/zebra"%0A{', json=EXAMPLE, headers={"X-Request-ID": "trace-7"})
    server.http.post("/v1/ops/mean_stddev", json=EXAMPLE | {"backend": "zebra"})
    assert "zebra" not in server.http.get("/metrics").text
    [line] = eventually(lambda: [line for line in server.log() if line.get("request_id") == "trace-7"])
    assert (line["path"], line["status"], line["code"]) == ('/v1/ops/zebra"\n{', 404, "unknown_operator")


def test_a_request_id_is_echoed_if_plain_and_else_made_up(http):
    assert http.get("/v1/ops", headers={"X-Request-ID": "a-1"}).headers["x-request-id"] == "a-1"
    assert http.get("/v1/ops", headers={"X-Request-ID": "<b>"}).headers["x-request-id"].isalnum()


def test_the_application_runs_on_any_asgi_server():
    async def post(**body):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app())) as client:
            return await client.post("http://localhost/v1/ops/mean_stddev", **body)

    assert asyncio.run(post(json=EXAMPLE)).json()["outputs"]["mean"]["data"] == [25]
    assert_refused(asyncio.run(post(content=b" " * 100_000)), 400)


def test_the_openapi_document_describes_fields_and_parameters(http):
    spec = http.get("/openapi.json").json()
    assert spec["components"]["schemas"]["PadDescriptor"]["properties"]["value"]["description"].startswith("The real")
    parameters = spec["paths"]["/v1/models/{name}"]["post"]["parameters"]
    assert [parameter["name"] for parameter in parameters] == [
        "name",
        "backend",
        "precision",
        "encoding",
        "decode",
        "outputs",
    ]
