"""The engine's front door: validate, configure, run."""

import os
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from engine.backends.backend import Backend, BackendStatus
from engine.backends.cpu.backend import CpuBackend
from engine.backends.opencl.backend import OpenClBackend
from engine.backends.reference import ReferenceBackend
from engine.graph.graphs import network_of
from engine.graph.network import Network
from engine.importers.folder import ModelFolder
from engine.operators.registry import find_operator
from engine.program.estimate import Estimate, Guard
from engine.program.operator import Operator
from engine.program.program import Program
from engine.runtime.auto import Dispatcher
from engine.runtime.cache import Cache
from engine.runtime.model import Model, Prepared
from engine.runtime.plan import Outputs, Plan, TensorLike, as_tensor
from schemas import Graph, InputSpec, InvalidRequestError, Tensor, TensorInfo, UnknownModelError
from schemas.base import Schema
from schemas.errors import quote, shorten
from schemas.options import BackendName

Descriptor: TypeAlias = Schema | Mapping[str, Any] | None
Inputs: TypeAlias = Mapping[str, TensorLike | TensorInfo]

_PLAN_CACHE_BYTES = 32 << 20


class _Checked(NamedTuple):
    """A program, and its plan for each back end that has been asked for."""

    program: Program
    plans: dict[BackendName, Plan]
    constants: Mapping[str, Tensor]


