"""A server whose threads are held up for as long as the test likes."""

import json
import signal
from contextlib import ExitStack

import pytest

from engine.operators.registry import OPERATORS
from tests.service.running import (
    STALLABLE,
    assert_refused,
    eventually,
    framed,
    head,
    raw_request,
    read_reply,
    running,
    save_doubler,
)

pytestmark = pytest.mark.slow

ROUTE = "/v1/ops/mean_stddev"
SIZE = 100_000
SLOW = framed(
    {"inputs": {"input": {"data_type": "U8", "shape": [SIZE], "binary_data_size": SIZE}}, "backend": "reference"},
    bytes(SIZE),
)


class Stalled:
    def __init__(self, folder, stack, *flags, **options):
        self.stall = folder / "stall"
        self.stall.touch()
        self.stack = stack
        env = {"STALL": str(self.stall)}
        self.server = stack.enter_context(
            running(folder, "--threads", 2, *flags, command=STALLABLE, env=env, **options)
        )

    def runs(self):
        runs = self.stall.with_suffix(".runs")
        return len(runs.read_text()) if runs.exists() else 0

    def send(self, request=None):
        """Returns the connection as a file."""
        with self.server.connect() as connection:
            connection.sendall(request or raw_request(ROUTE, **SLOW))
            return self.stack.enter_context(connection.makefile("rwb"))

    def fill(self, queued):
        streams = [self.send() for _ in range(2)]
        eventually(lambda: self.runs() == 2)
        streams += [self.send() for _ in range(queued)]
        eventually(lambda: self.server.metric("opserve_queue_depth") == queued)
        return streams


@pytest.fixture
def stalled(tmp_path):
    with ExitStack() as stack:
        yield lambda *flags, **options: Stalled(tmp_path, stack, *flags, **options)


def test_a_full_queue_refuses_while_probes_and_tiny_work_go_on(stalled):
    busy = stalled("--max-queue", 2)
    streams, http = busy.fill(queued=2), busy.server.http
    refused = http.post(ROUTE, **SLOW)
    assert_refused(refused, 503, "overloaded")
    assert refused.headers["retry-after"] == "1"
    assert http.get("/health/live").is_success
    assert http.get("/health/ready").is_success
    assert http.post(ROUTE, json=OPERATORS["mean_stddev"].example).is_success
    assert busy.server.metric("opserve_refusals_total", reason="overloaded") == 1
    busy.stall.unlink()
    assert [read_reply(stream).status_code for stream in streams] == [200] * 4


def test_a_client_that_is_still_sending_receives_its_refusal(stalled):
    busy = stalled("--max-queue", 0, "--max-bytes-in-flight", "64MiB")
    busy.send(head(ROUTE, 16 << 20))
    eventually(lambda: busy.server.metric("opserve_bytes_in_flight"))
    stream = busy.send(raw_request(ROUTE, bytes(16 << 20), {}, Connection="close"))
    assert_refused(read_reply(stream), 503, "overloaded")


def test_a_body_waits_for_memory_and_is_then_read_whole(stalled):
    busy = stalled("--max-bytes-in-flight", "1MB")
    hog = busy.send(head(ROUTE, 200_000) + bytes(190_000))
    eventually(lambda: busy.server.metric("opserve_bytes_in_flight"))
    body = json.dumps(OPERATORS["mean_stddev"].example).encode().rjust(150_000)
    waiting = busy.send(raw_request(ROUTE, body, {}))
    eventually(lambda: busy.server.metric("opserve_queue_depth") == 1)
    hog.close()
    assert read_reply(waiting).json()["outputs"]["mean"]["data"] == [25]


def test_work_that_cannot_start_in_time_is_refused(stalled):
    busy = stalled()
    busy.fill(queued=0)
    assert_refused(read_reply(busy.send(raw_request(ROUTE, **SLOW, X_Queue_Timeout=0.05))), 503, "deadline_exceeded")
    assert_refused(read_reply(busy.send(raw_request(ROUTE, **SLOW, X_Queue_Timeout="soon"))), 422)
    assert busy.runs() == 2


def test_no_work_is_done_for_a_client_that_has_left(stalled):
    busy = stalled()
    *staying, leaving = busy.fill(queued=2)
    leaving.close()
    eventually(lambda: busy.server.metric("opserve_queue_depth") == 1)
    busy.stall.unlink()
    assert [read_reply(stream).status_code for stream in staying] == [200] * 3
    eventually(lambda: busy.server.metric("opserve_bytes_in_flight") == 0)
    assert busy.runs() == 3


def test_readiness_waits_for_the_warm_up(stalled):
    busy = stalled("--backend", "reference", ready=False)
    assert_refused(busy.server.http.get("/health/ready"), 503, "not_ready", saying="warming up")
    assert busy.server.http.get("/health/live").is_success
    busy.stall.unlink()
    eventually(lambda: busy.server.http.get("/health/ready").is_success)


def test_sigterm_drains(stalled):
    busy = stalled("--drain-delay", 2)
    streams = busy.fill(queued=1)
    busy.server.process.send_signal(signal.SIGTERM)
    eventually(lambda: "stopping" in busy.server.http.get("/health/ready").text)
    busy.stall.unlink()
    assert [read_reply(stream).status_code for stream in streams] == [200] * 3
    assert busy.server.process.wait() == 0


def test_the_process_ends_on_time_though_its_work_does_not(stalled):
    busy = stalled("--drain-timeout", 1)
    streams = busy.fill(queued=1)
    busy.server.process.send_signal(signal.SIGTERM)
    assert [read_reply(stream).status_code for stream in streams] == [503] * 3
    assert busy.server.process.wait(60) == 0
    assert busy.stall.exists()


def test_light_work_does_not_wait_behind_heavy_work(stalled, tmp_path):
    (folder := tmp_path / "models").mkdir()
    held = stalled("--models", save_doubler(folder))
    x = {"data_type": "F32", "shape": [1000, 1000], "binary_data_size": 4_000_000}
    heavy = framed(
        {"inputs": {"a": x | {"binary_data_offset": 0}, "b": x | {"binary_data_offset": 0}}, "backend": "reference"},
        bytes(4_000_000),
    )
    streams = [held.send(raw_request("/v1/ops/gemm", **heavy)) for _ in range(3)]
    eventually(lambda: (held.runs(), held.server.metric("opserve_queue_depth")) == (2, 1))
    reply = held.server.http.post("/v1/models/doubler", json={"inputs": {"x": {"data_type": "F32", "data": [2]}}})
    assert reply.json()["outputs"]["y"]["data"] == [4]
    held.stall.unlink()
    assert [read_reply(stream).status_code for stream in streams] == [200] * 3


def test_tracing_a_large_graph_waits_for_memory_like_other_work(stalled):
    held = stalled("--max-bytes-in-flight", "8MiB")
    stream = held.send()
    eventually(lambda: held.runs() == 1)

    def validate(count):
        nodes = [{"name": f"n{n}", "operator": "softmax", "inputs": {"input": "x"}} for n in range(count)]
        body = {"inputs": {"x": {"data_type": "F32", "shape": [2]}}, "nodes": nodes, "outputs": {"y": "n0.output"}}
        return held.server.http.post("/v1/graph/validate", json=body, headers={"X-Queue-Timeout": "0.5"})

    assert validate(2).status_code == 200
    assert_refused(validate(500), 503, "deadline_exceeded")
    held.stall.unlink()
    assert (read_reply(stream).status_code, validate(500).status_code) == (200, 200)
