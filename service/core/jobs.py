"""Turns invocations into jobs. The server and `opserve run` share it.

Making a job reads metadata and applies the limits. Only running it takes memory for values.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from engine import Model
from engine.backends.reference import ReferenceBackend
from engine.program.estimate import Estimate
from engine.program.operator import CANDIDATE_BYTES
from engine.runtime.cache import Cache
from engine.runtime.shared_work import CPU_ONLY_WORK
from schemas import OpserveError, Records, Tensor
from schemas.options import BackendName
from service.core.invocation import RECORD_BYTES, Encoder, Input, Invocation, Target, Use
from service.core.kept import KeptTensors
from service.core.settings import Settings
from service.core.targets import ModelTarget, OperatorTarget

R = TypeVar("R")

PHASES = ("receive", "decode", "wait", "run", "encode")
QUICK_BYTES = 256 << 10
"""Under this, a job takes less time than handing it to a thread would."""
_TEXT_COPIES = 5  # Its elements as Python strings, its lines, and the whole.
_MOST_USES = 8
"""Of each model, so many are planned again for the version that replaces it."""
_WORK_PER_BYTE = 10
"""Decoding, planning and encoding take about as long as so many operations, for each byte that they allocate."""


@dataclass(slots=True)
class Account:
    """What became of a request, for its headers, its log line and the metrics."""

    operator: str = ""
    model: str = ""
    """The one behind a vision route."""
    backend: str = ""
    device: str = ""
    precision: str = ""
    fallback: str | None = None
    milliseconds: dict[str, float] = field(default_factory=dict.fromkeys(PHASES, 0.0).copy)
    since: float = field(default_factory=perf_counter)

    def spent(self, phase: str) -> None:
        """Charge the time since the last call to `phase`."""
        now = perf_counter()
        self.milliseconds[phase] += 1000 * (now - self.since)
        self.since = now


@dataclass(slots=True)
class Job(Generic[R]):
    run: Callable[[Any, Account], R]
    """Takes the request's body, and gives the reply."""
    memory: int
    """The most that `run` allocates once its plans are made."""
    quick: bool
    """Whether it may run on the event loop."""
    work: int = 0
    """About how many elementary operations it takes."""
    planning_bytes: Callable[[], int] = lambda: 0
    """What the next run takes besides, to make the plans that are not cached."""
    is_repeatable: bool = True
    """Whether it can serve any body with the same metadata."""

    @classmethod
    def of(cls, reply: R) -> "Job[R]":
        """A job whose work has been done already."""
        return cls(lambda body, account: reply, 0, quick=True)


@dataclass(slots=True)
class Draft(Generic[R]):
    """A job that has yet to be estimated. Tracing a network for that takes memory, so it may have to wait."""

    memory: int
    """About the most that `finish` takes."""
    finish: Callable[[], Job[R]]
    may_wait: bool = False
    """Whether `finish` may have to wait for a driver."""


def work_for(nbytes: int) -> int:
    """The work that goes with allocating so many bytes outside the kernels."""
    return _WORK_PER_BYTE * nbytes