class Engine:
    """Runs operators in process. Any number of threads may share one.

    `threads` defaults to the cores that this process may use. `isa` caps the instruction set, `opencl_device` picks a
    device, and `cache_dir` holds its compiled programs; each defaults to its `OPSERVE_*` variable.
    `prepared_bytes` bounds the weights that are kept in packed form between calls of `run`.
    `models` is the folder that a graph's models come from, and `model_bytes` bounds their plans.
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
        prepared_bytes: int = 128 << 20,
        models: Path | str | None = None,
        model_bytes: int = 512 << 20,
    ) -> None:
        self.backend = BackendName.parse(backend, "backend")
        cpu = CpuBackend(threads, isa)
        opencl = OpenClBackend(opencl_device or os.environ.get("OPSERVE_OPENCL_DEVICE"), cache_dir, cpu.copy)
        self.threads = cpu.threads
        self.plan_cache: Cache[_Checked] = Cache(_PLAN_CACHE_BYTES)
        self.weights_cache: Cache[_Checked] = Cache(prepared_bytes)
        self.model_cache: Cache[Prepared] = Cache(model_bytes)
        self.folder = None if models is None else ModelFolder(Path(models))
        self._models: dict[str, Model] = {}
        self._loading = threading.RLock()
        backends: list[Backend] = [cpu, opencl, ReferenceBackend()]
        self._backends = {backend.name: backend for backend in backends}
        self._dispatcher = Dispatcher(cpu, opencl)

    @property
    def fallbacks(self) -> int:
        """How often `auto` has answered from the CPU because the GPU failed."""
        return self._dispatcher.fallbacks

    @property
    def mismatches(self) -> int:
        """How often a trial of `auto` has found that the GPU's results differ from the CPU's."""
        return self._dispatcher.mismatches

    def run(
        self,
        operator: str,
        inputs: Mapping[str, TensorLike],
        descriptor: Descriptor = None,
        *,
        backend: str | None = None,
        refs: Mapping[str, Hashable] | None = None,
        guard: Guard | None = None,
    ) -> Outputs:
        """Run one operator. The outputs stay valid for as long as they are held.

        `refs` names the contents of inputs that never change. Weights with such a name are packed only once.
        `guard` may refuse to list the records that are found.
        """
        declared = find_operator(operator)
        checked_descriptor = declared.read_descriptor(descriptor)
        tensors = {name: as_tensor(name, given, declared.records.get(name)) for name, given in inputs.items()}
        checked = self._check(operator, tensors, checked_descriptor, {})
        if declared.weights:
            named = {name: refs[name] for name in declared.weights if refs and name in refs}
            steady = dict.fromkeys(declared.unchanging_inputs(checked_descriptor)) | named
            checked = self._with_weights(checked, tensors, steady) if steady else checked
        return self._plan(checked, backend).run({name: tensors[name] for name in checked.program.inputs}, guard)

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
        records = find_operator(operator).records
        copies = {name: _copy(as_tensor(name, x, records.get(name))) for name, x in (constants or {}).items()}
        return self._plan(self._check(operator, inputs, descriptor, copies), backend)

    def validate(self, operator: str, inputs: Inputs, descriptor: Descriptor = None) -> dict[str, TensorInfo]:
        """The outputs' metadata, or the refusal that the inputs' metadata earns on every back end.

        Where the data decide an output's size, this gives the largest.
        """
        program = self._check(operator, inputs, descriptor, {}).program
        return {name: value.info for name, value in program.outputs.items()}

    def temporary_bytes(self, operator: str, inputs: Inputs, descriptor: Descriptor = None) -> int:
        """About the most that a run on the CPU takes besides its inputs and outputs."""
        return self._check(operator, inputs, descriptor, {}).program.temporary_bytes

    def estimate(self, operator: str, inputs: Inputs, descriptor: Descriptor = None) -> Estimate:
        """What a run would give and take."""
        return Estimate.of(self._check(operator, inputs, descriptor, {}).program)

    def load(self, path: Path | str) -> Model:
        """An .onnx or .tflite file, or a graph as .json, whose models and constants lie beside it."""
        return self._model(ModelFolder(Path(path).parent).read(Path(path)))

    def model(self, name: str) -> Model:
        """One of the model folder."""
        if name not in self._models:
            with self._loading:
                if self.folder is None:
                    raise UnknownModelError(f"no model is named {quote(name)}, since no model folder was given")
                self._models[name] = self._models.get(name) or self._model(self.folder.find(name))
        return self._models[name]

    def graph(
        self,
        graph: Graph | Mapping[str, Any],
        inputs: Iterable[str],
        constants: Mapping[str, TensorLike] | None = None,
    ) -> Model:
        """`graph` has `nodes` and `outputs`, and `inputs` names what each run supplies. `constants` are copied."""
        copies = {name: _copy(as_tensor(name, x)) for name, x in (constants or {}).items()}
        specs = dict.fromkeys(inputs, InputSpec())
        return self._model(
            network_of(Graph.parse(graph), specs, copies, lambda name: self.model(name).network), lasting=False
        )

    def likely_backend(self, backend: str | None = None) -> tuple[BackendName, str]:
        """Where work runs that `auto` has not measured, and on what device."""
        name = self.backend if backend is None else BackendName.parse(backend, "backend")
        chosen = self._backends[BackendName.CPU if name is BackendName.AUTO else name]
        return chosen.name, chosen.device

    def backends(self) -> list[BackendStatus]:
        return [backend.status() for backend in self._backends.values()]

    def _check(self, name: str, inputs: Inputs, given: Descriptor, constants: Mapping[str, Tensor]) -> _Checked:
        operator = find_operator(name)
        descriptor = operator.read_descriptor(given)
        infos = {
            name: x if isinstance(x, TensorInfo) else as_tensor(name, x, operator.records.get(name)).info
            for name, x in inputs.items()
        }
        if constants:
            return _Checked(_program(operator, infos, descriptor, constants), {}, constants)
        key = _key(operator, descriptor, infos)
        if (checked := self.plan_cache.get(key)) is None:
            checked = _Checked(_program(operator, infos, descriptor, {}), {}, {})
            self.plan_cache.put(key, checked, checked.program.plan_bytes)
        return checked

    def _with_weights(self, plain: _Checked, tensors: Mapping[str, Tensor], steady: Mapping[str, Hashable]) -> _Checked:
        """The same work with the `steady` inputs as constants. One with no name is compared with its last values."""
        node, infos = plain.program.nodes[0], {name: x.info for name, x in tensors.items()}
        nbytes = plain.program.plan_bytes + plain.program.temporary_bytes + sum(infos[x].nbytes for x in steady)
        if nbytes > self.weights_cache.capacity:
            return plain
        key = (_key(node.operator, node.descriptor, infos), *steady.items())
        checked, unnamed = self.weights_cache.get(key), [name for name, ref in steady.items() if ref is None]
        if checked is None or not all(_same_bytes(tensors[name], checked.constants[name]) for name in unnamed):
            constants = {name: _copy(tensors[name]) if name in unnamed else tensors[name] for name in steady}
            varying = {name: info for name, info in infos.items() if name not in steady}
            checked = self._check(node.operator.name, varying, node.descriptor, constants)
            self.weights_cache.put(key, checked, nbytes)
        return checked

    def _plan(self, checked: _Checked, backend: str | None) -> Plan:
        name = self.backend if backend is None else BackendName.parse(backend, "backend")
        if name not in checked.plans:
            checked.plans[name] = self._compile(checked.program, name)
        return checked.plans[name]

    def _compile(self, program: Program, backend: BackendName, again: Callable[[], Program] | None = None) -> Plan:
        if backend is BackendName.AUTO:
            return self._dispatcher.plan(program, again)
        return Plan(program, self._backends[backend])

    def _model(self, network: Network, lasting: bool = True) -> Model:
        return Model(network, self.backend, self._compile, self.model_cache, lasting)


def _key(operator: Operator[Any], descriptor: Schema, infos: Mapping[str, TensorInfo]) -> Hashable:
    return operator, descriptor.key, *infos, *[info.key for info in infos.values()]


def _copy(tensor: Tensor) -> Tensor:
    """The caller may go on to change its array."""
    return Tensor.wrap(tensor.info, tensor.storage.copy())


def _same_bytes(a: Tensor, b: Tensor) -> bool:
    bits = f"u{a.info.itemsize}"
    return np.array_equal(a.storage.reshape(-1).view(bits), b.storage.reshape(-1).view(bits))


def _program(
    operator: Operator[Any], infos: Mapping[str, TensorInfo], descriptor: Schema, constants: Mapping[str, Tensor]
) -> Program:
    program = Program()
    values = {name: program.add_input(name, info) for name, info in infos.items()}
    for name, tensor in constants.items():
        if name in values:
            raise InvalidRequestError("it is both an input and a constant", f"inputs.{shorten(name)}")
        values[name] = program.add_constant(tensor)
    program.lone = program.add_node(operator, values, descriptor)
    program.outputs.update(program.lone.outputs)
    return program
