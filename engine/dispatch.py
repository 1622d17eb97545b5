"""`auto`: the CPU, unless a GPU has measured faster on this host for such work, transfers included.

Once work of some kind and size has come a few times and taken the CPU a while, a background thread times both back
ends on its inputs. So no request waits for a driver or a compiler. If the GPU fails, the CPU answers and says so.
"""

import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from time import monotonic, perf_counter

from engine.backend import Backend
from engine.cache import Cache
from engine.opencl.backend import OpenClBackend
from engine.plan import Outputs, Plan, TensorLike
from engine.program import Program
from schemas import BackendUnavailableError, OpserveError, UnsupportedError
from schemas.options import BackendName

CPU_ONLY_WORK = 1 << 18
"""Work up to this many operations is done before a GPU could have started."""

_LEAST_SECONDS = 150e-6  # No trip to a GPU and back is shorter.
_RUNS_BEFORE_TRIAL = 3
_TRIAL_ROUNDS = 4
_VERDICT_SECONDS = 600
_REST_SECONDS = 60


@dataclass
class _Verdict:
    on_gpu: bool = False
    slow_runs: int = 0
    expires: float = 0


class Dispatcher:
    def __init__(self, cpu: Backend, gpu: OpenClBackend) -> None:
        self.cpu, self.gpu = cpu, gpu
        self.fallbacks = 0
        self.trial: threading.Thread | None = None
        self._verdicts: Cache[_Verdict] = Cache(4096)
        self._resting_until = 0.0
        self._lock = threading.Lock()

    def plan(self, program: Program, again: Callable[[], Program] | None = None) -> Plan:
        """With `again`, which makes the same program, the plan need not hold this one and its weights."""
        if program.work <= CPU_ONLY_WORK:
            return Plan(program, self.cpu)
        kind = _kind_of(program)
        verdict = self._verdicts.get(kind) or _Verdict()
        self._verdicts.put(kind, verdict, 1)
        return _AutoPlan(Plan(program, self.cpu), again or (lambda: program), self, verdict)

    @property
    def resting(self) -> bool:
        """Whether the GPU is being left alone after a failure."""
        return monotonic() < self._resting_until

    def note_fallback(self) -> None:
        with self._lock:
            self.fallbacks += 1
            self._resting_until = monotonic() + _REST_SECONDS

    def start_trial(self, plan: "_AutoPlan", inputs: Mapping[str, TensorLike]) -> None:
        with self._lock:
            if not self.resting and not (self.trial and self.trial.is_alive()):
                self.trial = threading.Thread(target=self._try, args=(plan, dict(inputs)), name="opserve-trial")
                self.trial.start()

    @cached_property
    def _has_gpu(self) -> bool:
        return self.gpu.has_gpu()

    def _try(self, plan: "_AutoPlan", inputs: Mapping[str, TensorLike]) -> None:
        cpu = gpu = float("inf")
        try:
            for attempt in range(_TRIAL_ROUNDS if self._has_gpu else 0):
                cpu, gpu = min(cpu, _seconds(plan.on_cpu, inputs)), min(gpu, _seconds(plan.on_gpu, inputs))
                if attempt and gpu > 3 * cpu:  # The first run also pays for buffers.
                    break
        except (OpserveError, MemoryError):
            plan.verdict.on_gpu, plan.verdict.expires = False, monotonic() + _VERDICT_SECONDS
            return
        plan.verdict.on_gpu = gpu < 0.9 * cpu
        # A close race can turn with the load and the temperature, so it is run again later.
        plan.verdict.expires = monotonic() + _VERDICT_SECONDS if gpu < 3 * cpu else float("inf")


class _AutoPlan(Plan):
    def __init__(self, on_cpu: Plan, program: Callable[[], Program], dispatcher: Dispatcher, verdict: _Verdict) -> None:
        self.on_cpu = on_cpu
        self.inputs, self.outputs = self.on_cpu.inputs, self.on_cpu.outputs
        self.verdict = verdict
        self._program = program
        self._dispatcher = dispatcher

    @cached_property
    def on_gpu(self) -> Plan:
        return Plan(self._program(), self._dispatcher.gpu)

    @property
    def backend(self) -> BackendName:
        return self._likely().backend

    @property
    def device(self) -> str:
        return self._likely().device

    def run(self, inputs: Mapping[str, TensorLike]) -> Outputs:
        start, verdict = perf_counter(), self.verdict
        try:
            outputs = self._chosen().run(inputs)
        except BackendUnavailableError as error:
            self._dispatcher.note_fallback()
            outputs = self.on_cpu.run(inputs)
            outputs.fallback = error.detail
        if verdict.expires < monotonic() and perf_counter() - start > _LEAST_SECONDS:
            verdict.slow_runs += 1
            if verdict.slow_runs >= _RUNS_BEFORE_TRIAL:
                self._dispatcher.start_trial(self, inputs)
        return outputs

    def _chosen(self) -> Plan:
        try:
            return self.on_gpu if self.verdict.on_gpu and not self._dispatcher.resting else self.on_cpu
        except UnsupportedError:  # This size is past the device's buffers, though a similar one was not.
            self.verdict = _Verdict(expires=float("inf"))
            return self.on_cpu

    def _likely(self) -> Plan:
        try:
            return self._chosen()
        except BackendUnavailableError:
            return self.on_cpu


def _seconds(plan: Plan, inputs: Mapping[str, TensorLike]) -> float:
    start = perf_counter()
    plan.run(inputs)
    return perf_counter() - start


def _kind_of(program: Program) -> Hashable:
    """Programs of one kind share a verdict: the same operators and types, and sizes within a factor of two."""
    ends = [value.info for value in (*program.inputs.values(), *program.outputs.values())]
    return (
        tuple(node.operator.name for node in program.nodes),
        tuple((info.data_type, info.layout, info.format, info.nbytes.bit_length()) for info in ends),
        program.work.bit_length(),
    )
