"""Replaces a detector's file again and again while a camera sends frames, and watches their times and the memory."""

import argparse
import io
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import httpx
from PIL import Image

from benchmarks.servers import opserve
from benchmarks.tables import print_header, print_row
from benchmarks.timing import cpu_name
from tests.photos import photo

_SECONDS_A_SWAP = 1.6
"""The server takes a change at its second look, and looks twice a second."""
_FRAMES_A_SECOND = 20


def frame_times(http: httpx.Client, frame: bytes, seconds: float) -> list[float]:
    """In milliseconds. A frame that fails, or that has no detection, ends the run."""
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        reply = http.post("/v1/vision/detection", content=frame)
        times.append(1000 * (time.perf_counter() - start))
        if not reply.json().get("predictions"):
            raise SystemExit(reply.text)
        time.sleep(max(0, start + 1 / _FRAMES_A_SECOND - time.perf_counter()))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a detector that tells its task, and finds cats")
    parser.add_argument("--swaps", type=int, default=100)
    options = parser.parse_args()
    with Image.open(photo("chelsea.png")) as image:
        image.resize((1280, 720)).save(jpeg := io.BytesIO(), "JPEG")
    print(f"{cpu_name()}\n")
    print_header("after", "frames", "median, ms", "slowest, ms", "memory, MiB")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(options.model, served := Path(folder, options.model.name))
        with opserve("--models", folder) as server, httpx.Client(base_url=server.url, trust_env=False) as http:

            def report(title: str, times: list[float]) -> None:
                print_row(
                    title, len(times), f"{statistics.median(times):.0f}", f"{max(times):.0f}", f"{server.memory():.0f}"
                )

            report("the start", frame_times(http, jpeg.getvalue(), 5))
            times = []
            for swap in range(1, options.swaps + 1):
                shutil.copyfile(options.model, served)
                times += frame_times(http, jpeg.getvalue(), _SECONDS_A_SWAP)
                if swap in (10, options.swaps // 2, options.swaps):
                    report(f"{swap} swaps", times)
                    times = []


if __name__ == "__main__":
    main()
