"""Holds each ONNX file of a folder to ONNX Runtime, and races the two at a batch of 1."""

import statistics
from pathlib import Path

import numpy as np

from benchmarks.runtimes import onnx_session
from benchmarks.tables import is_chosen, missed, print_header, print_row, row_parser
from benchmarks.timing import cpu_name, interleaved
from engine import Engine
from schemas import InputSpec
from tests.models import zoo

MEAN, LEAST = 1.35, 0.9
FREE_SIDE, TOLERANCE = 320, 1e-3


def sample(name: str, spec: InputSpec) -> np.ndarray:
    """A photo, tokens, or else noise."""
    shape = [size or (1, 3, FREE_SIDE, FREE_SIDE)[axis] for axis, size in enumerate(spec.shape)]
    rng, dtype = np.random.default_rng(0), spec.data_type.dtype
    if dtype.kind != "f":
        return rng.integers(0, 1000, shape, dtype) if name in ("input_ids", "inputs_0") else np.ones(shape, dtype)
    if len(shape) == 4:
        return zoo.picture("astronaut.png", shape) / 2 + 0.5
    return rng.standard_normal(shape, dtype)


def rows_found(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The share of their rows that we have too. A detector may give rows with all but equal scores in any order."""
    assert ours.shape == theirs.shape
    ours, theirs = (y.reshape(-1, y.shape[-1]) for y in (ours, theirs))
    allowed = TOLERANCE * abs(theirs).max()
    moved = theirs[abs(ours - theirs).max(1) > allowed]
    return 1 - sum(abs(ours - row).max(1).min() > allowed for row in moved) / len(theirs)


def race(path: Path, engine: Engine, threads: int, rounds: int) -> float:
    model, session = engine.load(path), onnx_session(path, threads)
    inputs = {name: sample(name, spec) for name, spec in model.inputs.items()}
    pairs = zip(model.run(inputs).values(), session.run(None, inputs), strict=True)
    found = min(rows_found(ours.array, theirs) for ours, theirs in pairs)
    assert found >= 0.99, f"{path.name}: only {found:.1%} of the rows agree"
    calls = {"opserve": lambda: model.run(inputs), "peer": lambda: session.run(None, inputs)}
    own, peer = interleaved(calls, rounds, 0.05, settle=0.15).values()
    print_row(path.stem, f"{1000 * own:.2f}", f"{1000 * peer:.2f}", f"{peer / own:.2f}×{missed(peer / own, LEAST)}")
    return peer / own


def main() -> None:
    parser = row_parser(__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    paths = [path for path in sorted(options.folder.glob("*.onnx")) if is_chosen(path.name, options)]

    for threads in options.threads:
        engine = Engine("cpu", threads)
        print(f"\n{cpu_name()}, {engine.backends()[0].device}, {threads} thread(s)\n")
        print_header("network", "opserve ms", "ONNX Runtime ms", "ratio")
        mean = statistics.geometric_mean(race(path, engine, threads, options.rounds) for path in paths)
        print_row("geometric mean", "", "", f"{mean:.2f}×{missed(mean, MEAN)}")


if __name__ == "__main__":
    main()
