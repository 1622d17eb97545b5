"""The engines in a race. As a program, it runs one of them on the emulated core."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import runtimes

OURS = "opserve"
_START, _STOP = -1001, -1002
"""Closing these marks what the emulator counts."""


def engines_for(arithmetic: str) -> list[str]:
    """ONNX Runtime has no F16 kernels for these layers on a CPU."""
    return [OURS, "ncnn", "LiteRT"] + ([] if arithmetic == "F16" else ["ONNX Runtime"])


def entrant(engine: str, stem: Path, arithmetic: str, threads: int) -> Callable[[], Any]:
    """Runs a network from array to array. `arithmetic` is F32, F16 or int8."""
    x = np.load(stem.with_suffix(".npy"))
    form, precision = (".int8", "F32") if arithmetic == "int8" else ("", arithmetic)
    if engine == OURS:
        return partial(runtimes.opserve(stem.with_suffix(f"{form}.onnx"), threads, precision), x)
    if engine == "ONNX Runtime":
        return partial(runtimes.onnx_runtime(stem.with_suffix(f"{form}.onnx"), threads), x)
    if engine == "ncnn":
        return partial(runtimes.ncnn_run(stem.with_suffix(f"{form}.ncnn.param"), threads, precision), x)
    load = runtimes.lite_rt_in_f16 if precision == "F16" else runtimes.lite_rt
    return partial(load(stem.with_suffix(f"{form}.tflite"), threads), np.ascontiguousarray(x.transpose(0, 2, 3, 1)))


def counted(run: Callable[[], Any]) -> Any:
    """Has the emulator count a second run, since the first packs the weights."""
    close = ctypes.CDLL(None).close
    run()
    close(_START)
    y = run()
    close(_STOP)
    return y


def main(engine: str, stem: str, arithmetic: str, result: str) -> None:
    np.save(result, counted(entrant(engine, Path(stem), arithmetic, threads=1)))


if __name__ == "__main__":
    main(*sys.argv[1:])
