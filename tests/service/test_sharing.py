"""No client, by being slow, idle or keyless, takes the memory or the connections that others need."""

import gzip
import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

from service.core.pools import BodyPool, Share
from tests.service.running import assert_refused, eventually, framed, head, raw_request, read_reply, running

pytestmark = pytest.mark.slow

MIB = 1 << 20
ROUTE, DETECTION = "/v1/ops/mean_stddev", "/v1/vision/detection"
KEY = {"Authorization": "Bearer k"}
FORM = {"Content_Type": "multipart/form-data; boundary=b"}
IMAGE_FIELD = b'--b\r\nContent-Disposition: form-data; name="image"\r\n\r\n'


def frame(size):
    return framed({"inputs": {"input": {"data_type": "U8", "shape": [size], "binary_data_size": size}}}, bytes(size))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A request that has to wait for a stalled client fails, since that client's time is the longer."""
    flags = "--api-key", "k", "--transfer-timeout", 600, "--queue-timeout", 60, "--max-connections", 64
    with running(tmp_path_factory.mktemp("sharing"), *flags, headers=KEY) as server:
        yield server


@pytest.fixture
def stall(server):
    """Sends the start of a request, and leaves its connection open."""
    with ExitStack() as stack:

        def send(data):
            connection = stack.enter_context(server.connect())
            with suppress(ConnectionError):
                connection.sendall(data)
            return stack.enter_context(connection.makefile("rb"))

        yield send
    assert eventually(lambda: server.metric("opserve_bytes_in_flight") == 0)


def in_flight(server):
    return server.metric("opserve_bytes_in_flight")


def resident(server):
    return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * 4096


def test_an_idle_connection_holds_nothing_of_its_last_request(server, stall):
    request, before = raw_request(ROUTE, **frame(16 * MIB), **KEY), resident(server)
    for _ in range(20):
        assert read_reply(stall(request)).status_code == 200
    assert resident(server) - before < 100 * MIB


def test_keyless_heads_hold_nothing(server, stall):
    for _ in range(4):
        stall(head(DETECTION, 64 * MIB, **FORM))
    assert server.http.post(ROUTE, **frame(MIB)).status_code == 200
    assert eventually(lambda: in_flight(server) == 0)


def test_keyless_forms_give_their_memory_to_whoever_has_a_key(server, stall):
    for _ in range(3):
        stall(head(DETECTION, 64 * MIB, **FORM) + IMAGE_FIELD + bytes(42 * MIB))
    eventually(lambda: in_flight(server) > 125 * MIB)
    # The server has no detector, so a 404 shows that the form was read and its key was taken.
    key_last = b"".join(
        [IMAGE_FIELD, bytes(8 * MIB), b"\r\n", IMAGE_FIELD.replace(b"image", b"api_key"), b"k\r\n--b--"]
    )
    assert_refused(read_reply(stall(raw_request(DETECTION, key_last, FORM))), 404, "unknown_model")
    assert_refused(read_reply(stall(raw_request(DETECTION, key_last.replace(b"k\r\n-", b"x\r\n-"), FORM))), 401)
    assert server.http.post(ROUTE, **frame(60 * MIB)).status_code == 200


@pytest.mark.parametrize("kind", ["declared", "chunked", "compressed"])
def test_slow_uploads_hold_about_what_has_arrived(server, stall, kind):
    noise = random.Random(0).randbytes(300_000)
    starts = {
        "declared": head(ROUTE, 64 * MIB, **KEY) + noise,
        "chunked": head(ROUTE, 0, **KEY).replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
        + b"fffff\r\n"
        + noise,
        "compressed": head(ROUTE, 64 * MIB, Content_Encoding="gzip", **KEY) + gzip.compress(noise)[:-999],
    }
    for _ in range(2):
        stall(starts[kind])
    eventually(lambda: in_flight(server) > 500_000)
    request = frame(20 * MIB)
    assert server.http.post(ROUTE, **request).status_code == 200
    zipped = {
        "content": gzip.compress(request["content"]),
        "headers": request["headers"] | {"Content-Encoding": "gzip"},
    }
    assert server.http.post(ROUTE, **zipped).status_code == 200
    assert eventually(lambda: in_flight(server) < 66 * MIB)


