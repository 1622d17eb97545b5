"""The image's health check, run as the image runs it."""

import subprocess
import sys
from pathlib import Path

import httpx
import trustme

from tests.service.running import eventually, running

SCRIPT = Path(__file__).parents[2] / "deploy/image/healthcheck.py"


def check(server, **settings):
    if server.url.startswith("http"):
        settings["port"] = httpx.URL(server.url).port
    env = {f"OPSERVE_{name.upper()}": str(value) for name, value in settings.items()}
    done = subprocess.run([sys.executable, "-I", SCRIPT], env=env, capture_output=True, text=True)
    return done.returncode, done.stderr


def test_it_follows_the_server_from_ready_to_gone(tmp_path):
    with running(tmp_path, "--api-key", "secret", "--drain-delay", 600) as server:
        assert check(server, host="0.0.0.0") == (0, "")
        server.process.terminate()
        eventually(lambda: server.http.get("/health/ready").is_server_error)
        status, message = check(server)
        assert status == 1
        assert "the server is stopping" in message
    status, message = check(server)
    assert status == 1
    assert message.startswith("no answer")


def test_tls_with_a_certificate_for_another_name(tmp_path):
    certificate = tmp_path / "server.pem"
    trustme.CA().issue_cert("opserve.example").private_key_and_cert_chain_pem.write_to_path(certificate)
    with running(tmp_path, "--tls-cert", certificate, verify=False) as server:
        assert check(server, tls_cert=certificate) == (0, "")


def test_a_unix_socket(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uds")
    with running(folder, "--uds", folder / "s") as server:
        assert check(server, uds=folder / "s") == (0, "")
