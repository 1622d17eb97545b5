"""What it costs when sizes change from one request to the next, on a server with the default settings."""

import itertools
import json
import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

from benchmarks.servers import Request, Server, binary_body, opserve
from benchmarks.soak import connect, post
from benchmarks.tables import is_chosen, print_header, print_row, row_parser
from benchmarks.timing import cpu_name
from engine import Engine
from tests.models import zoo

SIZES = [(480, 640), (720, 1280), (360, 640), (600, 800), (768, 1024), (540, 960), (576, 704), (288, 352)]
FRAMES = 12


def behind_preprocess(path: Path, **descriptor: Any) -> dict[str, Any]:
    """A graph from a frame to the model's greatest outputs."""
    model = Engine().load(path)
    ((name, spec),) = model.inputs.items()
    size = {"height": spec.shape[2] or 224, "width": spec.shape[3] or 224}
    nodes = [
        {"name": "pre", "operator": "preprocess", "inputs": {"input": "frame"}, "descriptor": size | descriptor},
        {"name": "net", "model": path.stem, "inputs": {name: "pre.output"}},
        {"name": "best", "operator": "top_k", "inputs": {"input": f"net.{model.outputs[0]}"}, "descriptor": {"k": 1}},
    ]
    return {"nodes": nodes, "outputs": {"best": "best.indices"}}


def frame(route: str, size: tuple[int, int], graph: dict[str, Any] | None = None) -> Request:
    height, width = size
    values = np.random.default_rng(0).bytes(height * width * 3 // 2)
    tensor = {"data_type": "U8", "format": "NV12", "shape": [height * 3 // 2, width], "binary_data_size": len(values)}
    return route, *binary_body({"inputs": {"frame": tensor}} | (graph or {}), values)


@contextmanager
def serving(*files: Path) -> Iterator[tuple[Server, HTTPConnection]]:
    """ResNet-50 also stands behind `preprocess`, as the model `camera`."""
    with tempfile.TemporaryDirectory() as folder:
        for file in files:
            shutil.copy(file, folder)
        if files[0].stem == "resnet50":
            stated = {"version": 1, "inputs": {"frame": {"format": "NV12"}}} | behind_preprocess(files[0])
            Path(folder, "camera.json").write_text(json.dumps(stated))
        with opserve("--models", folder) as server, connect(server) as connection:
            yield server, connection


def seconds(connection: HTTPConnection, request: Request) -> float:
    start = time.perf_counter()
    if (status := post(connection, request)) != 200:
        raise SystemExit(f"{request[0]} answered {status}")
    return time.perf_counter() - start


def compare(
    name: str,
    target: float,
    send: Callable[[Request], float],
    steady: Request,
    changing: Iterator[Request],
    rounds: int,
) -> None:
    """The two kinds of traffic take turns, so that they meet the same noise."""
    times: dict[str, list[float]] = {"steady": [], "changing": []}
    for _ in range(rounds + 1):
        for kind, requests in ("steady", itertools.repeat(steady)), ("changing", changing):
            times[kind].append(statistics.mean([send(request) for request in itertools.islice(requests, FRAMES)]))
    same, other = (statistics.median(some[1:]) for some in times.values())
    print_row(name, f"{1000 * same:.1f} ms", f"{1000 * other:.1f} ms", f"{other / same:.2f} times", target)


def two_cameras(rounds: int) -> None:
    path = zoo.model("resnet50.onnx")
    with serving(path) as (_, connection):

        def send(request: Request) -> float:
            return seconds(connection, request)

        def send_after_metadata(request: Request) -> float:
            start = time.perf_counter()
            if request is not steady:
                connection.request("GET", "/v2/models/camera")
                connection.getresponse().read()
            return time.perf_counter() - start + send(request)

        stored = [frame("/v1/models/camera", size) for size in SIZES[:2]]
        posted = [frame("/v1/graph", size, behind_preprocess(path)) for size in SIZES[:2]]
        steady = frame("/v1/models/camera", SIZES[0])
        compare("ResNet-50, two cameras in turn", 1.15, send, steady, itertools.cycle(stored), rounds)
        compare("The same as a posted graph", 1.15, send, steady, itertools.cycle(posted), rounds)
        compare(
            "The same, reading metadata between frames",
            1.15,
            send_after_metadata,
            steady,
            itertools.cycle(stored),
            rounds,
        )


def moving_crop(path: Path, rounds: int) -> None:
    stated = behind_preprocess(path)

    def cropped(step: int) -> Request:
        stated["nodes"][0]["descriptor"]["region"] = {
            "x": 2 * (step % 250),
            "y": 2 * (step // 250),
            "width": 640,
            "height": 480,
        }
        return frame("/v1/graph", SIZES[1], stated)

    with serving(path) as (_, connection):
        crops = map(cropped, itertools.count(1))
        compare(f"{path.stem} behind a moving crop", 1.3, lambda x: seconds(connection, x), cropped(0), crops, rounds)


def new_lengths() -> None:
    def tokens(length: int) -> Request:
        tensor = {"data_type": "S64", "data": [[1] * length]}
        inputs = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), tensor)
        return "/v1/models/model", {}, json.dumps({"inputs": inputs, "encoding": "binary"}).encode()

    with serving(Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))) as (server, connection):
        seconds(connection, tokens(64))
        before, lengths = server.memory(), range(10, 50)
        pairs = [(seconds(connection, tokens(length)), seconds(connection, tokens(length))) for length in lengths]
        first, again = (1000 * statistics.median(times) for times in zip(*pairs, strict=True))
        extra, grown = 1000 * statistics.median(a - b for a, b in pairs), (server.memory() - before) / len(lengths)
        result = f"{extra:.0f} ms and {grown:.1f} MiB more"
        print_row("MiniLM-L6, a new length", f"{again:.1f} ms", f"{first:.1f} ms", result, "60 ms and 2 MiB")


