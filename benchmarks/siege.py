"""Every kind of client at once, on a server with the default limits and full caches. Fails if it passes 900 MiB."""

import argparse
import collections
import gzip
import http.client
import io
import json
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import numpy as np
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.servers import Request, Server, binary_body, opserve
from benchmarks.soak import binary, connect, digits, mixed_requests, post
from benchmarks.tables import print_header, print_row
from benchmarks.timing import cpu_name

MIB = 1 << 20
MOST_MIB = 900
KEY = {"Authorization": "Bearer siege"}
FORM = "Content-Type: multipart/form-data; boundary=b"

rng = np.random.default_rng(0)


def keyed(request: Request, **headers: str) -> Request:
    path, own_headers, body = request
    return path, own_headers | KEY | headers, body


def cache_mib(client: httpx.Client) -> dict[str, int]:
    families = text_string_to_metric_families(client.get("/metrics").text)
    (sizes,) = (family.samples for family in families if family.name == "opserve_cache_bytes")
    return {sample.labels["cache"]: round(sample.value / MIB) for sample in sizes}


def fill_caches(server: Server, client: httpx.Client, small_requests: int) -> None:
    described = {"data_type": "F32", "shape": [1024, 1024], "binary_data_size": 4 * MIB}
    row = {"data_type": "F32", "data": [[1] * 1024]}
    product = {
        "nodes": [{"name": "p", "operator": "gemm", "inputs": {"a": "x", "b": "w"}}],
        "outputs": {"y": "p.output"},
    }
    with connect(server) as connection:
        for _, request in zip(range(small_requests), mixed_requests(), strict=False):
            post(connection, keyed(request))
    for _ in range(34):
        headers, body = binary_body(described, rng.random(MIB, "f4").tobytes())
        weights = {"ref": client.post("/v1/tensors", headers=headers, content=body).json()["ref"]}
        client.post("/v1/ops/gemm", json={"inputs": {"a": row, "b": weights}}).raise_for_status()
        client.post("/v1/graph", json=product | {"inputs": {"x": row}, "constants": {"w": weights}}).raise_for_status()


def heavy_requests() -> dict[str, Callable[[], Request]]:
    cast = binary("cast", np.ones(60 * MIB, "u1"), "U8", {"data_type": "F32"})
    path, headers, body = frame = binary("instance_normalization", np.ones((1, 64, 256, 256), "f4"), "F32")
    zipped, text = gzip.compress(body, 1), digits("mean_stddev", 8 * MIB, "F64")
    Image.new("RGB", (7000, 7000)).save(photo := io.BytesIO(), "JPEG")
    return {
        "60 MiB casts to F32": lambda: keyed(cast),
        "16 MiB frames": lambda: keyed(frame),
        "chunked": lambda: keyed((path, headers, (body[at : at + MIB] for at in range(0, len(body), MIB)))),
        "compressed": lambda: keyed((path, headers, zipped), **{"Content-Encoding": "gzip"}),
        "JSON, parsed to 64 MiB": lambda: keyed(text),
        "49 megapixel JPEGs": lambda: keyed(("/v1/ops/mean_stddev", {}, photo.getvalue())),
    }


def loiter(server: Server, stop: threading.Event) -> None:
    """Keyless and slow clients. They come anew every few seconds, and those before them stay."""

    def head(path: str, *headers: str) -> bytes:
        return "\r\n".join([f"POST {path} HTTP/1.1", *headers, "", ""]).encode()

    key, route = f"Authorization: {KEY['Authorization']}", "/v1/ops/mean_stddev"
    keyless_form = head("/v1/vision/detection", FORM, f"Content-Length: {64 * MIB}")
    starts = 200 * [b"GET / HTTP/1.1\r\n" + 90 * (b"a: " + 650 * b"b" + b"\r\n")]
    starts += 100 * [keyless_form + bytes(60_000)] + 3 * [keyless_form + bytes(40 * MIB)]
    starts += [
        head(route, key, f"Content-Length: {64 * MIB}") + bytes(200_000),
        head(route, key, "Transfer-Encoding: chunked") + b"fffff\r\n" + bytes(200_000),
        head(route, key, "Content-Encoding: gzip", "Content-Length: 999999") + gzip.compress(bytes(MIB))[:-9],
    ]
    sockets: collections.deque[socket.socket] = collections.deque()
    while not stop.is_set():
        for start in starts:
            sockets.append(socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=2))
            with suppress(OSError):
                sockets[-1].sendall(start)
            if len(sockets) > 800:
                sockets.popleft().close()
        stop.wait(3)
    for left in sockets:
        left.close()


def besiege(server: Server, client: httpx.Client, seconds: float) -> dict[str, collections.Counter[int]]:
    requests, stop = heavy_requests(), threading.Event()
    answers = {name: collections.Counter[int]() for name in requests}

    def keep_sending(name: str) -> None:
        with connect(server) as connection:
            while not stop.is_set():
                try:
                    answers[name][post(connection, requests[name]())] += 1
                except (OSError, http.client.HTTPException):
                    answers[name][0] += 1
                    connection.close()

    with ThreadPoolExecutor(4 * len(requests) + 1) as clients:
        running = [clients.submit(keep_sending, name) for name in 4 * list(requests)]
        running.append(clients.submit(loiter, server, stop))
        end = time.monotonic() + seconds
        try:
            while time.monotonic() < end:
                fill_caches(server, client, 0)
        finally:
            stop.set()
        for task in running:
            task.result()
    return answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="how long the clients go on")
    seconds = parser.parse_args().seconds
    print(f"{cpu_name()}\n")
    with ExitStack() as stack:
        server = stack.enter_context(opserve("--api-key", "siege"))
        client = stack.enter_context(httpx.Client(base_url=server.url, headers=KEY, timeout=120, trust_env=False))
        fill_caches(server, client, 3000)
        print(f"With full caches: {server.memory():.0f} MiB. They count {json.dumps(cache_mib(client))}.")
        for _ in range(60):
            post(stack.enter_context(connect(server)), keyed(binary("mean_stddev", np.ones(16 * MIB, "u1"), "U8")))
        print(f"With 60 connections that idle after 16 MiB each: {server.memory():.0f} MiB.\n")
        answers = besiege(server, client, seconds)
        print_header("four clients each", "answers (0 is none)")
        for name, counts in answers.items():
            print_row(name, ", ".join(f"{count} × {status}" for status, count in counts.items()))
        peak = server.memory("VmHWM")
    print(f"\nThe peak was {peak:.0f} MiB.")
    if peak >= MOST_MIB or not all(counts[200] for counts in answers.values()):
        raise SystemExit(f"expected under {MOST_MIB} MiB, and results for every kind of client")


if __name__ == "__main__":
    main()