class Jobs:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = settings.engine()
        self.kept = KeptTensors(settings)
        self.graphs: Cache[Model] = Cache(settings.max_model_bytes // 2)
        self._uses: WeakKeyDictionary[Model, tuple[Use, ...]] = WeakKeyDictionary()

    def draft(self, invocation: Invocation, encoder: Encoder[R], is_repeatable: bool = True) -> Draft[R]:
        return self._draft(invocation, partial(self._job, invocation, encoder, is_repeatable))

    def validation(self, invocation: Invocation, write: Callable[[dict[str, Any]], R]) -> Draft[R]:
        """A job that runs nothing. `write` makes a reply of the outputs' metadata and of the likely back end."""

        def finish() -> Job[R]:
            backend, device = self.engine.likely_backend(invocation.placement.backend)
            estimate = invocation.target.estimate(invocation)
            about = {"backend": backend, "device": device, "precision": estimate.precision}
            return Job.of(write({"outputs": estimate.described} | about))

        return self._draft(invocation, finish)

    def _draft(self, invocation: Invocation, finish: Callable[[], Job[R]]) -> Draft[R]:
        backend = invocation.placement.backend or self.engine.backend
        return Draft(invocation.target.tracing_bytes(invocation), finish, may_wait=backend is BackendName.OPENCL)

    def _job(self, invocation: Invocation, encoder: Encoder[R], is_repeatable: bool) -> Job[R]:
        """Applies the limits to a run of any kind."""
        estimate, backend = invocation.target.estimate(invocation), invocation.placement.backend or self.engine.backend
        if backend is BackendName.REFERENCE:
            estimate = replace(estimate, work=estimate.work + ReferenceBackend.work_per_turn * estimate.turns)
        encoded = estimate.text_bytes + encoder.size(estimate)
        self.settings.enforce("max_output_bytes", encoded, f"as {encoder.name}, the outputs take up to {{}} bytes")
        self.check_work(estimate, invocation.target)
        if isinstance(invocation.target, ModelTarget):
            self.note_use(invocation.target.model, Use(invocation.infos, invocation.outputs, invocation.placement))
        coding = encoder.copies * encoded + _TEXT_COPIES * estimate.text_bytes + self._input_memory(invocation)
        # Few images come near the most records, so the limit applies to those that are found.
        memory = estimate.nbytes + coding + min(RECORD_BYTES * estimate.records, self.settings.max_output_bytes)
        if backend is BackendName.REFERENCE:
            memory += ReferenceBackend.scratch_per_element * estimate.elements
        is_small = memory <= QUICK_BYTES and estimate.work <= CPU_ONLY_WORK and encoder.is_quick
        # Even a small model may take a while to plan.
        quick = is_small and isinstance(invocation.target, OperatorTarget) and backend is not BackendName.OPENCL
        run = partial(self._run, invocation, encoder)
        return Job(run, memory, quick, estimate.work + work_for(coding), lambda: estimate.planning_bytes, is_repeatable)

    def keep(self, given: Input, write: Callable[[str], R]) -> Job[R]:
        """`write` makes a reply of the ref."""
        self.kept.check_capacity(given.info)
        memory = given.memory + given.info.nbytes
        return Job(
            lambda body, _: write(self.kept.keep(given.load(body))), memory, memory <= QUICK_BYTES, work_for(memory)
        )

    def note_use(self, model: Model, use: Use) -> None:
        uses = self._uses.get(model, ())
        if use not in uses:
            self._uses[model] = (*uses, use)[-_MOST_USES:]

    def latest_uses(self, model: Model) -> tuple[Use, ...]:
        return self._uses.get(model, ())

    def check_work(self, estimate: Estimate, target: Target | None = None) -> None:
        """The folder decides a task's size, and no request can make it greater. So the default limit is not for it."""
        if (
            isinstance(target, ModelTarget)
            and target.model.network.is_task
            and "max_work" not in self.settings.model_fields_set
        ):
            return
        self.settings.enforce("max_work", estimate.work, "the request takes about {} operations")

    def check_partition(self, estimate: Estimate) -> None:
        """Applies the limits to a part of a run whose size only the data have told."""
        self.check_work(estimate)
        self.settings.enforce("max_output_bytes", estimate.nbytes, "a part of the model takes {} bytes")
        self.settings.enforce(
            "max_output_bytes",
            CANDIDATE_BYTES * estimate.candidates,
            f"sorting the {estimate.candidates} records that were found takes {{}} bytes",
        )

    def _input_memory(self, invocation: Invocation) -> int:
        memory = 0
        for name, given in invocation.inputs.items():
            memory += given.memory
            if given.keep:  # Keeping an input copies it.
                self.kept.check_capacity(given.info, given.field(name))
                memory += given.info.nbytes
        return memory

    def _run(self, invocation: Invocation, encoder: Encoder[R], body: Any, account: Account) -> R:
        tensors = {name: _load(name, given, body) for name, given in invocation.inputs.items()}
        refs = {name: self.kept.keep(tensors[name]) for name, given in invocation.inputs.items() if given.keep}
        account.spent("decode")
        account.backend = invocation.placement.backend or self.engine.backend
        outputs = invocation.target.run(invocation, tensors, self.check_partition)
        account.backend, account.device, account.precision = outputs.backend, outputs.device, outputs.precision
        account.spent("run")
        if records := sum(len(y) for y in outputs.values() if isinstance(y, Records)):
            self.settings.enforce(
                "max_output_bytes", RECORD_BYTES * records, f"{records} records take up to {{}} bytes"
            )
        about: dict[str, Any] = {"backend": outputs.backend, "device": outputs.device, "precision": outputs.precision}
        if outputs.fallback:
            about["fallback"] = account.fallback = outputs.fallback
        if refs:
            about["refs"] = refs
        reply = encoder.write(outputs, about)
        account.spent("encode")
        return reply


def _load(name: str, given: Input, body: Any) -> Tensor:
    try:
        return given.load(body)
    except OpserveError as error:
        raise error.within(given.field(name)) from None
