"""`auto`: the CPU, unless a GPU has measured faster on this host for such work, transfers included.

Once work of some kind and size has come a few times and taken the CPU a while, a background thread times both back
ends on its inputs, and compares their results. So no request waits for a driver or a compiler. If the GPU fails, the
CPU answers and says so. If its results differ, it is dropped.
"""

import atexit
import logging
import threading
from collections.abc import Callable, Hashable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from time import monotonic, perf_counter

from engine.backends.backend import Backend
from engine.backends.opencl.backend import OpenClBackend
from engine.program.estimate import Guard
from engine.program.program import Node, Program
from engine.runtime.agreement import agree, values_of
from engine.runtime.cache import Cache
from engine.runtime.layers import run_layer_by_layer
from engine.runtime.plan import Outputs, Plan, TensorLike, as_tensor
from schemas import BackendUnavailableError, OpserveError, Tensor, UnsupportedError
from schemas.options import BackendName

CPU_ONLY_WORK = 1 << 18
"""Work up to this many operations is done before a GPU could have started."""

_LEAST_SECONDS = 150e-6  # No trip to a GPU and back is shorter.
_RUNS_BEFORE_TRIAL = 3
_TRIAL_ROUNDS = 4
_VERDICT_SECONDS = 600
_REST_SECONDS = 60
_EXIT_SECONDS = 1
_TOLERANCE = 1e-3
"""How far the GPU's floats may lie from the CPU's, as a share of an output's greatest value."""

_logger = logging.getLogger("opserve")


@dataclass
class _Verdict:
    on_gpu: bool = False
    slow_runs: int = 0
    expires: float = 0


class Dispatcher:
    def __init__(self, cpu: Backend, gpu: OpenClBackend) -> None:
        self.cpu, self.gpu = cpu, gpu
        self.fallbacks = 0
        self.mismatches = 0
        """The trials in which the GPU's results differed from the CPU's. After one, `auto` no longer uses it."""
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
        """Whether the GPU is being left alone: for a while after a failure, and for good after a wrong result."""
        return self.mismatches > 0 or monotonic() < self._resting_until

    def note_fallback(self) -> None:
        with self._lock:
            self.fallbacks += 1
            self._resting_until = monotonic() + _REST_SECONDS

    def start_trial(self, plan: "_AutoPlan", inputs: Mapping[str, TensorLike]) -> None:
        with self._lock:
            if not self.resting and not (self.trial and self.trial.is_alive()):
                # The caller goes on to reuse its buffers, and both back ends must see the same values.
                copies = {name: _copy(given) for name, given in inputs.items()}
                self.trial = threading.Thread(target=self._try, args=(plan, copies), name="opserve-trial", daemon=True)
                self.trial.start()

    @cached_property
    def _has_gpu(self) -> bool:
        return self.gpu.has_gpu()

    def _try(self, plan: "_AutoPlan", inputs: Mapping[str, TensorLike]) -> None:
        # The process does not wait for a driver that hangs, but a kernel that is about to end is not cut off.
        atexit.register(wait := partial(threading.current_thread().join, _EXIT_SECONDS))
        on_gpu, lasts = False, float(_VERDICT_SECONDS)
        try:
            on_gpu, lasts = self._judge(plan, inputs) if self._has_gpu else (False, float("inf"))
        except (OpserveError, MemoryError) as error:
            _logger.info("the GPU could not be tried: %s", error)
        finally:
            plan.verdict.on_gpu, plan.verdict.expires = on_gpu, monotonic() + lasts
            atexit.unregister(wait)

    def _judge(self, plan: "_AutoPlan", inputs: Mapping[str, TensorLike]) -> tuple[bool, float]:
        """Whether the GPU is to take such work, and for how many seconds that holds."""
        expected = plan.on_cpu.run(inputs)
        if not any(values_of(y).any() for y in expected.values()):  # A dead device would pass on a blank frame.
            return plan.verdict.on_gpu, _REST_SECONDS
        if not self._is_right(plan, inputs, expected):
            return False, _VERDICT_SECONDS
        cpu = gpu = float("inf")
        for attempt in range(_TRIAL_ROUNDS):
            cpu, gpu = min(cpu, _seconds(plan.on_cpu, inputs)), min(gpu, _seconds(plan.on_gpu, inputs))
            if (attempt and gpu > 3 * cpu) or not threading.main_thread().is_alive():
                break
        # A close race can turn with the load and the temperature, so it is run again later.
        return gpu < 0.9 * cpu, _VERDICT_SECONDS if gpu < 3 * cpu else float("inf")

    def _is_right(self, plan: "_AutoPlan", inputs: Mapping[str, TensorLike], expected: Outputs) -> bool:
        """Whether the GPU gives the `expected` results. It is dropped if some operator is to blame."""
        got, program = plan.on_gpu.run(inputs), plan.program()
        producers = {y: node for node in program.nodes for y in node.outputs.values()}
        for node in program.nodes:
            if node.operator.name == "retag":  # It only renames the result of another node.
                producers[node.output] = producers.get(node.inputs["input"], node)
        makers = {name: program.lone or producers[program.outputs[name]] for name in expected}
        if all(agree(makers[name], got[name], y, _TOLERANCE) for name, y in expected.items()):
            return True
        # In a network one permitted rounding may spread, and that is no fault of the device.
        if wrong := program.lone or self._first_wrong_layer(program, inputs):
            self.mismatches += 1
            _logger.error(
                "the GPU %s is dropped from auto, since its %s differs from the CPU's", got.device, wrong.operator.name
            )
        return False

    def _first_wrong_layer(self, program: Program, inputs: Mapping[str, TensorLike]) -> Node | None:
        """The first node whose results differ when both back ends give it the same inputs."""
        wrong: list[Node] = []

        def run_layer(node: Node, alone: Program, tensors: dict[str, Tensor]) -> Mapping[str, Tensor]:
            computed = Plan(alone, self.cpu).run(tensors)
            if not wrong:
                got = node.operator.finish(Plan(alone, self.gpu).run(tensors), node.descriptor)
                expected = node.operator.finish(computed, node.descriptor)
                if not all(agree(node, got[name], y, _TOLERANCE) for name, y in expected.items()):
                    wrong.append(node)
            return computed

        tensors = {name: as_tensor(name, given) for name, given in inputs.items()}
        run_layer_by_layer(program, tensors, partial(Plan, backend=self.cpu), run_layer)
        return wrong[0] if wrong else None


