"""Starts a server on a free loopback port, sends it load, and ends it."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

JSON_LENGTH = "Inference-Header-Content-Length"

Request = tuple[str, dict[str, str], bytes]
"""The path, headers and body of a POST."""


@dataclass
class Server:
    url: str
    pid: int
    seconds_to_ready: float

    def memory(self, field: str = "VmRSS") -> float:
        """MiB of all its processes. VmHWM gives the peak."""
        lines = (line for pid in _family(self.pid) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        return sum(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command: Callable[[int], Sequence[str]], ready: str, env: dict[str, str] | None = None) -> Iterator[Server]:
    """`command` is given the port, and `ready` is the path to poll."""
    port = free_port()
    url, environment = f"http://127.0.0.1:{port}", os.environ | (env or {})
    with tempfile.TemporaryFile() as log, httpx.Client(trust_env=False) as http:
        start = time.perf_counter()
        process = subprocess.Popen(command(port), env=environment, stdout=log, stderr=log, process_group=0)
        try:
            while not _answers(http, url + ready):
                if process.poll() is not None or time.perf_counter() > start + 120:
                    log.seek(0)
                    raise SystemExit(log.read().decode()[-20000:])
                time.sleep(0.02)
            yield Server(url, process.pid, time.perf_counter() - start)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def opserve(*flags: str) -> AbstractContextManager[Server]:
    return serving(
        lambda port: [sys.executable, "-P", "-m", "service", "serve", "--port", str(port), *flags], "/health/ready"
    )


def binary_body(request: dict[str, Any], values: bytes) -> tuple[dict[str, str], bytes]:
    """The headers and the body."""
    text = json.dumps(request).encode()
    return {JSON_LENGTH: str(len(text))}, text + values


def requests_per_second(url: str, headers: dict[str, str], body: bytes, connections: int, seconds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(body)
        Path(folder, "post.lua").write_text(f'wrk.method = "POST"; wrk.body = io.open("{folder}/body"):read("*a")')
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout=60", "-s", f"{folder}/post.lua", url]
        report = subprocess.check_output(
            [*command, *(f"-H{name}: {value}" for name, value in headers.items())], text=True
        )
    if "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(report)
    httpx.post(url, headers=headers, content=body, timeout=60, trust_env=False)  # Waits out what wrk abandoned.
    return float(re.findall(r"Requests/sec:\s*(\S+)", report)[0])


def _answers(http: httpx.Client, url: str) -> bool:
    try:
        return http.get(url).is_success
    except httpx.TransportError:
        return False


def _family(pid: int) -> Iterator[int]:
    yield pid
    for task in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in task.read_text().split():
            yield from _family(int(child))
