"""A real server in a process of its own, and ways to talk to it."""

import json
import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

# TEST_COMMAND can put another build in its place, such as `scripts/arm64 opserve`.
OPSERVE = shlex.split(os.environ.get("TEST_COMMAND", "")) or [sys.executable, "-P", "-m", "service"]
POISONED = [sys.executable, "-P", str(Path(__file__).with_name("poisoned.py"))]
STALLABLE = [sys.executable, "-P", str(Path(__file__).with_name("stallable.py"))]


def eventually(condition, seconds=120):
    """Waits for something that must happen. The limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


class Server:
    def __init__(self, process, log_file):
        self.process = process
        self.log_file = log_file
        self.url = eventually(self._address)
        self.http = None

    def _address(self):
        assert self.process.poll() is None, self.log_file.read_text()
        return next((line["url"] for line in self.log() if line["message"] == "listening"), None)

    def log(self):
        return [json.loads(line) for line in self.log_file.read_text().split("\n")[:-1] if line.startswith("{")]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def connect(self, receive_buffer=None):
        connection = socket.socket()
        if receive_buffer:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        connection.settimeout(60)
        connection.connect(("127.0.0.1", httpx.URL(self.url).port))
        return connection


@contextmanager
def running(folder, *flags, command=OPSERVE, env=None, ready=True, may_fail=False, **client):
    log_file = folder / f"server-{time.monotonic_ns()}.log"
    with log_file.open("w") as log:
        process = subprocess.Popen(
            [*command, "serve", "--port", "0", *map(str, flags)], stderr=log, env=os.environ | (env or {})
        )
    try:
        server = Server(process, log_file)
        if server.url.startswith("unix:"):
            client["transport"] = httpx.HTTPTransport(uds=server.url.removeprefix("unix:"))
        base_url = "http://localhost" if "transport" in client else server.url
        with httpx.Client(base_url=base_url, timeout=120, trust_env=False, **client) as server.http:
            if ready:
                eventually(lambda: server.http.get("/health/ready").is_success)
            yield server
        assert may_fail or not [line for line in server.log() if "traceback" in line]
    finally:
        process.kill()
        process.wait()


def framed(request, *buffers):
    """The arguments of `post` for a binary body."""
    text = json.dumps(request).encode()
    return {"content": b"".join([text, *buffers]), "headers": {"Inference-Header-Content-Length": str(len(text))}}


def head(path, length, **headers):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {length}"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode()


def raw_request(path, content, headers, **more):
    return head(path, len(content), **headers, **more) + content


def read_reply(stream):
    """From the file of a socket."""
    status = int(stream.readline().split()[1])
    headers = httpx.Headers([line.strip().split(b": ", 1) for line in iter(stream.readline, b"\r\n")])
    return httpx.Response(status, headers=headers, content=stream.read(int(headers.get("content-length", 0))))


def assert_refused(response, status, code=None, field=None, saying=""):
    assert response.status_code == status, response.text[:300]
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert problem["code"] == (code or problem["code"])
    assert problem.get("field") == (field or problem.get("field"))
    assert saying in problem["detail"]


def save_doubler(folder, name="doubler"):
    """Puts the simplest of graph files in `folder`, which it returns."""
    node = {
        "name": "sum",
        "operator": "elementwise",
        "inputs": {"a": "x", "b": "x"},
        "descriptor": {"operation": "ADD"},
    }
    graph = {"version": 1, "inputs": {"x": {}}, "nodes": [node], "outputs": {"y": "sum.output"}}
    (folder / f"{name}.json").write_text(json.dumps(graph))
    return folder
