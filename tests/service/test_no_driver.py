import os

import pytest

from engine.operators.registry import OPERATORS
from tests.service.running import assert_refused, eventually, running
from tests.service.test_cli import opserve

pytestmark = pytest.mark.slow

ROUTE, EXAMPLE = "/v1/ops/mean_stddev", OPERATORS["mean_stddev"].example


def test_the_service_runs_on_the_cpu_and_says_what_is_missing(tmp_path):
    with running(tmp_path, env={"OCL_ICD_VENDORS": str(tmp_path)}) as server:
        assert server.http.post(ROUTE, json=EXAMPLE).json()["backend"] == "cpu"
        refused = server.http.post(ROUTE, json=EXAMPLE | {"backend": "opencl"})
        assert_refused(refused, 422, "backend_unavailable", "backend", "no OpenCL driver")
        opencl = server.http.get("/v1/backends").json()["backends"][1]
        assert (opencl["available"], opencl["reason"]) == (False, refused.json()["detail"])


def test_a_server_that_is_set_to_opencl_is_not_ready(tmp_path):
    with running(tmp_path, "--backend", "opencl", env={"OCL_ICD_VENDORS": str(tmp_path)}, ready=False) as server:
        assert eventually(lambda: "no OpenCL driver" in server.http.get("/health/ready").text)


def test_the_doctor_says_how_to_mend_it(tmp_path):
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path)}
    done = opserve("doctor", env=environment)
    assert done.returncode == 0
    assert all(text in done.stdout for text in ("features:", f"self-test: {len(OPERATORS)} ok", "pocl-opencl-icd"))
    assert opserve("doctor", "--backend", "opencl", env=environment).returncode == 1
