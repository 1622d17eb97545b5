"""Races the CPU back end against its peers, and prints ratios, targets and memory limits."""

import ctypes
import statistics
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import core_rows, layer_rows, peers, product_rows, vision_rows
from benchmarks.tables import is_chosen, print_header, print_row, ratio_cells, row_parser
from benchmarks.timing import cpu_name, interleaved
from benchmarks.work import Row, Work
from engine import Engine
from engine.operators.registry import find_operator

# The rows, the title of the last column, and any target for the geometric mean.
TABLES = [
    (core_rows.rows, "limit µs", None),
    (product_rows.rows, "Gop/s", None),
    (layer_rows.rows, "limit µs", layer_rows.MEAN),
    (vision_rows.preprocess_rows, "limit µs", None),
    (vision_rows.rows, "limit µs", vision_rows.MEAN),
    (vision_rows.hog_rows, "limit µs", None),
]


def keep_freed_memory() -> None:
    """Stops glibc from returning large blocks to the system, so that no peer loses to page faults."""
    trim_threshold, mmap_threshold = -1, -3
    libc = ctypes.CDLL(None)
    libc.mallopt(mmap_threshold, 32 << 20)
    libc.mallopt(trim_threshold, 1 << 30)


def memory_limit(kind: str, x: np.ndarray, y: np.ndarray) -> Callable[[], object]:
    """NumPy on one thread, touching the same bytes."""
    source = x.reshape(-1).view(np.uint8)
    target = np.empty(y.nbytes if kind == "fill" else x.nbytes, np.uint8)
    return {"copy": lambda: np.copyto(target, source), "fill": lambda: target.fill(1), "read": source.max}[kind]


def as_array(result: Any) -> np.ndarray:
    return np.asarray(result.int_repr() if getattr(result, "is_quantized", False) else result, np.float64).ravel()


def race(row: Row[Work], engine: Engine, rounds: int, verbose: bool) -> float:
    work = row.prepare()
    inputs = {find_operator(work.operator).inputs[0]: work.x, **work.others}
    plan = engine.configure(work.operator, inputs, work.descriptor, constants=work.constants)
    outputs = plan.run(inputs)
    result = work.result(outputs) if work.result else [outputs[name].array for name in work.outputs]
    for name, peer in work.peers.items():
        differing = np.mean(~(abs(as_array(peer()) - as_array(result)) <= work.tolerance))
        assert differing <= work.differing, f"{row.name}: {differing:.2%} of the values differ from {name}'s"

    calls = {"opserve": lambda: plan.run(inputs), **work.peers}
    if isinstance(work.limit, str):
        calls["limit"] = memory_limit(work.limit, work.x.array, np.asarray(result))
    seconds = interleaved(calls, rounds)
    micros = {name: f"{1e6 * time:.0f}" for name, time in seconds.items()}
    fastest = min(work.peers, key=seconds.__getitem__)
    ratio = seconds[fastest] / seconds["opserve"]
    rivals = ", ".join(f"{name} {micros[name]}" for name in (work.peers if verbose else [fastest]))
    if isinstance(work.limit, str):
        limit = f"{work.limit} {micros['limit']}"
    else:
        limit = f"{2 * work.limit / seconds['opserve'] / 1e9:.0f}"
    print_row(row.name, micros["opserve"], rivals, *ratio_cells(ratio, row.target), limit)
    return ratio


def main() -> None:
    parser = row_parser(__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--all-peers", action="store_true", help="show every peer, not only the fastest")
    options = parser.parse_args()

    warnings.filterwarnings("ignore", module="benchmarks.core_rows")  # PyTorch deprecates its quantized tensors.
    keep_freed_memory()
    for threads in options.threads:
        peers.use_threads(threads)
        engine = Engine("cpu", threads)
        print(f"\n{cpu_name()}, {engine.backends()[0].device}, {threads} thread(s); {peers.versions()}\n")
        for table, last_title, target in TABLES:
            if rows := [row for row in table() if is_chosen(row.name, options)]:
                print_header("work", "opserve µs", "fastest peer µs", "ratio", "target", last_title)
                mean = statistics.geometric_mean(race(row, engine, options.rounds, options.all_peers) for row in rows)
                if target:
                    print_row("geometric mean", "", "", f"{mean:.2f}×", f"{target}×", "")
                print()


if __name__ == "__main__":
    main()
