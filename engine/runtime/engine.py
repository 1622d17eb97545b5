"""The engine's front door: validate, configure, run."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from engine.backends.backend import Backend, BackendStatus
from engine.backends.cpu.backend import CpuBackend
from engine.backends.memory import give_back
from engine.backends.opencl.backend import OpenClBackend
from engine.backends.reference import ReferenceBackend
from engine.graph.graphs import network_of
from engine.graph.passes import optimized
from engine.graph.tracing import trace_operator
from engine.operators.registry import find_operator
from engine.primitives import UNREAD, Constant
from engine.program.estimate import Estimate, Guard
from engine.program.operator import Infos, Operator
from engine.program.target import F32_KERNELS, Target
from engine.runtime.auto import Dispatcher
from engine.runtime.model import Model
from engine.runtime.plan import Outputs, Plan, TensorLike, as_tensor
from engine.runtime.plan_cache import PlanCache
from engine.runtime.planner import Planner
from engine.runtime.prepared import Prepared
from engine.runtime.repository import Repository
from engine.runtime.weights import WeightStore
from schemas import Graph, InputSpec, Tensor, TensorInfo, UnsupportedError
from schemas.base import Schema
from schemas.errors import quote
from schemas.options import BackendName, Precision
from schemas.values import Array

if TYPE_CHECKING:
    from engine.runtime.tuner import Tuner

Descriptor: TypeAlias = Schema | Mapping[str, Any] | None
Inputs: TypeAlias = Mapping[str, TensorLike | TensorInfo]
Refs: TypeAlias = Mapping[str, Hashable] | None
_Constants: TypeAlias = Mapping[str, tuple[TensorInfo, Constant]]

_LEAST_CACHE_BYTES = 32 << 20


class Engine:
    """Runs operators in process. Any number of threads may share one.

    `threads` defaults to the cores that this process may use. `isa` caps the instruction set, `opencl_device` picks a
    device, and `cache_dir` holds its compiled programs; each defaults to its `OPSERVE_*` variable.
    `models` is the folder that a graph's models come from. A `precision` of F16 permits half arithmetic where a device
    has it. Each call may name a `backend` and a `precision` of its own.

    Plans and their packed weights share one cache. It holds `prepared_bytes` for the weights of operators,
    `model_bytes` for models and graphs, and 32 MiB more. The latest plan of each loaded model lies outside it.
    """

    def __init__(
        self,
        backend: str = "auto",
        threads: int | None = None,
        isa: str | None = None,
        *,
        precision: str = "F32",
        opencl_device: str | None = None,
        cache_dir: Path | None = None,
        prepared_bytes: int = 128 << 20,
        models: Path | str | None = None,
        model_bytes: int = 512 << 20,
    ) -> None:
        self.backend = BackendName.parse(backend, "backend")
        self.precision = Precision.parse(precision, "precision")
        cpu, store = CpuBackend(threads, isa), WeightStore()
        opencl = OpenClBackend(opencl_device or os.environ.get("OPSERVE_OPENCL_DEVICE"), cache_dir, cpu.copy)
        backends: list[Backend] = [cpu, opencl, ReferenceBackend()]
        cache = PlanCache(_LEAST_CACHE_BYTES + prepared_bytes + model_bytes)
        self.threads = cpu.threads
        self._dispatcher = Dispatcher(cpu, opencl, store)
        self._prepared_bytes = prepared_bytes
        self.planner = Planner(
            self.backend, self.precision, {x.name: x for x in backends}, self._dispatcher, store, cache
        )
        self.repository = Repository(None if models is None else Path(models), self.planner)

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
        operator: str | Operator[Any],
        inputs: Mapping[str, TensorLike],
        descriptor: Descriptor = None,
        *,
        backend: str | None = None,
        precision: str | None = None,
        refs: Refs = None,
        guard: Guard | None = None,
    ) -> Outputs:
        """Run one operator. The outputs stay valid for as long as they are held.

        `refs` names the contents of inputs that never change. Weights with such a name are packed only once.
        `guard` may refuse to list the records that are found.
        """
        declared = find_operator(operator) if isinstance(operator, str) else operator
        checked, name = declared.read_descriptor(descriptor), self.planner.backend_name(backend)
        tensors = {port: as_tensor(port, given, declared.records.get(port)) for port, given in inputs.items()}
        constants = self._unchanging_weights(declared, checked, tensors, refs or {})
        varying = {port: x for port, x in tensors.items() if port not in constants}
        infos, target = {port: x.info for port, x in varying.items()}, self.planner.target(backend, precision)
        prepared = self._prepared(declared, checked, infos, constants, target)
        return self.planner.plan(prepared, name).run(varying, guard)

    def configure(
        self,
        operator: str,
        inputs: Inputs,
        descriptor: Descriptor = None,
        *,
        constants: Mapping[str, TensorLike] | None = None,
        backend: str | None = None,
        precision: str | None = None,
    ) -> Plan:
        """Check and prepare an operator. Only the metadata of `inputs` is read; `constants` are copied."""
        declared, name = find_operator(operator), self.planner.backend_name(backend)
        checked, infos = declared.read_descriptor(descriptor), _infos(declared, inputs)
        target = self.planner.target(backend, precision)
        if not constants:
            return self.planner.plan(self._prepared(declared, checked, infos, {}, target), name)
        # No other call can have these copies, so the cache has no use for the plan.
        copies = {port: _copy(as_tensor(port, x, declared.records.get(port))) for port, x in constants.items()}
        traced = trace_operator(declared, checked, infos, copies)
        return self.planner.compile(traced._replace(program=optimized(traced.program, target)), name)

    def validate(self, operator: str, inputs: Inputs, descriptor: Descriptor = None) -> dict[str, TensorInfo]:
        """The outputs' metadata, or the refusal that the inputs' metadata earns on every back end.

        Where the data decide an output's size, this gives the largest.
        """
        program = self._checked(operator, inputs, descriptor, F32_KERNELS).traced.program
        return {name: value.info for name, value in program.outputs.items()}

    def temporary_bytes(self, operator: str, inputs: Inputs, descriptor: Descriptor = None) -> int:
        """About the most that a run on the CPU takes besides its inputs and outputs."""
        return self._checked(operator, inputs, descriptor, F32_KERNELS).footprint.temporaries

    def estimate(
        self,
        operator: str,
        inputs: Inputs,
        descriptor: Descriptor = None,
        backend: str | None = None,
        precision: str | None = None,
    ) -> Estimate:
        """What a run would give and take."""
        return self._checked(operator, inputs, descriptor, self.planner.target(backend, precision)).estimate

    def load(self, path: Path | str) -> Model:
        """An .onnx or .tflite file, a Hugging Face folder, or a graph or task file, whose models lie beside it."""
        model = Repository(Path(path).parent, self.planner).read(Path(path))
        give_back()
        return model

    def load_task(self, path: Path | str) -> Model:
        """Likewise, but a model that tells its task comes with the steps before and after it."""
        version = Repository(Path(path).parent, self.planner).read_with_task(Path(path))
        if version.task_reason:
            raise UnsupportedError(f"{quote(Path(path).name)} has no task: {version.task_reason}")
        assert version.model
        return version.task.model if version.task else version.model

    def model(self, name: str) -> Model:
        """One of the model folder."""
        return self.repository.model(name)

    def graph(
        self,
        graph: Graph | Mapping[str, Any],
        inputs: Iterable[str],
        constants: Inputs | None = None,
        *,
        refs: Refs = None,
    ) -> Model:
        """`graph` has `nodes` and `outputs`, and `inputs` names what each run supplies. `constants` are copied.

        Graphs share the constants that `refs` names alike. With only a constant's metadata, a graph cannot be run.
        """
        stated = {}
        for name, given in (constants or {}).items():
            if isinstance(given, TensorInfo):
                stated[name] = given, UNREAD
            elif refs and name in refs:
                tensor = as_tensor(name, given)
                stated[name] = tensor.info, self.planner.store.named(refs[name], tensor)
            else:
                stated[name] = _copy(as_tensor(name, given), Constant.hashed)
        specs = dict.fromkeys(inputs, InputSpec())
        return Model(network_of(Graph.parse(graph), specs, stated, self.repository.network), self.planner)

    def likely_backend(self, backend: str | None = None) -> tuple[BackendName, str]:
        """Where work runs that `auto` has not measured, and on what device."""
        chosen = self.planner.likely_backend(self.planner.backend_name(backend))
        return chosen.name, chosen.device

    def tuner(self) -> "Tuner":
        """For the OpenCL device, which it opens."""
        self._dispatcher.gpu.open()
        from engine.runtime.tuner import Tuner  # It needs pyopencl, which most engines never load.

        return Tuner(self._dispatcher.gpu, self._dispatcher.cpu, self.planner.store)

    def backends(self) -> list[BackendStatus]:
        return [backend.status() for backend in self.planner.backends.values()]

    def _checked(self, operator: str, inputs: Inputs, descriptor: Descriptor, target: Target | None) -> Prepared:
        declared = find_operator(operator)
        return self._prepared(declared, declared.read_descriptor(descriptor), _infos(declared, inputs), {}, target)

    def _prepared(
        self, operator: Operator[Any], descriptor: Schema, infos: Infos, constants: _Constants, target: Target | None
    ) -> Prepared:
        weights = [(name, constant.key) for name, (_, constant) in constants.items()]
        key = (operator, descriptor.key, *infos, *[info.key for info in infos.values()], *weights)
        trace = partial(trace_operator, operator, descriptor, infos, constants)
        return self.planner.prepared("operator", key, target, trace)

    def _unchanging_weights(
        self, operator: Operator[Any], descriptor: Schema, tensors: Mapping[str, Tensor], refs: Mapping[str, Hashable]
    ) -> _Constants:
        """The inputs that are worth packing once, since they have a name or the descriptor expects them again."""
        constants = {}
        for port in operator.weights:
            # The cache must hold them both plain and packed.
            if (x := tensors.get(port)) is None or 2 * x.info.nbytes > self._prepared_bytes:
                continue
            if port in refs:
                constants[port] = x.info, self.planner.store.named(refs[port], x)
            elif port in operator.unchanging_inputs(descriptor):
                use = descriptor.key, *[other.info.key for other in tensors.values()]
                constants[port] = x.info, self.planner.store.recognized(use, x)
        return constants


def _infos(operator: Operator[Any], inputs: Inputs) -> Infos:
    return {
        name: x if isinstance(x, TensorInfo) else as_tensor(name, x, operator.records.get(name)).info
        for name, x in inputs.items()
    }


def _copy(tensor: Tensor, constant: Callable[[Array], Constant] = Constant.held) -> tuple[TensorInfo, Constant]:
    """The caller may go on to change its array."""
    return tensor.info, constant(tensor.storage.copy())
