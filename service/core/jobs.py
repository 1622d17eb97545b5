"""What each kind of request does, from its body to its reply. The server and `opserve run` share it.

Preparing a job reads metadata and applies the limits. Only running it takes memory.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

from engine import Outputs
from engine.backends.reference import ReferenceBackend
from engine.program.estimate import Estimate
from engine.program.operator import CANDIDATE_BYTES, Operator
from engine.runtime.auto import CPU_ONLY_WORK
from engine.runtime.cache import Cache
from schemas import OpserveError, Records, Tensor, UnsupportedError
from schemas.options import BackendName, Encoding
from service.core.kept import KeptTensors
from service.core.settings import Settings
from service.wire.body import Body
from service.wire.reader import RequestReader
from service.wire.replies import RECORD_BYTES, FileType, Form, Reply, reply_bytes, write_outputs, write_tensor
from service.wire.request import Request

PHASES = ("receive", "decode", "wait", "run", "encode")
# Under this, a job takes less time than handing it to a thread would.
_QUICK_BYTES = 256 << 10
_JOB_BYTES = 32 << 10
_TEXT_COPIES = 5  # Its cells as Python strings, its lines, and the whole.

Tensors = dict[str, Tensor]
Writer = Callable[[Outputs, dict[str, Any]], Reply]
"""Makes a reply of the outputs and the reply's other fields."""


@dataclass(slots=True)
class Account:
    """What became of a request, for its headers, its log line and the metrics."""

    operator: str = ""
    backend: str = ""
    device: str = ""
    fallback: str | None = None
    milliseconds: dict[str, float] = field(default_factory=dict.fromkeys(PHASES, 0.0).copy)
    since: float = field(default_factory=perf_counter)

    def spent(self, phase: str) -> None:
        """Charge the time since the last call to `phase`."""
        now = perf_counter()
        self.milliseconds[phase] += 1000 * (now - self.since)
        self.since = now


@dataclass(slots=True)
class Job:
    run: Callable[[Body, Account], Reply]
    memory: int
    """The most that `run` allocates."""
    quick: bool
    """Whether it may run on the event loop."""
    is_repeatable: bool = True
    """Whether it can serve any body with the same signature."""

    @classmethod
    def of(cls, reply: Reply) -> "Job":
        """For one that preparing has already done."""
        return cls(lambda body, account: reply, 0, quick=True)


