"""Races the server against Triton, MLServer, KServe and plain FastAPI on instance normalization. Needs wrk."""

import compileall
import json
import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import NamedTuple

import httpx
import numpy as np

import engine
import schemas
import service
from benchmarks.http import rivals
from benchmarks.servers import JSON_LENGTH, Request, Server, binary_body, opserve, requests_per_second
from benchmarks.tables import is_chosen, print_header, print_row, ratio_cells, row_parser
from benchmarks.timing import cpu_name

SMALL, LARGE = (1, 8, 16, 16), (1, 64, 128, 128)
PEERS = {"Triton": rivals.triton, "FastAPI": rivals.fastapi, "MLServer": rivals.mlserver, "KServe": rivals.kserve}


class Row(NamedTuple):
    name: str
    shape: tuple[int, ...]
    binary: bool
    connections: int
    peers: tuple[str, ...]
    target: float | None


ROWS = [
    Row("4 MiB binary", LARGE, True, 1, ("Triton", "FastAPI"), 2),
    Row("4 MiB binary", LARGE, True, 16, ("Triton", "FastAPI"), 2),
    Row("8 KiB binary", SMALL, True, 1, ("Triton",), None),
    Row("8 KiB binary", SMALL, True, 16, ("Triton",), 1),
    Row("2,048 floats as JSON", SMALL, False, 1, ("MLServer", "KServe"), 3),
    Row("2,048 floats as JSON", SMALL, False, 16, ("MLServer", "KServe"), 3),
    Row("1M floats as JSON", LARGE, False, 1, ("MLServer", "KServe"), 3),
]


def request_for(name: str, x: np.ndarray, binary: bool) -> Request:
    values = {"binary_data_size": x.nbytes} if binary else {"data": x.ravel().tolist()}
    if name == "opserve":
        path, tensor = "/v1/ops/instance_normalization", {"data_type": "F32", "shape": x.shape, **values}
        request = {"inputs": {"input": tensor}, "descriptor": {"epsilon": 1e-5}}
    else:
        path, tensor = "/v2/models/m/infer", {"name": "x", "datatype": "FP32", "shape": x.shape}
        tensor |= {"parameters": values} if binary else values
        request = {"inputs": [tensor], "parameters": {"binary_data_output": True} if binary else {}}
    if binary:
        return path, *binary_body(request, x.tobytes())
    return path, {"Content-Type": "application/json"}, json.dumps(request).encode()


def values_in(response: httpx.Response) -> np.ndarray:
    if JSON_LENGTH in response.raise_for_status().headers:
        return np.frombuffer(response.content[int(response.headers[JSON_LENGTH]) :], np.float32)
    outputs = response.json()["outputs"]
    return np.array(outputs[0 if isinstance(outputs, list) else "output"]["data"])


def race(row: Row, urls: dict[str, str], rounds: int) -> None:
    x = np.random.default_rng(0).standard_normal(row.shape, np.float32)
    expected = (x - x.mean((2, 3), keepdims=True)) / np.sqrt(x.var((2, 3), keepdims=True) + 1e-5)
    requests = {name: request_for(name, x, row.binary) for name in ("opserve", *row.peers)}
    rates: dict[str, list[float]] = {name: [] for name in requests}
    for name, (path, headers, body) in requests.items():
        response = httpx.post(urls[name] + path, headers=headers, content=body, timeout=60, trust_env=False)
        np.testing.assert_allclose(values_in(response), expected.ravel(), 0, 1e-4, err_msg=name)
    for _ in range(rounds):
        for name, (path, headers, body) in requests.items():
            seconds = 5 if len(body) > 10 << 20 else 2
            rates[name].append(requests_per_second(urls[name] + path, headers, body, row.connections, seconds))
    ours, *theirs = medians = [statistics.median(rate) for rate in rates.values()]
    ratio = ours / max(theirs)
    shown = [f"{rate:,.{1 if rate < 100 else 0}f}" for rate in medians]
    beside = ", ".join(f"{name} {rate}" for name, rate in zip(row.peers, shown[1:], strict=True))
    print_row(row.name, row.connections, shown[0], beside, *ratio_cells(ratio, row.target))


def seconds_to_ready(start: Callable[[], AbstractContextManager[Server]]) -> float:
    with start() as server:
        return server.seconds_to_ready


def main() -> None:
    parser = row_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    rivals.write_model()
    for package in engine, schemas, service:  # As installing does, for the peers too.
        compileall.compile_dir(package.__path__[0], quiet=1)
    servers = {"opserve": lambda: opserve("--threads", "1"), **PEERS}
    print(f"{cpu_name()}\n")
    print_header("server", "seconds to ready", "idle MiB")
    starts = [[seconds_to_ready(start) for start in servers.values()] for _ in range(options.rounds)]
    with ExitStack() as stack:
        urls = {}
        for (name, start), seconds in zip(servers.items(), zip(*starts, strict=True), strict=True):
            server = stack.enter_context(start())
            urls[name] = server.url
            print_row(name, f"{statistics.median(seconds):.2f}", f"{server.memory():.0f}")
        print()
        print_header("each way", "connections", "opserve, requests/s", "peers", "ratio", "target")
        for row in ROWS:
            if is_chosen(row.name, options):
                race(row, urls, options.rounds)


if __name__ == "__main__":
    main()
