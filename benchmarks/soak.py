"""Shows that the server's memory stays bounded: under a crowd, over a long mixed run, and as sizes grow."""

import argparse
import collections
import http.client
import io
import json
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
from PIL import Image

from benchmarks.servers import Request, Server, binary_body, opserve
from benchmarks.tables import print_header, print_row
from benchmarks.timing import cpu_name

rng = np.random.default_rng(0)


def binary(operator: str, x: np.ndarray, data_type: str, descriptor: dict | None = None, **fields: object) -> Request:
    tensor = {"data_type": data_type, "shape": x.shape, "binary_data_size": x.nbytes, **fields}
    return f"/v1/ops/{operator}", *binary_body({"inputs": {"input": tensor}, "descriptor": descriptor}, x.tobytes())


def digits(operator: str, count: int, data_type: str) -> Request:
    """The JSON that grows most when it is parsed."""
    start = json.dumps({"inputs": {"input": {"data_type": data_type, "shape": [1, 1, count], "data": []}}})[:-4]
    return f"/v1/ops/{operator}", {}, start.encode() + b"1,2," * (count // 2 - 1) + b"3,4]}}}"


def post(connection: http.client.HTTPConnection, request: Request) -> int:
    path, headers, body = request
    connection.request("POST", path, body, headers)
    response = connection.getresponse()
    while response.read(1 << 20):
        pass
    return response.status


def connect(server: Server) -> closing[http.client.HTTPConnection]:
    return closing(http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=120))


def crowd() -> None:
    print_header("100 clients at once, 16 MiB each", "answers", "peak MiB")
    for name, request in {
        "binary F32, and as much back": binary("instance_normalization", np.ones((1, 64, 256, 256), "f4"), "F32"),
        "binary QASYMM8, 64 MiB back": binary(
            "dequantize", np.ones(16 << 20, "u1"), "QASYMM8", quantization={"scale": 1}
        ),
        "JSON, parsed to 64 MiB of F64": digits("mean_stddev", 8 << 20, "F64"),
        "JSON F32, 90 MiB of JSON back": digits("instance_normalization", 8 << 20, "F32"),
    }.items():
        with opserve() as server, ThreadPoolExecutor(100) as clients:

            def send(_: int, request: Request = request) -> int:
                with connect(server) as connection:
                    return post(connection, request)

            answers = collections.Counter(clients.map(send, range(100)))
            print_row(
                name, ", ".join(f"{n} × {status}" for status, n in answers.items()), f"{server.memory('VmHWM'):.0f}"
            )


def mixed_requests() -> Iterator[Request]:
    """Shapes and scales never repeat, so every cache is kept full and turning over."""
    while True:
        n = int(rng.integers(2, 20_000))
        yield binary("instance_normalization", rng.random((1, 2, n), "f4"), "F32")
        yield binary(
            "quantize",
            rng.random((8, n), "f4"),
            "F32",
            {"quantization": {"scale": (rng.random(8) + 1).tolist(), "axis": 0}},
        )
        yield binary("mean_stddev", rng.integers(0, 256, 8 * n, "u1"), "U8", keep=True)
        yield digits("batch_to_space_nd", 2 * (n // 20 + 1), "S16")
        yield digits("dequantize", 2 * n, "F32")
        Image.fromarray(rng.integers(0, 256, (n % 97 + 1, n % 89 + 1, 3), "u1")).save(file := io.BytesIO(), "JPEG")
        yield "/v1/ops/mean_stddev", {}, file.getvalue()
        yield f"/v1/ops/unknown{n}", {}, rng.bytes(n)


def soak(count: int) -> None:
    print_header("mixed requests", "MiB")
    answers: collections.Counter[int] = collections.Counter()
    with opserve() as server, connect(server) as connection:
        for done, request in zip(range(1, count + 1), mixed_requests(), strict=False):
            answers[post(connection, request)] += 1
            if done % (count // 5) == 0:
                print_row(f"{done:,}", f"{server.memory():.0f}")
    print(f"\nAnswers: {dict(answers)}")


def growth() -> None:
    print_header("instance_normalization of F32", "ms", "MiB over idle, at the peak")
    for form in "binary", "JSON":
        for count in 1 << 20, 10 << 20:
            x = np.ones((1, 1, count), "f4")
            request = (
                binary("instance_normalization", x, "F32")
                if form == "binary"
                else digits("instance_normalization", count, "F32")
            )
            with opserve() as server, connect(server) as connection:
                idle, times = server.memory(), []
                for _ in range(7):
                    start = time.perf_counter()
                    if post(connection, request) != 200:
                        raise SystemExit("the request was refused")
                    times.append(1000 * (time.perf_counter() - start))
                print_row(
                    f"{count >> 20}M as {form}",
                    f"{statistics.median(times):.1f}",
                    f"{server.memory('VmHWM') - idle:.0f}",
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    count = parser.parse_args().requests
    print(cpu_name())
    for part in crowd, lambda: soak(count), growth:
        print()
        part()


if __name__ == "__main__":
    main()
