"""`auto`: the CPU, unless a GPU has measured faster on this host for such work, transfers included.

Once work of some kind and size has come a few times and taken the CPU a while, a background thread times both back
ends on its inputs, and compares their results. So no request waits for a driver or a compiler. If the GPU fails, the
CPU answers and says so. If its results differ, it is dropped.
"""

import atexit
import logging
import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from time import monotonic, perf_counter

from engine.backends.backend import Backend
from engine.backends.opencl.backend import OpenClBackend
from engine.graph.tracing import Traced
from engine.program.estimate import Guard
from engine.program.program import Node, Program
from engine.runtime.agreement import F16_TOLERANCE, TOLERANCE, agree, values_of
from engine.runtime.cache import Cache
from engine.runtime.layers import run_layer_by_layer
from engine.runtime.plan import Outputs, Plan
from engine.runtime.shared_work import CPU_ONLY_WORK, SharedWork
from engine.runtime.weights import Packed, WeightStore
from schemas import BackendUnavailableError, ModelUnavailableError, OpserveError, Tensor, UnsupportedError
from schemas.options import BackendName, Precision
from schemas.values import Array

_LEAST_SECONDS = 150e-6  # No trip to a GPU and back is shorter.
_RUNS_BEFORE_TRIAL = 3
_TRIAL_ROUNDS = 4
_VERDICT_SECONDS = 600
_REST_SECONDS = 60
_EXIT_SECONDS = 1

_logger = logging.getLogger("opserve")


@dataclass
class _Verdict:
    on_gpu: bool = False
    slow_runs: int = 0
    expires: float = 0


class Dispatcher:
    def __init__(self, cpu: Backend, gpu: OpenClBackend, store: WeightStore) -> None:
        self.cpu, self.gpu, self.store = cpu, gpu, store
        self.shared = SharedWork(gpu, cpu)
        self.fallbacks = 0
        self.mismatches = 0
        """The trials in which the GPU's results differed from the CPU's. After one, `auto` no longer uses it."""
        self.trial: threading.Thread | None = None
        self._verdicts: Cache[_Verdict] = Cache(4096)
        self._resting_until = 0.0
        self._lock = threading.Lock()

    def plan(self, traced: Traced, on_change: Callable[[], None]) -> Plan:
        """`on_change` is called whenever the plan takes weights on the GPU, or drops them."""
        on_cpu = Plan(traced, self.cpu, self.store)
        if traced.program.work <= CPU_ONLY_WORK:
            return on_cpu
        kind = _kind_of(traced.program)
        verdict = self._verdicts.get(kind) or _Verdict()
        self._verdicts.put(kind, verdict, 1)
        return _AutoPlan(traced, on_cpu, self, verdict, on_change)

    @property
    def resting(self) -> bool:
        """Whether the GPU is being left alone: for a while after a failure, and for good after a wrong result."""
        return self.mismatches > 0 or monotonic() < self._resting_until

    def note_fallback(self) -> None:
        with self._lock:
            self.fallbacks += 1
            self._resting_until = monotonic() + _REST_SECONDS

    def start_trial(self, plan: "_AutoPlan", inputs: list[Array]) -> None:
        with self._lock:
            if not self.resting and not (self.trial and self.trial.is_alive()):
                # The caller goes on to reuse its buffers, and both back ends must see the same values.
                copies = [storage.copy() for storage in inputs]
                self.trial = threading.Thread(target=self._try, args=(plan, copies), name="opserve-trial", daemon=True)
                self.trial.start()

    @cached_property
    def _has_gpu(self) -> bool:
        return self.gpu.has_gpu()

    def _try(self, plan: "_AutoPlan", inputs: list[Array]) -> None:
        # The process does not wait for a driver that hangs, but a kernel that is about to end is not cut off.
        atexit.register(wait := partial(threading.current_thread().join, _EXIT_SECONDS))
        on_gpu, lasts = False, float(_VERDICT_SECONDS)
        try:
            on_gpu, lasts = self._judge(plan, inputs) if self._has_gpu else (False, float("inf"))
        except (OpserveError, MemoryError) as error:
            _logger.info("the GPU could not be tried: %s", error)
        finally:
            plan.verdict.on_gpu, plan.verdict.expires = on_gpu, monotonic() + lasts
            if not on_gpu:
                plan.leave_gpu()
            atexit.unregister(wait)

    def _judge(self, plan: "_AutoPlan", inputs: list[Array]) -> tuple[bool, float]:
        """Whether the GPU is to take such work, and for how many seconds that holds."""
        expected = plan.on_cpu.execute(inputs)
        if not any(values_of(y).any() for y in expected.values()):  # A dead device would pass on a blank frame.
            return plan.verdict.on_gpu, _REST_SECONDS
        if not self._is_right(plan, inputs, expected):
            return False, _VERDICT_SECONDS
        cpu = gpu = float("inf")
        for attempt in range(_TRIAL_ROUNDS):
            cpu, gpu = min(cpu, _seconds(plan.on_cpu, inputs)), min(gpu, _seconds(plan.on_gpu(), inputs))
            if (attempt and gpu > 3 * cpu) or not threading.main_thread().is_alive():
                break
        # A close race can turn with the load and the temperature, so it is run again later.
        return gpu < 0.9 * cpu, _VERDICT_SECONDS if gpu < 3 * cpu else float("inf")

    def _is_right(self, plan: "_AutoPlan", inputs: list[Array], expected: Outputs) -> bool:
        """Whether the GPU gives the `expected` results. It is dropped if some operator is to blame."""
        got, program = plan.on_gpu().execute(inputs), plan.traced.program
        producers = {y: node for node in program.nodes for y in node.outputs.values()}
        for node in program.nodes:
            if node.operator.name == "retag":  # It only renames the result of another node.
                producers[node.output] = producers.get(node.inputs["input"], node)
        makers = {name: producers[y] for name, y in program.outputs.items()}
        makers |= {name: host.node for host in plan.traced.hosts for name in host.gives}
        tolerance = F16_TOLERANCE if program.precision is Precision.F16 else TOLERANCE
        if all(agree(makers[name], got[name], y, tolerance) for name, y in expected.items()):
            return True
        # In a network one permitted rounding may spread, and that is no fault of the device.
        if wrong := self._first_wrong_layer(program, inputs):
            self.mismatches += 1
            _logger.error(
                "the GPU %s is dropped from auto, since its %s differs from the CPU's", got.device, wrong.operator.name
            )
        return False

    def _first_wrong_layer(self, program: Program, inputs: list[Array]) -> Node | None:
        """The first node whose results differ when both back ends give it the same inputs."""
        wrong: list[Node] = []

        def run_layer(node: Node, alone: Traced, tensors: dict[str, Tensor]) -> Mapping[str, Tensor]:
            computed = Plan(alone, self.cpu, self.store).run(tensors)
            if not wrong and self.shared.gpu_takes(alone.program):
                got = node.operator.finish(Plan(alone, self.gpu, self.store).run(tensors), node.descriptor)
                expected = node.operator.finish(computed, node.descriptor)
                if not all(agree(node, got[name], y, TOLERANCE) for name, y in expected.items()):
                    wrong.append(node)
            return computed

        tensors = {
            name: Tensor.wrap(x.info, given) for (name, x), given in zip(program.inputs.items(), inputs, strict=True)
        }
        run_layer_by_layer(program, tensors, partial(Plan, backend=self.cpu, store=self.store), run_layer)
        return wrong[0] if wrong else None


