"""Races whole networks beside ncnn, LiteRT and ONNX Runtime.

By default that is in estimated cycles, on one thread of an emulated Cortex-A76 and A72. Those are not times.
"""

import statistics
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import runtimes
from benchmarks.arm import cycles, emulator
from benchmarks.arm.entrants import OURS, engines_for, entrant
from benchmarks.arm.files import stem_of
from benchmarks.tables import is_chosen, print_header, print_row, row_parser
from benchmarks.timing import cpu_name, interleaved
from engine.backends.cpu.cores import usable_cores

_PEERS = ["ncnn", "ai-edge-litert", "onnxruntime"]
_TOLERANCES = {"F32": 1e-3, "F16": 0.05, "int8": 0.1}
"""How far an engine's answers may lie from ONNX Runtime's in F32, as a share of their norm."""


class Row(NamedTuple):
    core: str
    arithmetic: str
    network: str


_SMALL = "MobileNetV2", "YOLOv8n at 192", "ResNet-18"
ROWS = [
    *(Row("cortex-a76", "F16", network) for network in ("MobileNetV2", "YOLOv8n at 320", "ResNet-18")),
    *(Row(core, kind, network) for core in cycles.CORES for kind in ("int8", "F32") for network in _SMALL),
]


def check(engine: str, row: Row, y: np.ndarray) -> None:
    stem = stem_of(row.network)
    expected = runtimes.onnx_runtime(stem.with_suffix(".onnx"), 1)(np.load(stem.with_suffix(".npy"))).ravel()
    error = np.linalg.norm(y.ravel() - expected) / np.linalg.norm(expected)
    if not error <= _TOLERANCES[row.arithmetic]:
        raise SystemExit(f"{engine} is off by {error:.2g} on {row.network} in {row.arithmetic}")


def estimated_cycles(row: Row, engine: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "y.npy")
        arguments = engine, stem_of(row.network), row.arithmetic, result
        (blocks,) = emulator.trace(row.core, [*emulator.PYTHON, "-m", "benchmarks.arm.entrants", *arguments])
        check(engine, row, np.load(result))
    return cycles.estimate(blocks, row.core)


def print_result(titles: list[str], costs: Mapping[str, float], unit: float) -> float:
    """Returns how many times ours the least cost of a peer is."""
    ratio = min(cost for engine, cost in costs.items() if engine != OURS) / costs[OURS]
    cells = [f"{costs[engine] / unit:.1f}" if engine in costs else "" for engine in engines_for("F32")]
    print_row(*titles, *cells, f"{ratio:.2f}×")
    return ratio


def race_emulated(rows: list[Row]) -> list[float]:
    emulator.build()
    emulator.install_peers(_PEERS)
    print("Millions of estimated cycles\n")
    print_header("core", "arithmetic", "network", *engines_for("F32"), "ratio")
    with ThreadPoolExecutor(usable_cores()) as pool:
        started = [pool.map(partial(estimated_cycles, row), engines_for(row.arithmetic)) for row in rows]
        return [
            print_result(list(row), dict(zip(engines_for(row.arithmetic), costs, strict=True)), 1e6)
            for row, costs in zip(rows, started, strict=True)
        ]


def race_here(rows: list[Row], threads: int) -> list[float]:
    print(f"Milliseconds on {cpu_name()}, with {threads} thread(s)\n")
    print_header("arithmetic", "network", *engines_for("F32"), "ratio")
    ratios = []
    for row in rows:
        stem = stem_of(row.network)
        runs = {engine: entrant(engine, stem, row.arithmetic, threads) for engine in engines_for(row.arithmetic)}
        for engine, run in runs.items():
            check(engine, row, run())
        ratios.append(print_result([row.arithmetic, row.network], interleaved(runs, 7, 0.05), 1e-3))
    return ratios


def main() -> None:
    parser = row_parser(__doc__)
    parser.add_argument("--here", type=int, metavar="THREADS", help="take real times on this CPU")
    options = parser.parse_args()
    rows = [row for row in ROWS if is_chosen(" ".join(row), options)]
    for row in rows:
        stem_of(row.network)
    if options.here:
        has_f16 = "asimdhp" in Path("/proc/cpuinfo").read_text()
        rows = [row for row in rows if row.core == "cortex-a76" and (has_f16 or row.arithmetic != "F16")]
    ratios = race_here(rows, options.here) if options.here else race_emulated(rows)
    print(f"\nThe median ratio is {statistics.median(ratios):.2f}×.")


if __name__ == "__main__":
    main()
