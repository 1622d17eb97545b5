"""The cases over HTTP. TEST_URL names a server that is already running, such as a container."""

import os

import httpx
import pytest

from tests.conformance import CASES, assert_meets, case_id, metadata, to_tensor
from tests.kernels.harness import TARGETS
from tests.service.running import assert_refused

pytestmark = pytest.mark.slow

BACKENDS = os.environ.get("TEST_BACKENDS", "").split() or ["cpu", "reference", *{"opencl"} & set(TARGETS)]


@pytest.fixture(scope="module")
def http(request):
    if url := os.environ.get("TEST_URL"):
        with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
            yield client
    else:
        yield request.getfixturevalue("server").http


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_case(http, case, backend):
    route, request = f"/v1/ops/{case['operator']}", case["request"] | {"backend": backend}
    response = http.post(route, json=request)
    if "status" in case["expect"]:
        return assert_refused(response, case["expect"]["status"])
    reply = response.json()
    assert reply["backend"] == backend
    assert_meets(case, {name: to_tensor(tensor) for name, tensor in reply["outputs"].items()})

    bare = {name: metadata(tensor) for name, tensor in request["inputs"].items()}
    promised = http.post(f"{route}/validate", json=request | {"inputs": bare}).json()
    outputs = {name: metadata(y) if isinstance(y, dict) else None for name, y in reply["outputs"].items()}
    if case["operator"] == "non_max_suppression":
        outputs["indices"]["shape"] = [None]
    assert promised == reply | {"outputs": outputs}