@contextmanager
def clients(server: Server, requests: Sequence[Iterable[Request]]) -> Iterator[None]:
    """One for each sequence of requests, for as long as the block lasts."""
    stop = threading.Event()

    def keep_sending(own: Iterable[Request]) -> None:
        with connect(server) as connection:
            for request in itertools.islice(own, 10_000):
                if stop.is_set():
                    break
                seconds(connection, request)

    with ThreadPoolExecutor(len(requests)) as threads:
        running = [threads.submit(keep_sending, own) for own in requests]
        try:
            yield
        finally:
            stop.set()
        for client in running:
            client.result()


def many_sizes() -> None:
    frames = [frame("/v1/models/camera", size) for size in SIZES]
    with serving(zoo.model("resnet50.onnx")) as (server, _):
        with clients(server, [itertools.cycle(frames[2 * n :] + frames[: 2 * n]) for n in range(4)]):
            time.sleep(10)
        peak = f"a peak of {server.memory('VmHWM'):.0f} MiB"
        print_row("ResNet-50, four clients and eight frame sizes", "", "", peak, "350 MiB")


def light_beside_heavy() -> None:
    face = zoo.model("face_detection_short_range.tflite")
    tensor = {"data_type": "F32", "shape": [1, 128, 128, 3], "binary_data_size": 4 * 128 * 128 * 3}
    light = f"/v1/models/{face.stem}", *binary_body({"inputs": {"input": tensor}}, bytes(tensor["binary_data_size"]))
    heavy = frame("/v1/models/camera", SIZES[0])
    with serving(zoo.model("resnet50.onnx"), face) as (server, connection):
        alone, one_run = (statistics.median(seconds(connection, x) for _ in range(21)) for x in (light, heavy))
        with clients(server, 4 * [itertools.repeat(heavy)]):
            times = []
            for _ in range(200):
                time.sleep(0.02)
                times.append(seconds(connection, light))
        beside = statistics.median(times)
        result = f"{beside / one_run:.2f} of a ResNet run"
        print_row(
            "A face detector beside four ResNet-50 clients",
            f"{1000 * alone:.1f} ms",
            f"{1000 * beside:.1f} ms",
            result,
            0.2,
        )


def main() -> None:
    parser = row_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cropped", type=Path, help="an NCHW network to put behind the moving crop, such as YOLOv8n")
    options = parser.parse_args()
    print(f"{cpu_name()}\n")
    print_header("work", "steady", "changing", "cost", "target")
    rows = {
        "cameras": lambda: two_cameras(options.rounds),
        "crop": lambda: moving_crop(options.cropped or zoo.model("resnet18.onnx"), options.rounds),
        "lengths": new_lengths,
        "sizes": many_sizes,
        "light": light_beside_heavy,
    }
    for name, measure in rows.items():
        if is_chosen(name, options):
            measure()


if __name__ == "__main__":
    main()