def test_a_slow_upload_that_made_way_still_arrives_whole(server):
    values = np.random.default_rng(0).integers(0, 256, 63 * MIB, np.uint8)
    tensor = {"data_type": "U8", "shape": [len(values)], "binary_data_size": len(values)}
    request = raw_request(ROUTE, **framed({"inputs": {"input": tensor}, "encoding": "json"}, values), **KEY)
    with server.connect() as first, server.connect() as second:
        for slow in first, second:
            slow.sendall(request[:MIB])
        eventually(lambda: in_flight(server) > 126 * MIB)
        assert server.http.post(ROUTE, **frame(8 * MIB)).status_code == 200
        for slow in first, second:
            slow.sendall(request[MIB:])
            with slow.makefile("rb") as stream:
                assert read_reply(stream).json()["outputs"]["sum"]["data"] == [values.sum()]


def test_chunked_bodies_that_overflow_the_pool_together_all_finish(server):
    request = frame(50 * MIB)

    def post(_):
        return server.http.post(ROUTE, content=iter([request["content"]]), headers=request["headers"]).status_code

    with ThreadPoolExecutor(5) as clients:
        assert list(clients.map(post, range(5))) == [200] * 5


@pytest.mark.parametrize("capacity", [40, 100, 200])
def test_growing_bodies_never_all_wait(capacity):
    rng = random.Random(capacity)
    for _ in range(100):
        pool, sizes = BodyPool(capacity, 100), {Share(): rng.randint(1, 100) for _ in range(8)}
        for share in sizes:
            pool.let_grow(share, 0)
        while sizes:
            order = rng.sample(list(sizes), len(sizes))
            share = next(share for share in order if pool.take(share, share.amount + 1))
            assert pool.used <= max(capacity, 100 + capacity // 2)
            if share.amount == sizes[share]:
                del sizes[share]
                pool.fix(share)
                pool.shrink(share, 0)


def test_strangers_lose_their_connections_before_a_key_holder_does(server, stall):
    with server.connect() as camera, camera.makefile("rb") as stream:
        request = raw_request(ROUTE, **frame(10), **KEY)
        camera.sendall(request)
        assert read_reply(stream).status_code == 200
        strangers = [stall(b"GET / HTTP/1.1\r\na: " + b"b" * 60_000) for _ in range(200)]
        assert_refused(read_reply(strangers[0]), 503, saying="OPSERVE_MAX_CONNECTIONS")
        assert read_reply(stall(request)).status_code == 200
        camera.sendall(request)
        assert read_reply(stream).status_code == 200
    assert server.metric("opserve_connections") <= 64


def test_idle_connections_make_way_for_new_ones(server, stall):
    request = raw_request(ROUTE, **frame(10), **KEY)
    assert [read_reply(stall(request)).status_code for _ in range(100)] == [200] * 100


def test_caches_give_way_to_requests_and_kept_tensors_stay(server):
    http, rng = server.http, np.random.default_rng(0)
    described = {"data_type": "F32", "shape": [2048, 2048], "binary_data_size": 16 * MIB}
    refs = [http.post("/v1/tensors", **framed(described, rng.random(4 * MIB, "f4"))).json()["ref"] for _ in range(7)]
    for ref in refs:
        inputs = {"a": {"data_type": "F32", "data": [[1] * 2048]}, "b": {"ref": ref}}
        http.post("/v1/ops/gemm", json={"inputs": inputs}).raise_for_status()
    assert server.metric("opserve_cache_bytes", cache="weights") > 90 * MIB

    tensor = {"data_type": "U8", "shape": [60 * MIB], "binary_data_size": 60 * MIB}
    cast = framed(
        {"inputs": {"input": tensor}, "descriptor": {"data_type": "F32"}, "encoding": "base64"}, bytes(60 * MIB)
    )
    assert_refused(http.post("/v1/ops/cast", **cast), 413)
    padded = {"inputs": {"input": {"data_type": "U8", "data": [1]}}, "descriptor": {"shape": [190 * MIB]}}
    with server.connect() as connection:
        connection.sendall(raw_request("/v1/ops/broadcast_to?encoding=base64", json.dumps(padded).encode(), KEY))
        connection.recv(1)
        assert server.metric("opserve_cache_bytes") <= 640 * MIB - (190 + 253) * MIB
    assert all(http.get(f"/v1/tensors/{ref}?encoding=binary").is_success for ref in refs)
