"""Keys, origins, TLS and Unix sockets."""

import asyncio
import ssl

import numpy as np
import pytest
import trustme

from engine.operators.registry import OPERATORS
from opserve_client import AccessError, Client
from service.core.settings import Settings
from service.http.gate import Gate
from service.http.server import exposure_warning
from tests.service.running import assert_refused, running

pytestmark = pytest.mark.slow

ROUTE, EXAMPLE = "/v1/ops/mean_stddev", OPERATORS["mean_stddev"].example
FRAME = np.random.default_rng(0).integers(0, 256, (1, 1080, 1920), np.uint8)


def status_with(server, key):
    return server.http.post(ROUTE, json=EXAMPLE, headers={"Authorization": f"bearer {key}".encode()}).status_code


def test_a_key_guards_all_but_probes_and_docs(tmp_path):
    with running(tmp_path, env={"OPSERVE_API_KEY": "sésame"}) as server:
        refused = server.http.post(ROUTE, content=bytes(8 << 20))
        assert_refused(refused, 401, "unauthorized")
        assert refused.headers["www-authenticate"] == "Bearer"
        assert [status_with(server, key) for key in ("sésame", "sésam", "sésame!")] == [200, 401, 401]
        paths = "/health/live", "/openapi.json", "/metrics", "/v1/ops"
        assert [server.http.get(path).status_code for path in paths] == [200, 200, 401, 401]
        assert "sésam" not in server.log_file.read_text()


def test_a_key_file_is_read_again_when_it_changes(tmp_path):
    file = tmp_path / "keys"
    file.write_bytes(b"\xef\xbb\xbfold\r\n\r\n")
    with running(tmp_path, "--api-key-file", file) as server, Client(server.url, api_key="new") as client:
        with pytest.raises(AccessError):
            client.operators()
        file.write_text("old\nnew\n")
        assert status_with(server, "old") == 200
        assert client.operators()
        file.write_text("new")
        assert status_with(server, "old") == 401


def test_comments_in_the_key_file_are_no_keys(tmp_path):
    (file := tmp_path / "keys").write_text("#\n#revoked-key\n  # the cameras\ngood#1\n")
    with running(tmp_path, "--api-key-file", file) as server:
        keys = "good#1", "#", "#revoked-key", "revoked-key", "# the cameras", "good"
        assert [status_with(server, key) for key in keys] == [200, 401, 401, 401, 401, 401]


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("rebound.example:8000", 403),
        ("localhost.example.com", 403),
        ("127.0.0.1.example.com", 403),
        ("opserve.default.svc.example.com", 403),
        ("example.com.", 403),
        ("192.168.1.7:8000", 200),
        ("[fe80::1]", 200),
        ("LOCALHOST.", 200),
        ("opserve:8000", 200),
        ("camera.local", 200),
        ("opserve.opserve:8000", 200),
        ("opserve.cameras.svc", 200),
        ("opserve.cameras.svc.cluster.local.:8000", 200),
        ("host.docker.internal", 200),
    ],
)
def test_with_no_key_only_probes_answer_to_a_foreign_name(http, host, status):
    def status_of(path):
        return http.get(path, headers={"Host": host}).status_code

    assert [status_of(path) for path in ("/v1/models", "/metrics", "/v2", "/")] == [status] * 4
    assert [status_of(path) for path in ("/health/ready", "/v2/health/live")] == [200] * 2


@pytest.mark.parametrize("flags", [["--allowed-origins", "https://Cameras.example:8443"], ["--api-key", "k"]])
def test_a_proxys_name_needs_a_key_or_a_place_among_the_origins(tmp_path, flags):
    with running(tmp_path, *flags) as server:
        assert server.http.get("/v1/ops", headers={"Host": "cameras.example", "Authorization": "Bearer k"}).is_success


@pytest.mark.parametrize(("kind", "expected"), [("websocket", [{"type": "websocket.close"}]), ("webtransport", [])])
def test_what_is_not_http_reaches_no_route(kind, expected):
    sent = []

    async def send(message):
        sent.append(message)

    async def routes(scope, receive, send):
        sent.append("reached")

    asyncio.run(Gate(routes, None, None, {})({"type": kind, "path": "/metrics", "headers": []}, None, send))
    assert sent == expected


@pytest.mark.parametrize(
    ("origin", "host", "status"),
    [
        ("https://example.com", "localhost:8000", 403),
        ("null", "localhost:8000", 403),
        ("http://localhost:3000", "localhost:8000", 403),
        ("http://example.com:8000", "example.com:8000", 403),
        ("http://localhost:8000", "localhost:8000", 200),
        ("http://[::1]:8000", "[::1]:8000", 200),
        ("http://camera.local", "camera.local", 200),
    ],
)
def test_only_the_servers_own_pages_may_call_it(http, origin, host, status):
    assert http.post(ROUTE, json=EXAMPLE, headers={"Origin": origin, "Host": host}).status_code == status


def test_an_allowed_origin_can_read_replies(tmp_path):
    with running(tmp_path, "--allowed-origins", "https://a.example, https://b.example/") as server:
        origin = {"Origin": "https://b.example"}
        assert server.http.options(ROUTE, headers=origin | {"Access-Control-Request-Method": "POST"}).is_success
        for body, status in (EXAMPLE, 200), ({}, 422):
            response = server.http.post(ROUTE, json=body, headers=origin)
            assert (response.status_code, response.headers["access-control-allow-origin"]) == (status, origin["Origin"])


def test_listening_openly_with_no_key_earns_a_warning():
    assert exposure_warning(Settings()) is None
    assert "OPSERVE_API_KEY" in exposure_warning(Settings(host="0.0.0.0"))
    assert exposure_warning(Settings(host="0.0.0.0", api_key="key")) is None


def assert_echoes_frames(client):
    for _ in range(2):
        np.testing.assert_array_equal(client.run("batch_to_space_nd", {"input": FRAME})["output"].array, FRAME)


def test_tls(tmp_path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with running(tmp_path, "--tls-cert", tmp_path / "server.pem", verify=trust) as server:
        assert server.url.startswith("https:")
        with Client(server.url, verify=trust, retries=0) as client:
            assert_echoes_frames(client)


def test_a_unix_socket(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uds")
    for _ in range(2):  # The second server finds the socket that the first left.
        with running(folder, "--uds", folder / "s"), Client(uds=folder / "s", retries=0) as client:
            assert_echoes_frames(client)