class Jobs:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = settings.engine()
        self.kept = KeptTensors(settings)
        self.cache: Cache[Job] = Cache(128 * _JOB_BYTES)
        self.reader = RequestReader(settings, self.kept.find)

    def run_operator(self, operator: Operator[Any], file_type: FileType | None, body: Body) -> Job:
        return self.remembered((operator, file_type), body, partial(self._prepare, operator, file_type))

    def remembered(self, kind: Hashable, body: Body, prepare: Callable[[Body], Job]) -> Job:
        """A camera sends the same metadata with every frame, so the job for one frame serves for the next."""
        if (job := self.recalled(kind, body)) is None:
            job = prepare(body)
            if job.is_repeatable and (signature := body.signature()) is not None:
                self.cache.put((kind, signature), job, _JOB_BYTES)
        return job

    def recalled(self, kind: Hashable, body: Body) -> Job | None:
        return None if (signature := body.signature()) is None else self.cache.get((kind, signature))

    def _prepare(self, operator: Operator[Any], file_type: FileType | None, body: Body) -> Job:
        request, descriptor = self.reader.request(body, operator)
        estimate, named = self.engine.estimate(operator.name, request.infos, descriptor), request.refs
        if file_type:
            estimate.leave_out(operator.asides)

        def compute(tensors: Tensors) -> Outputs:
            return self.engine.run(
                operator.name, tensors, descriptor, backend=request.backend, refs=named, guard=self.check_partition
            )

        return self.job(request, estimate, compute, file_type or request.reply_encoding, may_be_quick=True)

    def job(
        self,
        request: Request,
        estimate: Estimate,
        compute: Callable[[Tensors], Outputs],
        form: Form,
        write: Writer | None = None,
        may_be_quick: bool = False,
    ) -> Job:
        """Applies the limits to a run of any kind. By default the reply is all outputs in `form`."""
        backend = request.backend or self.engine.backend
        if backend is BackendName.REFERENCE:
            estimate = replace(estimate, work=estimate.work + ReferenceBackend.work_per_turn * estimate.turns)
        encoded = self.check_limits(estimate, form)
        memory = estimate.nbytes + _encoding_memory(encoded, form) + _TEXT_COPIES * estimate.text_bytes
        # Few images come near the most records, so the limit applies to those that are found.
        memory += min(RECORD_BYTES * estimate.records, self.settings.max_output_bytes)
        for name, given in request.inputs.items():
            if given.keep:
                self.kept.check_capacity(given.info, request.field_of(name))
            memory += given.memory + given.info.nbytes * given.keep  # Keeping an input copies it.
        if backend is BackendName.REFERENCE:
            memory += ReferenceBackend.scratch_per_element * estimate.elements
        is_small = memory <= _QUICK_BYTES and estimate.work <= CPU_ONLY_WORK
        quick = may_be_quick and is_small and backend is not BackendName.OPENCL and form is not FileType.PNG
        return Job(partial(self._run, request, compute, write or partial(write_outputs, form=form)), memory, quick)

    def check_limits(self, estimate: Estimate, form: Form) -> int:
        """Returns the most that the outputs take in `form`."""
        if isinstance(form, FileType) and None in estimate.described.values():
            raise UnsupportedError(f"{form} holds a tensor, and this gives a list or a text")
        encoded = estimate.text_bytes + reply_bytes(estimate.tensors, form)
        self.settings.enforce("max_output_bytes", encoded, f"as {form}, the outputs take up to {{}} bytes")
        self.check_work(estimate)
        return encoded

    def check_work(self, estimate: Estimate) -> None:
        self.settings.enforce("max_work", estimate.work, "the request takes about {} operations")

    def check_partition(self, estimate: Estimate) -> None:
        """For a part of a run whose size only the data have told."""
        self.check_work(estimate)
        self.settings.enforce("max_output_bytes", estimate.nbytes, "a part of the model takes {} bytes")
        self.settings.enforce(
            "max_output_bytes",
            CANDIDATE_BYTES * estimate.candidates,
            f"sorting the {estimate.candidates} records that were found takes {{}} bytes",
        )

    def validate(self, operator: Operator[Any], body: Body) -> Job:
        request, descriptor = self.reader.request(body, operator)

        def describe(body: Body, account: Account) -> Reply:
            plan = self.engine.configure(operator.name, request.infos, descriptor, backend=request.backend)
            outputs = operator.describe(plan.outputs)
            return Reply.json({"outputs": outputs, "backend": plan.backend, "device": plan.device})

        return Job(describe, 0, quick=False)

    def keep(self, body: Body) -> Job:
        given = self.reader.tensor(body)
        self.kept.check_capacity(given.info)
        memory = given.memory + given.info.nbytes
        return Job(
            lambda body, account: Reply.json({"ref": self.kept.keep(given.load(body))} | given.info.to_json()),
            memory,
            memory <= _QUICK_BYTES,
        )

    def fetch(self, ref: str, form: Form) -> Job:
        tensor = self.kept.find(ref)
        encoded = reply_bytes({"tensor": tensor.info}, form)
        self.settings.enforce("max_output_bytes", encoded, f"as {form}, the tensor takes up to {{}} bytes")
        memory = tensor.info.nbytes + _encoding_memory(encoded, form)
        return Job(lambda body, account: write_tensor(tensor, form), memory, quick=False)

    def _run(
        self, request: Request, compute: Callable[[Tensors], Outputs], write: Writer, body: Body, account: Account
    ) -> Reply:
        tensors = {name: _load(request, name, body) for name in request.inputs}
        refs = {name: self.kept.keep(tensors[name]) for name, given in request.inputs.items() if given.keep}
        account.spent("decode")
        account.backend = request.backend or self.engine.backend
        outputs = compute(tensors)
        account.backend, account.device = outputs.backend, outputs.device
        account.spent("run")
        if records := sum(len(y) for y in outputs.values() if isinstance(y, Records)):
            self.settings.enforce(
                "max_output_bytes", RECORD_BYTES * records, f"{records} records take up to {{}} bytes"
            )
        about: dict[str, Any] = {"backend": outputs.backend, "device": outputs.device}
        if outputs.fallback:
            about["fallback"] = account.fallback = outputs.fallback
        if refs:
            about["refs"] = refs
        reply = write(outputs, about)
        account.spent("encode")
        return reply


def _load(request: Request, name: str, body: Body) -> Tensor:
    try:
        return request.inputs[name].load(body)
    except OpserveError as error:
        raise error.within(request.field_of(name)) from None


def _encoding_memory(encoded: int, form: Form) -> int:
    """Raw values leave from where they lie. Pillow takes a copy of a picture besides its file."""
    return 0 if form in (Encoding.BINARY, FileType.NPY) else encoded * (3 if form is FileType.PNG else 1)
