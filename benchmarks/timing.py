"""Timing that is fair on a noisy machine."""

import platform
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path


def interleaved(
    contenders: Mapping[str, Callable[[], object]], rounds: int, seconds: float = 0.02, settle: float = 0.03
) -> dict[str, float]:
    """Seconds per call: contenders take turns, and each gets the median over the rounds of its median in a round.

    Each first runs untimed for `settle` seconds, since the idle threads of the one before may spin for a while.
    """
    medians: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            _sample(call, settle)
            medians[name].append(statistics.median(_sample(call, seconds)))
    return {name: statistics.median(times) for name, times in medians.items()}


def _sample(call: Callable[[], object], seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