class _AutoPlan(Plan):
    def __init__(self, on_cpu: Plan, program: Callable[[], Program], dispatcher: Dispatcher, verdict: _Verdict) -> None:
        self.on_cpu = on_cpu
        self.inputs, self.outputs = self.on_cpu.inputs, self.on_cpu.outputs
        self.verdict = verdict
        self.program = program
        self._dispatcher = dispatcher

    @cached_property
    def on_gpu(self) -> Plan:
        return Plan(self.program(), self._dispatcher.gpu)

    @property
    def backend(self) -> BackendName:
        return self._likely().backend

    @property
    def device(self) -> str:
        return self._likely().device

    def run(self, inputs: Mapping[str, TensorLike], guard: Guard | None = None) -> Outputs:
        start, verdict = perf_counter(), self.verdict
        try:
            outputs = self._chosen().run(inputs, guard)
        except BackendUnavailableError as error:
            self._dispatcher.note_fallback()
            outputs = self.on_cpu.run(inputs, guard)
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


def _copy(given: TensorLike) -> TensorLike:
    return Tensor.wrap(given.info, given.storage.copy()) if isinstance(given, Tensor) else deepcopy(given)


def _choices(node: Node) -> list[Enum]:
    """The fields that pick among kernels, as an activation's function does."""
    return [field for _, field in node.descriptor if isinstance(field, Enum)]


def _kind_of(program: Program) -> Hashable:
    """Programs of one kind share a verdict: the same operators, choices and types, and sizes within a factor of two."""
    ends = [value.info for value in (*program.inputs.values(), *program.outputs.values())]
    return (
        tuple((node.operator.name, *_choices(node)) for node in program.nodes),
        tuple((info.data_type, info.layout, info.format, info.nbytes.bit_length()) for info in ends),
        program.work.bit_length(),
    )
