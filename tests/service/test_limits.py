"""Each limit, on a server where all are small."""

import gzip
import io
import json

import pytest
from PIL import Image

from tests.service.running import assert_refused, eventually, framed, head, raw_request, read_reply, running

STATISTICS = "/v1/ops/mean_stddev"
LIMITS = {
    "MAX_BODY_BYTES": "1MiB",
    "MAX_METADATA_BYTES": "2000",
    "MAX_IMAGE_PIXELS": "10000",
    "MAX_OUTPUT_BYTES": "40MB",
    "MAX_RANK": "4",
    "MAX_WORK": "20000000",
    "MAX_BYTES_IN_FLIGHT": "32MiB",
    "MAX_KEPT_BYTES": "100kB",
    "TRANSFER_TIMEOUT": "1",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("limits"), env={f"OPSERVE_{k}": v for k, v in LIMITS.items()}) as server:
        yield server
        assert eventually(lambda: server.metric("opserve_bytes_in_flight") == 0)


def padded(data_type, size, **options):
    """A tiny request for an output of `size` elements."""
    tensor = {"data_type": data_type, "data": [[[1]]]}
    return {"inputs": {"input": tensor}, "descriptor": {"pad_list": [[0, size - 1]]}, **options}


@pytest.mark.parametrize("how", ["whole", "chunked", "compressed", "closing"])
def test_body_size(http, how):
    body = b" " * (8 << 20)
    arguments = {
        "whole": {"content": body},
        "chunked": {"content": iter([body[:100], body])},
        "compressed": {"content": gzip.compress(body), "headers": {"Content-Encoding": "gzip"}},
        "closing": {"content": body, "headers": {"Connection": "close"}},
    }
    assert_refused(http.post(STATISTICS, **arguments[how]), 413, "too_large", saying="OPSERVE_MAX_BODY_BYTES")


def test_a_body_at_the_limit_is_taken(http):
    body = b'{"inputs": {"input": {"data_type": "U8", "data": [1]}}}'.ljust(1 << 20)
    assert [http.post(STATISTICS, content=content).status_code for content in (body, iter([body]))] == [200, 200]


@pytest.mark.parametrize("headers", [{}, {"Expect": "100-continue"}])
def test_a_declared_size_is_refused_before_any_of_the_body(server, headers):
    with server.connect() as connection, connection.makefile("rb") as stream:
        connection.sendall(head(STATISTICS, 1 << 40, **headers))
        assert_refused(read_reply(stream), 413)


def test_picture_size(http):
    file = io.BytesIO()
    Image.new("L", (101, 100)).save(file, "PNG")
    assert_refused(http.post(STATISTICS, content=file.getvalue()[:60]), 413, saying="OPSERVE_MAX_IMAGE_PIXELS")


@pytest.mark.parametrize(
    ("request_", "limit"),
    [
        (padded("U8", 2**31 - 1), "OUTPUT_BYTES"),
        (padded("F32", 3_000_000), "OUTPUT_BYTES"),
        (padded("U8", 30_000_000, encoding="binary"), "WORK"),
        (padded("F32", 9_000_000, encoding="binary"), "BYTES_IN_FLIGHT"),
        (padded("U8", 1_000_000, backend="reference"), "BYTES_IN_FLIGHT"),
        (padded("U8", 1, descriptor={"block_shape": [1] * 1000}), "METADATA_BYTES"),
    ],
)
def test_what_a_small_request_asks_for(http, request_, limit):
    assert_refused(http.post("/v1/ops/space_to_batch_nd", json=request_), 413, saying=f"OPSERVE_MAX_{limit}")


def test_json_counts_at_its_parsed_size(http):
    tensor = {"data_type": "U8", "shape": [2, 1], "row_stride": 2**30, "data": [1, 2]}
    assert_refused(http.post(STATISTICS, json={"inputs": {"input": tensor}}), 413, saying="IN_FLIGHT")


@pytest.mark.parametrize(
    ("tensor", "field"), [({"shape": [1] * 5, "data": [1]}, "shape"), ({"data": [[[[[1]]]]]}, "data")]
)
def test_rank_and_nesting(http, tensor, field):
    response = http.post(STATISTICS, json={"inputs": {"input": {"data_type": "U8"} | tensor}})
    assert_refused(response, 422, field=f"inputs.input.{field}", saying="4")


def test_kept_tensors_make_room_for_newer_ones(server):
    def keep(byte, size=40_000):
        tensor = {"data_type": "U8", "shape": [size], "binary_data_size": size}
        return server.http.post("/v1/tensors", **framed(tensor, bytes([byte]) * size))

    refs = [keep(byte).json()["ref"] for byte in range(3)]
    assert_refused(keep(9, 100_001), 413, saying="OPSERVE_MAX_KEPT_BYTES")
    assert [server.http.get(f"/v1/tensors/{ref}").status_code for ref in refs] == [404, 200, 200]
    assert 80_000 <= server.metric("opserve_cache_bytes", cache="tensors") <= 100_000


@pytest.mark.parametrize("length", [100, 500_000])
def test_a_slow_upload_times_out(server, length):
    with server.connect() as connection, connection.makefile("rb") as stream:
        connection.sendall(head(STATISTICS, length) + b"{")
        assert_refused(read_reply(stream), 408, "upload_timeout")
        assert stream.read() == b""


@pytest.mark.parametrize("start", [b"", b"POST /v1/ops HTTP/1.1\r\nHost:"])
def test_a_head_that_never_ends_is_cut_off(server, start):
    with server.connect() as connection:
        connection.sendall(start)
        assert connection.recv(1) == b""


def test_a_head_that_keeps_growing_is_cut_off(server):
    with server.connect() as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET / HTTP/1.1\r\nLong: " + b"x" * (64 << 20))


def test_a_client_that_takes_no_reply_is_cut_off(server):
    before = server.metric("opserve_refusals_total", reason="client_left")
    with server.connect(receive_buffer=4096) as connection:
        body = json.dumps(padded("U8", 19_000_000, encoding="binary")).encode()
        connection.sendall(raw_request("/v1/ops/space_to_batch_nd", body, {}))
        eventually(lambda: server.metric("opserve_refusals_total", reason="client_left") == before + 1)
        assert server.metric("opserve_bytes_in_flight") == 0


def test_half_an_upload_leaves_nothing_behind(server):
    with server.connect() as connection:
        connection.sendall(head(STATISTICS, 900_000) + b" " * 400_000)
        eventually(lambda: server.metric("opserve_bytes_in_flight") == 900_000)
    assert eventually(lambda: server.metric("opserve_bytes_in_flight") == 0)
