"""What each kind of request does, from its body to its reply. The server and `opserve run` share it.

Preparing a job reads metadata and applies the limits. Only running it takes memory.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

from engine.cache import Cache
from engine.dispatch import CPU_ONLY_WORK
from engine.operator import Operator
from engine.reference import ReferenceBackend
from schemas import OpserveError, Records, Tensor, UnsupportedError
from schemas.options import BackendName, Encoding
from service.kept import KeptTensors
from service.settings import Settings
from service.wire.body import Body
from service.wire.reader import RequestReader
from service.wire.replies import RECORD_BYTES, FileType, Form, Reply, reply_bytes, write_outputs, write_tensor
from service.wire.request import Input, Request

PHASES = ("receive", "decode", "wait", "run", "encode")
# Under this, a job takes less time than handing it to a thread would.
_QUICK_BYTES = 256 << 10
_JOB_BYTES = 32 << 10
_TEXT_COPIES = 5  # Its cells as Python strings, its lines, and the whole.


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


class Jobs:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = settings.engine()
        self.kept = KeptTensors(settings)
        self.cache: Cache[Job] = Cache(128 * _JOB_BYTES)
        self.reader = RequestReader(settings, self.kept.find)

    def run_operator(self, operator: Operator[Any], file_type: FileType | None, body: Body) -> Job:
        """A camera sends the same metadata with every frame, so the job for one frame serves for the next."""
        if (signature := body.signature()) is None:
            return self._prepare(operator, file_type, body)
        if (job := self.cache.get(key := (operator, file_type, signature))) is None:
            self.cache.put(key, job := self._prepare(operator, file_type, body), _JOB_BYTES)
        return job

    def _prepare(self, operator: Operator[Any], file_type: FileType | None, body: Body) -> Job:
        request = self.reader.request(body, operator)
        inputs, backend = request.infos, request.backend or self.engine.backend
        outputs = self.engine.validate(operator.name, inputs, request.descriptor)
        forms = (given.encoding for given in request.inputs.values() if given.encoding)
        form = file_type or request.encoding or next(forms, Encoding.JSON)

        described, work = operator.describe(outputs), operator.work(inputs, request.descriptor, outputs)
        if isinstance(form, FileType) and None in described.values():
            raise UnsupportedError(f"{form} holds a tensor, and {operator.name} gives none")
        text = operator.text_bytes(outputs, request.descriptor)
        left_out = operator.asides if isinstance(form, FileType) else ()
        sent = {name: info for name, info in outputs.items() if described.get(name) and name not in left_out}
        encoded = text + reply_bytes(sent, form)
        self.settings.enforce("max_output_bytes", encoded, f"as {form}, the outputs take up to {{}} bytes")
        self.settings.enforce("max_work", work, "the request takes about {} operations")
        memory = sum(info.nbytes for info in outputs.values()) + _encoding_memory(encoded, form) + _TEXT_COPIES * text
        # Few images come near the most records, so the limit applies to those that are found.
        memory += min(RECORD_BYTES * operator.most_records(outputs, request.descriptor), self.settings.max_output_bytes)
        memory += self.engine.temporary_bytes(operator.name, inputs, request.descriptor)
        for name, given in request.inputs.items():
            if given.keep:
                self.kept.check_room(given.info, f"inputs.{name}")
            memory += given.memory + given.info.nbytes * given.keep  # Keeping an input copies it.
        if backend is BackendName.REFERENCE:
            memory += ReferenceBackend.scratch_per_element * sum(x.size for x in (*inputs.values(), *outputs.values()))
        quick = memory <= _QUICK_BYTES and work <= CPU_ONLY_WORK and backend is not BackendName.OPENCL
        return Job(partial(self._run, operator, request, form), memory, quick and form is not FileType.PNG)

    def validate(self, operator: Operator[Any], body: Body) -> Job:
        request = self.reader.request(body, operator)

        def describe(body: Body, account: Account) -> Reply:
            plan = self.engine.configure(operator.name, request.infos, request.descriptor, backend=request.backend)
            outputs = operator.describe(plan.outputs)
            return Reply.json({"outputs": outputs, "backend": plan.backend, "device": plan.device})

        return Job(describe, 0, quick=False)

    def keep(self, body: Body) -> Job:
        given = self.reader.tensor(body)
        self.kept.check_room(given.info)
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

    def _run(self, operator: Operator[Any], request: Request, form: Form, body: Body, account: Account) -> Reply:
        tensors = {name: _load(name, given, body) for name, given in request.inputs.items()}
        refs = {name: self.kept.keep(tensors[name]) for name, given in request.inputs.items() if given.keep}
        account.spent("decode")
        account.backend = request.backend or self.engine.backend
        named = {name: given.ref for name, given in request.inputs.items() if given.ref}
        outputs = self.engine.run(operator.name, tensors, request.descriptor, backend=request.backend, refs=named)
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
        reply = write_outputs(outputs, form, about)
        account.spent("encode")
        return reply


def _load(name: str, given: Input, body: Body) -> Tensor:
    try:
        return given.load(body)
    except OpserveError as error:
        raise error.within(f"inputs.{name}") from None


def _encoding_memory(encoded: int, form: Form) -> int:
    """Raw values leave from where they lie. Pillow takes a copy of a picture besides its file."""
    return 0 if form in (Encoding.BINARY, FileType.NPY) else encoded * (3 if form is FileType.PNG else 1)
