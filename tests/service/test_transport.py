"""HTTP over raw sockets. A byte of a buffer that is read before it is written shows as another client's mean, 231."""

import gzip
import socket
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.service.running import POISONED, assert_refused, eventually, head, read_reply, running

pytestmark = pytest.mark.slow

ROUTE = "/v1/ops/mean_stddev"
SIZES = [100, 300_000]
EXTRA_HEADERS = {
    "none": {},
    "h2c": {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQCAAAAAAIAAAAA"},
    "websocket": {"Connection": "Upgrade", "Upgrade": "websocket"},
    "tls": {"Connection": "keep-alive, upgrade", "Upgrade": "TLS/1.3"},
    "unknown expectation": {"Expect": "miracles"},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("transport"), command=POISONED) as server:
        yield server
        assert eventually(lambda: server.metric("opserve_bytes_in_flight") == 0)


@contextmanager
def talking(server):
    with server.connect() as connection, connection.makefile("rb") as stream:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        yield connection, stream


def body_of(value, size=100):
    return (b'{"inputs": {"input": {"data_type": "U8", "data": [%d]}}}' % value).ljust(size)


def request(body, chunked=False, **headers):
    if not chunked:
        return head(ROUTE, len(body), **headers) + body
    start = head(ROUTE, 0, **headers).replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
    chunks = [b"%X;note=1\r\n%b\r\n" % (len(part), part) for part in (body[:7], body[7:])]
    return b"".join([start, *chunks, b"0\r\nChecksum: 1\r\n\r\n"])


def mean_in(stream):
    reply = read_reply(stream)
    assert reply.status_code == 200, reply.text
    return reply.json()["outputs"]["mean"]["data"][0]


@pytest.mark.parametrize("extra", EXTRA_HEADERS)
@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("size", SIZES)
def test_each_request_is_answered_from_its_own_body(server, extra, chunked, size):
    with talking(server) as (connection, stream):
        for value in 1, 2:
            connection.sendall(request(body_of(value, size), chunked, **EXTRA_HEADERS[extra]))
            assert mean_in(stream) == value


@pytest.mark.parametrize("extra", ["none", "h2c"])
@pytest.mark.parametrize("size", SIZES)
def test_a_body_that_follows_100_continue(server, extra, size):
    with talking(server) as (connection, stream):
        connection.sendall(head(ROUTE, size, Expect="100-Continue", **EXTRA_HEADERS[extra]))
        assert read_reply(stream).status_code == 100
        connection.sendall(body_of(5, size))
        assert mean_in(stream) == 5


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.booleans(), st.sampled_from(list(EXTRA_HEADERS)), st.sampled_from([100, 66_000])), max_size=5
    ),
    st.lists(st.integers(0, 700), max_size=6),
)
def test_pipelined_requests_stay_apart_wherever_their_bytes_are_cut(server, kinds, cuts):
    requests = [
        request(body_of(value, size), chunked, **EXTRA_HEADERS[extra])
        for value, (chunked, extra, size) in enumerate(kinds)
    ]
    data, cuts = b"".join(requests), sorted(cuts)
    with talking(server) as (connection, stream):
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            connection.sendall(data[start:end])
            server.http.get("/health/live")  # By its reply, the server has read that piece.
        assert [mean_in(stream) for _ in kinds] == list(range(len(kinds)))


@pytest.mark.parametrize("start", [b"POST /nowhere", b"GET /health/live"])
@pytest.mark.parametrize("extra", ["none", "h2c"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_that_no_route_reads_is_never_taken_for_a_request(server, start, extra, chunked):
    outer = request(request(body_of(66)), chunked, **EXTRA_HEADERS[extra]).replace(b"POST " + ROUTE.encode(), start, 1)
    with talking(server) as (connection, stream):
        connection.sendall(outer + request(body_of(7)))
        assert "outputs" not in read_reply(stream).json()
        assert mean_in(stream) == 7


@pytest.mark.parametrize("size", SIZES)
def test_http_1_0(server, size):
    with talking(server) as (connection, stream):
        connection.sendall(request(body_of(3, size), Expect="100-continue").replace(b"HTTP/1.1", b"HTTP/1.0"))
        assert mean_in(stream) == 3
        assert stream.read() == b""


@pytest.mark.parametrize("extra", ["none", "h2c"])
@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("missing", [1, 100])
def test_a_body_that_is_cut_short_gets_no_result(server, extra, chunked, size, missing):
    with talking(server) as (connection, stream):
        connection.sendall(request(body_of(9, size), chunked, **EXTRA_HEADERS[extra])[:-missing])
        connection.shutdown(socket.SHUT_WR)
        assert stream.read() == b""


def test_a_head_request_gets_no_body(server):
    with talking(server) as (connection, stream):
        connection.sendall(
            b"HEAD /nowhere HTTP/1.1\r\n\r\n\r\n" + request(gzip.compress(body_of(4)), Content_Encoding="gzip")
        )
        assert b" 404 " in stream.readline()
        assert b"content-length" in b"".join(iter(stream.readline, b"\r\n"))
        assert mean_in(stream) == 4


POST = f"POST {ROUTE} HTTP/1.1\r\n".encode()
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (POST + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n", 400),
        (POST + b"Content-Length: -2\r\n\r\n", 400),
        (POST + b"Content-Length: " + b"9" * 5000 + b"\r\n\r\n", 400),
        (POST + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (POST + b"Connection: upgrade\r\nUpgrade: h2c\r\nTransfer-Encoding: gzip\r\n\r\n", 400),
        (POST + b"Transfer-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (CHUNKED.replace(b"1.1", b"1.0"), 400),
        (CHUNKED + b"-1\r\n", 400),
        (CHUNKED + b"1\r\nab\r\n", 400),
        (CHUNKED + b"1\na\n0\n\n", 400),
        (CHUNKED + b"1;" + b"x" * 5000, 400),
        (CHUNKED + b"0\r\n" + b"a: b\r\n" * 200, 400),
        (b"GET / HTTP/1.1\nHost: localhost\n\n", 400),
        (b"GET /\xff HTTP/1.1\r\n\r\n", 400),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 400),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
        (b"\x16\x03\x01\x02\x00", 400),
        (POST + b"a: b\r\n" * 101 + b"\r\n", 431),
        (POST + b"a: b\r\n" * 101, 431),
        ((POST + b"a: ").ljust(64 << 10, b"b"), 431),
    ],
    ids=range(20),
)
def test_doubtful_framing_is_refused_and_ends_the_connection(server, data, status):
    with talking(server) as (connection, stream):
        connection.sendall(data)
        assert_refused(read_reply(stream), status)
        assert stream.read() == b""
