"""Races whole networks against ONNX Runtime, OpenVINO and LiteRT, at a batch of 1: in time, and in memory."""

import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks import runtimes
from benchmarks.runtimes import lite_rt, onnx_runtime, open_vino, opserve
from benchmarks.tables import is_chosen, missed, print_header, print_row, row_parser
from benchmarks.timing import cpu_name, interleaved

MEAN, LEAST = 1, 0.8
CLASSIFIER = "ch_ppocr_mobile_v2.0_cls_mobile"
FILES = [
    *(f"{name}{form}.onnx" for name in ("resnet18", "resnet50", CLASSIFIER) for form in ("", "_int8")),
    *("PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx"),
    *(f"{name}.tflite" for name in ("face_detection_short_range", "face_landmark", "iris_landmark")),
    *(f"{name}.tflite" for name in ("hand_landmark_full", "pose_landmark_full")),
]


def prepared(file: str) -> tuple[Path, np.ndarray]:
    from engine import Engine
    from tests.models import zoo

    path = zoo.model(file)
    shape = zoo.SHAPES.get(path.stem.removesuffix("_int8")) or next(iter(Engine().load(path).inputs.values())).shape
    return path, zoo.picture("astronaut.png", shape)


def race(file: str, threads: int, rounds: int) -> float:
    path, x = prepared(file)
    peers = (
        {"ONNX Runtime": onnx_runtime(path, threads)} if path.suffix == ".onnx" else {"LiteRT": lite_rt(path, threads)}
    )
    runs = {"opserve": opserve(path, threads), **peers, "OpenVINO": open_vino(path, threads, x.shape)}
    ours, theirs = runs["opserve"](x), next(iter(peers.values()))(x)
    np.testing.assert_allclose(ours, theirs, 0, (0.1 if "int8" in file else 1e-3) * abs(theirs).max(), err_msg=file)
    seconds = interleaved({name: lambda run=run: run(x) for name, run in runs.items()}, rounds, 0.05)
    own = seconds.pop("opserve")
    ratio = min(seconds.values()) / own
    rivals = ", ".join(f"{name} {1000 * time:.2f}" for name, time in seconds.items())
    print_row(file, f"{1000 * own:.2f}", rivals, f"{ratio:.2f}×{missed(ratio, LEAST)}")
    return ratio


def mebibytes(field: str) -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def print_footprint(runtime: str, path: str, *shape: str) -> None:
    """In a process of its own: what it holds after some runs, and the most that it held."""
    run, x = getattr(runtimes, runtime)(Path(path), 1), np.ones(list(map(int, shape)), np.float32)
    for _ in range(5):
        run(x)
    print(f"{mebibytes('VmRSS'):.0f} ({mebibytes('VmHWM'):.0f})")


def main() -> None:
    parser = row_parser(__doc__)
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--memory", action="store_true", help="also measure whole processes")
    options = parser.parse_args()
    files = [file for file in FILES if is_chosen(file, options)]

    for threads in options.threads:
        print(f"\n{cpu_name()}, {threads} thread(s)\n")
        print_header("network", "opserve ms", "peers ms", "ratio")
        mean = statistics.geometric_mean(race(file, threads, options.rounds) for file in files)
        print_row("geometric mean", "", "", f"{mean:.2f}×{missed(mean, MEAN)}")
    if options.memory:
        print()
        print_header("network", "opserve MiB (peak)", "ONNX Runtime MiB (peak)")
        for path, x in map(prepared, (file for file in files if file.endswith(".onnx"))):
            script = "import sys, benchmarks.networks as n; n.print_footprint(*sys.argv[1:])"
            commands = (
                [sys.executable, "-c", script, runtime, path, *map(str, x.shape)]
                for runtime in ("opserve", "onnx_runtime")
            )
            print_row(path.name, *(subprocess.check_output(command, text=True).strip() for command in commands))


if __name__ == "__main__":
    main()
