"""The engine's front door: validate, configure, run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from engine.backend import Backend, BackendStatus
from engine.cache import Cache
from engine.cpu.backend import CpuBackend
from engine.dispatch import Dispatcher
from engine.opencl.backend import OpenClBackend
from engine.operator import Operator
from engine.plan import Outputs, Plan, TensorLike, as_tensor
from engine.program import Program
from engine.reference import ReferenceBackend
from engine.registry import find_operator
from schemas import InvalidRequestError, Tensor, TensorInfo
from schemas.base import Schema
from schemas.errors import shorten
from schemas.options import BackendName

Descriptor: TypeAlias = Schema | Mapping[str, Any] | None
Inputs: TypeAlias = Mapping[str, TensorLike | TensorInfo]

_PLAN_CACHE_BYTES = 32 << 20


class _Checked(NamedTuple):
    """A program, and its plan for each back end that has been asked for."""

    program: Program
    plans: dict[BackendName, Plan]


class Engine:
    """Runs operators in process. Any number of threads may share one.

    `threads` defaults to the cores that this process may use. `isa` caps the instruction set, `opencl_device` picks a
    device, and `cache_dir` holds its compiled programs; each defaults to its `OPSERVE_*` variable.
    Each call may name a `backend` of its own.
    """

    def __init__(
        self,
        backend: str = "auto",
        threads: int | None = None,
        isa: str | None = None,
        *,
        opencl_device: str | None = None,
        cache_dir: Path | None = None,
    ) -> None:
        self.backend = BackendName.parse(backend, "backend")
        cpu = CpuBackend(threads, isa)
        opencl = OpenClBackend(opencl_device or os.environ.get("OPSERVE_OPENCL_DEVICE"), cache_dir, cpu.copy)
        self.threads = cpu.threads
        self.plan_cache: Cache[_Checked] = Cache(_PLAN_CACHE_BYTES)
        backends: list[Backend] = [cpu, opencl, ReferenceBackend()]
        self._backends = {backend.name: backend for backend in backends}
        self._dispatcher = Dispatcher(cpu, opencl)

    @property
    def fallbacks(self) -> int:
        """How often `auto` has answered from the CPU because the GPU failed."""
        return self._dispatcher.fallbacks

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
        inputs: Inputs,
        descriptor: Descriptor = None,
        *,
        constants: Mapping[str, TensorLike] | None = None,
        backend: str | None = None,
    ) -> Plan:
        """Check and prepare an operator. Only the metadata of `inputs` is read; `constants` are copied."""
        name = self.backend if backend is None else BackendName.parse(backend, "backend")
        program, plans = self._check(operator, inputs, descriptor, constants or {})
        if name not in plans:
            plans[name] = self._plan(program, name)
        return plans[name]

    def validate(self, operator: str, inputs: Inputs, descriptor: Descriptor = None) -> dict[str, TensorInfo]:
        """The outputs' metadata, or the refusal that the inputs' metadata earns on every back end."""
        program = self._check(operator, inputs, descriptor, {}).program
        return {name: value.info for name, value in program.outputs.items()}

    def backends(self) -> list[BackendStatus]:
        return [backend.status() for backend in self._backends.values()]

    def _check(self, name: str, inputs: Inputs, given: Descriptor, constants: Mapping[str, TensorLike]) -> _Checked:
        operator = find_operator(name)
        descriptor = operator.read_descriptor(given)
        infos = {name: x if isinstance(x, TensorInfo) else as_tensor(name, x).info for name, x in inputs.items()}
        if constants:
            tensors = {name: as_tensor(name, x) for name, x in constants.items()}
            return _Checked(_program(operator, infos, descriptor, tensors), {})
        key = (operator, descriptor.key, *infos, *[info.key for info in infos.values()])
        if (checked := self.plan_cache.get(key)) is None:
            checked = _Checked(_program(operator, infos, descriptor, {}), {})
            self.plan_cache.put(key, checked, checked.program.plan_bytes)
        return checked

    def _plan(self, program: Program, name: BackendName) -> Plan:
        return self._dispatcher.plan(program) if name is BackendName.AUTO else Plan(program, self._backends[name])


def _program(
    operator: Operator[Any], infos: Mapping[str, TensorInfo], descriptor: Schema, constants: Mapping[str, Tensor]
) -> Program:
    program = Program()
    values = {name: program.add_input(name, info) for name, info in infos.items()}
    for name, tensor in constants.items():
        if name in values:
            raise InvalidRequestError("it is both an input and a constant", f"inputs.{shorten(name)}")
        values[name] = program.add_constant(tensor)
    program.outputs.update(program.add_node(operator, values, descriptor))
    return program