class _AutoPlan(Plan):
    def __init__(
        self, traced: Traced, on_cpu: Plan, dispatcher: Dispatcher, verdict: _Verdict, on_change: Callable[[], None]
    ) -> None:
        self.traced = self._traced = traced
        self.on_cpu, self.verdict = on_cpu, verdict
        self.inputs, self.outputs, self.precision = on_cpu.inputs, on_cpu.outputs, on_cpu.precision
        self._dispatcher, self._on_change = dispatcher, on_change
        self._on_gpu: Plan | None = None
        self._lock = threading.Lock()

    def on_gpu(self) -> Plan:
        with self._lock:
            if (plan := self._on_gpu) is None:
                plan = self._on_gpu = Plan(self.traced, self._dispatcher.shared, self._dispatcher.store)
                self._on_change()
            return plan

    def leave_gpu(self) -> None:
        """Lets go of its weights there."""
        if self._on_gpu:
            self._on_gpu = None
            self._on_change()

    @property
    def weights(self) -> list[Packed]:
        on_gpu = self._on_gpu
        return self.on_cpu.weights + (on_gpu.weights if on_gpu else [])

    @property
    def backend(self) -> BackendName:
        return self._likely().backend

    @property
    def device(self) -> str:
        return self._likely().device

    def execute(self, inputs: list[Array], guard: Guard | None = None) -> Outputs:
        start, verdict = perf_counter(), self.verdict
        try:
            outputs = self._chosen().execute(inputs, guard)
        except BackendUnavailableError as error:
            self._dispatcher.note_fallback()
            outputs = self.on_cpu.execute(inputs, guard)
            outputs.fallback = error.detail
        if verdict.expires < monotonic() and perf_counter() - start > _LEAST_SECONDS:
            verdict.slow_runs += 1
            if verdict.slow_runs >= _RUNS_BEFORE_TRIAL:
                self._dispatcher.start_trial(self, inputs)
        return outputs

    def _chosen(self) -> Plan:
        try:
            return self.on_gpu() if self.verdict.on_gpu and not self._dispatcher.resting else self.on_cpu
        except (UnsupportedError, ModelUnavailableError):
            # This size is past the device's buffers though a similar one was not, or the weights' file has changed.
            self.verdict = _Verdict(expires=float("inf"))
            return self.on_cpu

    def _likely(self) -> Plan:
        try:
            return self._chosen()
        except BackendUnavailableError:
            return self.on_cpu


def _seconds(plan: Plan, inputs: list[Array]) -> float:
    start = perf_counter()
    plan.execute(inputs)
    return perf_counter() - start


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
        program.precision,
    )
