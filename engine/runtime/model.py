"""A network that an engine runs, with a plan for each set of input metadata."""

import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from time import perf_counter
from typing import Any, NamedTuple, Protocol

from engine.backends.memory import give_back
from engine.graph.network import Network, Port
from engine.graph.partitions import Partition, Traced, partitions_for, trace
from engine.graph.passes import optimized, with_own_outputs
from engine.program.estimate import Estimate, Guard, finish
from engine.program.operator import Output
from engine.program.program import Node, Program, infos_of
from engine.runtime.agreement import values_of
from engine.runtime.cache import Cache
from engine.runtime.layers import run_layer_by_layer
from engine.runtime.plan import Outputs, Plan, TensorLike, as_tensor
from schemas import DataType, InvalidRequestError, KeyPoint, OpserveError, Tensor, TensorInfo, UnsupportedError
from schemas.errors import one_of, quote, shorten
from schemas.options import BackendName
from schemas.records import Records, record_type
from schemas.tensor import storage_for
from schemas.values import Array

_SOME_KEY_POINTS = TensorInfo(data_type=DataType.F32, shape=(1, len(KeyPoint.columns)))
_PREPARED_BYTES = 24 << 10
_STEP_BYTES = 4 << 10
_PACKING = 2
"""How many times its own size a constant may take once a back end has packed it, as for Winograd's method."""
_WIDENING = 4
"""The same for weights that are stored as bytes and used as F32."""


class Planner(Protocol):
    def __call__(self, program: Program, backend: BackendName, again: Callable[[], Program] | None = None) -> Plan: ...


class Layer(NamedTuple):
    """One node of a plan, run by itself."""

    name: str
    operator: str
    output: Tensor
    seconds: float
    node: Node


@dataclass
class Prepared:
    """A stage for some metadata. It holds no weights but those that its plans have packed."""

    key: Hashable
    traced: Traced
    estimate: Estimate
    own_bytes: int
    """About the most that it holds with no plan."""
    plan_bytes: int
    """About the most that each of its plans holds."""
    retrace: Callable[[], Program]
    plans: dict[BackendName, Plan] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def optimized(self) -> Program:
        return optimized(self.retrace())


