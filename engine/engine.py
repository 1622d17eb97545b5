"""The engine's front door: validate, configure, run."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, TypeAlias

from engine.backend import Backend, BackendStatus
from engine.cpu.backend import CpuBackend
from engine.operator import Operator
from engine.plan import Outputs, Plan, TensorLike, as_tensor
from engine.program import Program
from engine.reference import ReferenceBackend
from engine.registry import find_operator
from schemas import BackendUnavailableError, InvalidRequestError, Tensor, TensorInfo
from schemas.base import Schema
from schemas.errors import one_of, quote, shorten
from schemas.options import BackendName

Descriptor: TypeAlias = Schema | Mapping[str, Any] | None
_NamedInfos: TypeAlias = tuple[tuple[str, TensorInfo], ...]

_CACHED_PLANS = 256


class Engine:
    """Runs operators in process. Any number of threads may share one.

    `threads` defaults to the cores that this process may use. `isa` caps the instruction set, and defaults to
    `OPSERVE_ISA`. Each call may name a `backend` of its own.
    """

    def __init__(self, backend: str = "auto", threads: int | None = None, isa: str | None = None) -> None:
        self.backend = _backend_name(backend)
        backends: list[Backend] = [CpuBackend(threads, isa), ReferenceBackend()]
        self._backends = {backend.name: backend for backend in backends}
        self._cached_plan = lru_cache(_CACHED_PLANS)(partial(_plan, self._backends))

    def run(
        self,
        operator: str,
        inputs: Mapping[str, TensorLike],
        descriptor: Descriptor = None,
        *,
        backend: str | None = None,
    ) -> Outputs:
        """Run one operator. The outputs stay valid for as long as they are held."""
        tensors = {name: as_tensor(name, given) for name, given in inputs.items()}
        return self.configure(operator, tensors, descriptor, backend=backend).run(tensors)

    def configure(
        self,
        operator: str,
        inputs: Mapping[str, TensorLike | TensorInfo],
        descriptor: Descriptor = None,
        *,
        constants: Mapping[str, TensorLike] | None = None,
        backend: str | None = None,
    ) -> Plan:
        """Check and prepare an operator. Only the metadata of `inputs` is read; `constants` are copied into the plan."""
        found = find_operator(operator)
        checked = found.read_descriptor(descriptor)
        name = self.backend if backend is None else _backend_name(backend)
        infos = tuple((key, _info(key, given)) for key, given in inputs.items())
        if not constants:
            return self._cached_plan(name, found, infos, checked, frozenset(checked.model_fields_set))
        tensors = {key: as_tensor(key, given) for key, given in constants.items()}
        return Plan(_program(found, infos, checked, tensors), _select(self._backends, name))

    def validate(
        self, operator: str, inputs: Mapping[str, TensorLike | TensorInfo], descriptor: Descriptor = None
    ) -> dict[str, TensorInfo]:
        """The outputs' metadata, or the refusal that the inputs' metadata earns on every back end."""
        found = find_operator(operator)
        infos = {key: _info(key, given) for key, given in inputs.items()}
        return dict(found.validate(infos, found.read_descriptor(descriptor)))

    def backends(self) -> list[BackendStatus]:
        return [backend.status() for backend in self._backends.values()]


def _plan(
    backends: Mapping[BackendName, Backend],
    name: BackendName,
    operator: Operator[Any],
    infos: _NamedInfos,
    descriptor: Schema,
    stated_fields: frozenset[str],  # Part of the cache key: a default that is written out can clash with an input.
) -> Plan:
    return Plan(_program(operator, infos, descriptor, {}), _select(backends, name))


def _program(
    operator: Operator[Any], infos: _NamedInfos, descriptor: Schema, constants: Mapping[str, Tensor]
) -> Program:
    program = Program()
    values = {name: program.add_input(name, info) for name, info in infos}
    for name, tensor in constants.items():
        if name in values:
            raise InvalidRequestError("it is both an input and a constant", f"inputs.{shorten(name)}")
        values[name] = program.add_constant(tensor)
    program.outputs.update(program.add_node(operator, values, descriptor))
    return program


def _select(backends: Mapping[BackendName, Backend], name: BackendName) -> Backend:
    if backend := backends.get(BackendName.CPU if name is BackendName.AUTO else name):
        return backend
    raise BackendUnavailableError(f"this build has no {name} back end", "backend")


def _info(name: str, given: TensorLike | TensorInfo) -> TensorInfo:
    return given if isinstance(given, TensorInfo) else as_tensor(name, given).info


def _backend_name(name: str) -> BackendName:
    try:
        return BackendName(name)
    except ValueError:
        raise InvalidRequestError(f"expected {one_of(BackendName)}, got {quote(name)}", "backend") from None
