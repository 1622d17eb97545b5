import subprocess
import sys

import pytest

from tests.service.running import running

pytestmark = pytest.mark.slow


def test_schemathesis_finds_no_server_error_and_no_undocumented_reply(tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with running(tmp_path, "--backend", "cpu", "--max-output-bytes", "1MB") as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", "--checks", checks]
        command += ["--phases", "examples,fuzzing", "--max-examples", "10", "--seed", "1"]
        # An operator's two routes read their bodies alike.
        command += ["--exclude-tag", "validation", "--suppress-health-check", "all"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stdout[-4000:]
        assert server.metric("opserve_requests_total") > 200