class Model:
    """Made by `Engine.load` or `Engine.graph`. Any number of threads may run it at once.

    `inputs` says what each input may be, and `outputs` lists what a run gives unless it asks for other tensors.
    """

    def __init__(
        self, network: Network, backend: BackendName, plan: Planner, cache: Cache[Prepared], lasting: bool
    ) -> None:
        """A `lasting` one also holds its latest plans itself, so that it is not slow for being too large to cache."""
        self.network = network
        self.inputs, self.outputs, self.labels = network.specs, tuple(network.outputs), network.labels
        self._backend, self._plan, self._cache = backend, plan, cache
        self._stages = lru_cache(16)(partial(_cut, network))
        self._latest: dict[int, Prepared] = {}
        self._lasting = lasting
        self._stages(self.outputs)

    def run(
        self,
        inputs: Mapping[str, TensorLike],
        *,
        outputs: Sequence[str] | None = None,
        backend: str | None = None,
        guard: Guard | None = None,
    ) -> Outputs:
        """`outputs` may name any tensors. `guard` may refuse each stage whose size only the data have told."""
        name, results = self._backend_name(backend), Outputs()
        results.backend, results.device = name, ""

        def execute(prepared: Prepared, tensors: dict[str, Tensor]) -> Mapping[str, Tensor]:
            computed = self._plan_of(prepared, name).run(tensors)
            if not results.device:  # The first stage stands for all.
                results.backend, results.device = computed.backend, computed.device
            results.fallback = results.fallback or computed.fallback
            return computed

        results.update(self._through_stages(inputs, outputs, execute, guard))
        return results

    def layers(
        self,
        inputs: Mapping[str, TensorLike],
        *,
        backend: str | None = None,
        guard: Guard | None = None,
        following: Sequence[Array] = (),
    ) -> list[Layer]:
        """Runs each node of the plan by itself, and keeps its result. On a GPU, the times include the transfers.

        `following` holds the layers' values in another run. Each layer then reads those, and not this run's own.
        """
        plan, layers = partial(self._plan, backend=self._backend_name(backend)), list[Layer]()

        def run_layer(node: Node, alone: Program, tensors: dict[str, Tensor]) -> Mapping[str, Tensor]:
            computed, seconds = _timed(partial(plan(alone).run, tensors))
            if node.operator.name == "retag":
                return computed
            port, index = next(iter(node.outputs)), len(layers)
            layers.append(Layer(node.name, node.operator.name, _shown(node, computed, guard), seconds, node))
            info = node.output.info
            if index < len(following) and following[index].shape == info.shape and not node.operator.hosted:
                computed[port] = Tensor.wrap(info, storage_for(following[index], info))
            return computed

        def execute(prepared: Prepared, tensors: dict[str, Tensor]) -> Mapping[str, Tensor]:
            return run_layer_by_layer(prepared.optimized(), tensors, plan, run_layer)

        self._through_stages(inputs, None, execute, guard)
        return layers

    def estimate(
        self,
        inputs: Mapping[str, TensorLike | TensorInfo],
        outputs: Sequence[str] | None = None,
        constants: Collection[str] = (),
    ) -> Estimate:
        """Checks the network against the inputs' metadata. A stage that waits for data is taken at its largest.

        `constants` names the inputs that stand in for constants whose values have not been read yet.
        """
        stand_ins = {self.network.inputs[name] for name in constants}
        wanted, total = self._stages(tuple(outputs or self.outputs)), Estimate()
        infos = {port: x if isinstance(x, TensorInfo) else _tensor(port, x).info for port, x in self._by_port(inputs)}
        described: dict[Port, Any] = {port: info.to_json() for port, info in infos.items()}
        for index, stage in enumerate(wanted.stages):
            if stage.known_inputs or any(port not in infos for port in stage.inputs):
                continue
            prepared = self._prepared(index, stage, [infos[port] for port in stage.inputs], [], stand_ins)
            total += prepared.estimate
            is_certain = all(described[port] and None not in described[port]["shape"] for port in stage.inputs)
            for port, info, fields in _targets(prepared.traced):
                infos[port] = info
                described[port] = fields if is_certain or not fields else fields | {"shape": [None] * info.rank}
        total.name_outputs(
            {name: described.get(port) for name, port in wanted.ports.items()},
            {name: infos[port] for name, port in wanted.ports.items() if port in infos},
        )
        return total

    def has_tensor(self, name: str) -> bool:
        return self.network.port(name) is not None

    def configure(self, inputs: Mapping[str, TensorInfo], *, backend: str | None = None) -> None:
        """Plans for this metadata now, so that the first run need not."""
        infos = dict(self._by_port(inputs))
        for stage in self._stages(self.outputs).stages[:1]:
            if not stage.known_inputs:
                prepared = self._prepared(0, stage, [infos[port] for port in stage.inputs], [])
                self._plan_of(prepared, self._backend_name(backend))

    def _through_stages(
        self,
        inputs: Mapping[str, TensorLike],
        outputs: Sequence[str] | None,
        execute: Callable[[Prepared, dict[str, Tensor]], Mapping[str, Tensor]],
        guard: Guard | None,
    ) -> dict[str, Output]:
        wanted = self._stages(tuple(outputs or self.outputs))
        values: dict[Port, Any] = {port: _tensor(port, x) for port, x in self._by_port(inputs)}
        for index, stage in enumerate(wanted.stages):
            tensors, pinned = (
                [_tensor(port, values[port]) for port in ports] for ports in (stage.inputs, stage.known_inputs)
            )
            prepared = self._prepared(index, stage, [x.info for x in tensors], pinned)
            if guard and (index or pinned):
                guard(prepared.estimate)
            for node, sources, place in prepared.traced.checks:
                try:
                    seen = {name: _tensor(port, values[port]).array for name, port in sources.items()}
                    node.operator.check_values(infos_of(node.inputs), seen)
                except OpserveError as error:
                    raise error.within(place) from None
            computed = execute(prepared, {str(n): x for n, x in enumerate(tensors)})
            values |= _finished(prepared.traced, computed, guard)
        return {name: values[port] for name, port in wanted.ports.items()}

    def _by_port(self, inputs: Mapping[str, Any]) -> Iterator[tuple[Port, Any]]:
        if inputs.keys() != self.inputs.keys():
            name = min(inputs.keys() ^ self.inputs.keys())
            raise InvalidRequestError(f"the model takes exactly {', '.join(self.inputs)}", f"inputs.{shorten(name)}")
        return ((port, inputs[name]) for name, port in self.network.inputs.items())

    def _prepared(
        self,
        index: int,
        stage: Partition,
        infos: list[TensorInfo],
        pinned: list[Tensor],
        stand_ins: Collection[Port] = (),
    ) -> Prepared:
        numbers = [n for n, port in enumerate(stage.inputs) if port in stand_ins]
        key = (stage, *[info.key for info in infos], *[(x.info.key, x.storage.tobytes()) for x in pinned], *numbers)
        latest = self._latest.get(index)
        if (prepared := self._cache.get(key) or (latest if latest and latest.key == key else None)) is None:
            prepared = _prepare(key, stage, infos, pinned, numbers)
            self._count(prepared, plans=0)
        if self._lasting:
            self._latest[index] = prepared
        return prepared

    def _plan_of(self, prepared: Prepared, backend: BackendName) -> Plan:
        if backend not in prepared.plans:
            with prepared.lock:
                if backend not in prepared.plans:
                    self._count(prepared, plans=len(prepared.plans) + 1)
                    if backend is BackendName.REFERENCE:  # It specifies the passes too, so it runs with none.
                        prepared.plans[backend] = self._plan(with_own_outputs(prepared.retrace()), backend)
                    else:
                        # A plan that held `prepared` would keep it from being freed when the cache drops it.
                        retrace = prepared.retrace
                        prepared.plans[backend] = self._plan(
                            prepared.optimized(), backend, lambda: optimized(retrace())
                        )
                    give_back()
        return prepared.plans[backend]

    def _count(self, prepared: Prepared, plans: int) -> None:
        """Caches `prepared` at its size with so many plans, each of which holds constants of its own."""
        self._cache.remove(prepared.key)
        self._cache.put(prepared.key, prepared, prepared.own_bytes + plans * prepared.plan_bytes)

    def _backend_name(self, backend: str | None) -> BackendName:
        return self._backend if backend is None else BackendName.parse(backend, "backend")


