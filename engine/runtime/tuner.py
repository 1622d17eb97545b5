"""Finds the quickest way for a device to run each convolution and matrix product of some programs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from engine.backends.backend import Backend
from engine.backends.opencl.backend import OpenClBackend
from engine.backends.opencl.plan import DevicePlan, recording_of
from engine.backends.opencl.tuning import Choice
from engine.program.parts import Parts
from engine.program.program import Program
from engine.program.traits import Trait
from engine.runtime.agreement import TOLERANCE, difference
from engine.runtime.samples import noise
from engine.runtime.weights import Lease, WeightStore
from schemas import UnsupportedError
from schemas.values import Array

_ROUNDS = 3
_ROUND_SECONDS = 0.01
_MOST_RUNS = 20
_LEAST_GAIN = 0.97
"""The profile's choice stays unless another takes under this share of its time. A smaller gain may be noise."""


class Task(NamedTuple):
    layer: str
    program: Program
    """One node that has such a layer."""
    candidates: list[Choice]
    """The profile's choice comes first."""


class Finding(NamedTuple):
    layer: str
    usual: Choice
    best: Choice | None
    """None if no candidate gave the right results."""
    seconds: dict[Choice, float]
    """Of the candidates that did."""
    wrong: list[Choice]


class Tuner:
    def __init__(self, gpu: OpenClBackend, cpu: Backend, store: WeightStore) -> None:
        self._gpu, self._cpu, self._store = gpu, cpu, store
        self.device = gpu.open()

    def tasks(self, programs: Iterable[Program]) -> list[Task]:
        """One for each kind of layer that the device can run."""
        tasks: dict[str, Task] = {}
        for parts in map(Parts, programs):
            for program in (parts.of([node]) for node in parts.nodes if Trait.PRODUCT in node.operator.traits):
                # The products within Winograd's method are tuned first, so that it competes at its best.
                for layer, candidates in reversed(self._candidates(program).items()):
                    tasks.setdefault(layer, Task(layer, program, candidates))
        return list(tasks.values())

    def tune(self, task: Task) -> Finding:
        """Leaves the best choice in force. `device.tuning.save` keeps it."""
        # Runs are timed on other values, so that no right result is left in a buffer that a candidate fails to write.
        inputs, others = ([noise(x.info, seed) for x in task.program.inputs.values()] for seed in (0, 1))
        expected = self._cpu.compile(task.program, Lease(self._store))(inputs)
        choices, weights, usual = self.device.tuning.choices, Lease(self._store), task.candidates[0]
        seconds, wrong = dict[Choice, float](), list[Choice]()
        with self._gpu.reporting_failure():
            for candidate in task.candidates:
                choices[task.layer] = candidate
                try:
                    plan = DevicePlan.of(self.device, task.program.schedule, weights)
                except UnsupportedError:
                    continue
                finally:
                    del choices[task.layer]
                if _agrees(task.program, plan(inputs), expected):
                    seconds[candidate] = _seconds(plan, others, min(seconds.values(), default=np.inf))
                else:
                    wrong.append(candidate)
        best = min(seconds, key=lambda choice: seconds[choice] * (_LEAST_GAIN if choice == usual else 1), default=None)
        if best:
            choices[task.layer] = best
        return Finding(task.layer, usual, best, seconds, wrong)

    def _candidates(self, program: Program) -> dict[str, list[Choice]]:
        with self._gpu.reporting_failure():
            try:
                (recording := recording_of(self.device, program.schedule)).record_all()
            except UnsupportedError:
                return {}
        return {layer: listed() for layer, listed in recording.candidates.items()}


def _agrees(program: Program, results: list[Array], expected: list[Array]) -> bool:
    pairs = zip(results, expected, strict=True)
    return not any(difference(program.nodes[-1], got, want, TOLERANCE).share for got, want in pairs)


def _seconds(plan: DevicePlan, inputs: list[Array], to_beat: float) -> float:
    once = plan.seconds(inputs, 1)
    if once > max(3 * to_beat, _ROUND_SECONDS):
        return once
    runs = max(1, min(_MOST_RUNS, int(_ROUND_SECONDS / once)))
    return min(plan.seconds(inputs, runs) for _ in range(_ROUNDS))