def _prepare(
    key: Hashable, stage: Partition, infos: list[TensorInfo], pinned: list[Tensor], stand_ins: Iterable[int]
) -> Prepared:
    """`stand_ins` numbers the inputs that will be constants when the stage runs."""
    pinned = [Tensor.wrap(x.info, x.storage.copy()) for x in pinned]
    traced, estimate = trace(stage, infos, pinned), Estimate()
    program = optimized(traced.program)
    estimate.count(program, list({id(node): node for node in traced.hosts.values()}.values()))
    # The reference also writes the tensors that the passes fuse away, one node at a time.
    largest = max((y.info.size for node in traced.program.nodes for y in node.outputs.values()), default=0)
    estimate.elements = max(estimate.elements, largest)
    stored = sum(x.info.nbytes for x in program.constants)
    derived = program.derived_bytes(program.inputs[str(n)] for n in stand_ins)
    # What a plan makes of a model's weights is the model's own. What grows beyond them is the request's doing.
    estimate.nbytes += _PACKING * max(0, derived - _WIDENING * stored)
    plan_bytes = program.plan_bytes + _PACKING * max(stored, program.constant_bytes)
    own_bytes = _PREPARED_BYTES + _STEP_BYTES * len(stage.steps) + 2 * sum(x.info.nbytes for x in pinned)
    traced = traced._replace(program=Program())
    return Prepared(key, traced, estimate, own_bytes, plan_bytes, lambda: trace(stage, infos, pinned).program)


class _Wanted(NamedTuple):
    ports: dict[str, Port]
    stages: list[Partition]


def _cut(network: Network, names: tuple[str, ...]) -> _Wanted:
    ports = {}
    for name in names:
        if (port := network.port(name)) is None:
            raise InvalidRequestError(
                f"no tensor is named {quote(name)}; the outputs are {one_of(network.outputs)}", "outputs"
            )
        ports[name] = port
    stages = partitions_for(ports.values(), network.steps)
    for source, output in (port for stage in stages for port in stage.inputs + stage.known_inputs):
        if output in source.hosted and output in ("text", "windows", "min_locations", "max_locations"):
            raise UnsupportedError(f"{output} can be an output of the graph, and no node's input", source.place)
    return _Wanted(ports, stages)


def _tensor(port: Port, given: Any) -> Tensor:
    return given if type(given) is Tensor else as_tensor(port.step.name, given, record_type(given))


def _hosted_name(port: Port, traced: Traced) -> str:
    names = traced.hosts[port].operator.hosted
    return port.name if port.name in names else names[0]


def _targets(traced: Traced) -> Iterator[tuple[Port, TensorInfo, Any]]:
    for port, value in traced.results.items():
        if node := traced.hosts.get(port):
            fields = node.operator.describe(infos_of(node.outputs))[_hosted_name(port, traced)]
            yield port, value.info if fields else _SOME_KEY_POINTS, fields
        else:
            yield port, value.info, value.info.to_json()


def _finished(traced: Traced, computed: Mapping[str, Tensor], guard: Guard | None) -> dict[Port, Output]:
    results: dict[Port, Output] = {port: computed[traced.slots[value]] for port, value in traced.results.items()}
    for port, node in traced.hosts.items():
        raw = {name: computed[traced.slots[value]] for name, value in node.outputs.items()}
        results[port] = finish(node, raw, guard)[_hosted_name(port, traced)]
    return results


def _shown(node: Node, computed: Mapping[str, Tensor], guard: Guard | None) -> Tensor:
    """A layer's first output. Back ends list records in any order, so those are shown as the host has sorted them."""
    first = next(iter(finish(node, computed, guard).values()))
    if isinstance(first, Records):
        return Tensor(values_of(first))
    return computed[next(iter(node.outputs))]


def _timed(run: Callable[[], Outputs]) -> tuple[Outputs, float]:
    """The best of three, since the first also pays for memory."""
    times = []
    for _ in range(3):
        start, outputs = perf_counter(), run()
        times.append(perf_counter() - start)
    return outputs, min(times)
