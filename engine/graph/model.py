"""A network that an engine runs, with a plan for each set of input metadata."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from time import perf_counter
from typing import Any, NamedTuple, Protocol

from engine.cache import Cache
from engine.graph.network import Network, Port
from engine.graph.stages import Stage, Traced, stages_for, trace
from engine.memory import give_back
from engine.operator import Output
from engine.outline import Outline
from engine.plan import Outputs, Plan, TensorLike, as_tensor
from engine.program import Program, infos_of
from schemas import DataType, InvalidRequestError, KeyPoint, OpserveError, Tensor, TensorInfo, UnsupportedError
from schemas.errors import one_of, quote, shorten
from schemas.options import BackendName
from schemas.records import record_type

Guard = Callable[[Outline], None]

_SOME_KEY_POINTS = TensorInfo(data_type=DataType.F32, shape=(1, len(KeyPoint.columns)))


class Planner(Protocol):
    def __call__(self, program: Program, backend: BackendName, again: Callable[[], Program] | None = None) -> Plan: ...


class Layer(NamedTuple):
    """One node of a plan, run by itself."""

    name: str
    operator: str
    output: Tensor
    seconds: float


@dataclass
class Prepared:
    """A stage for some metadata. It holds no weights but those that its plans have packed."""

    traced: Traced
    outline: Outline
    retrace: Callable[[], Program]
    plans: dict[BackendName, Plan] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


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
        self._latest: dict[int, tuple[Hashable, Prepared]] = {}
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
        self, inputs: Mapping[str, TensorLike], *, backend: str | None = None, guard: Guard | None = None
    ) -> list[Layer]:
        """Runs each node of the plan by itself, and keeps its result. On a GPU, the times include the transfers."""
        name, layers = self._backend_name(backend), list[Layer]()

        def execute(prepared: Prepared, tensors: dict[str, Tensor]) -> Mapping[str, Tensor]:
            program = prepared.retrace()
            values = {program.inputs[slot]: x for slot, x in tensors.items()}
            for node in program.nodes:
                varying = {port: x for port, x in node.inputs.items() if x in values}
                if varying or any(y in program.outputs.values() for y in node.outputs.values()):
                    plan = self._plan(program.leading_to(node.outputs, varying), name)
                    computed, seconds = _timed(partial(plan.run, {port: values[x] for port, x in varying.items()}))
                    values |= {y: computed[port] for port, y in node.outputs.items()}
                    if node.operator.name != "retag":
                        layers.append(Layer(node.name, node.operator.name, values[node.output], seconds))
            return {slot: values[y] for slot, y in program.outputs.items()}

        self._through_stages(inputs, None, execute, guard)
        return layers

    def outline(self, inputs: Mapping[str, TensorLike | TensorInfo], outputs: Sequence[str] | None = None) -> Outline:
        """Checks the network against the inputs' metadata. A stage that waits for data is taken at its largest."""
        wanted, total = self._stages(tuple(outputs or self.outputs)), Outline()
        infos = {port: x if isinstance(x, TensorInfo) else _tensor(port, x).info for port, x in self._by_port(inputs)}
        described: dict[Port, Any] = {port: info.to_json() for port, info in infos.items()}
        for index, stage in enumerate(wanted.stages):
            if stage.pinned or any(port not in infos for port in stage.inputs):
                continue
            prepared = self._prepared(index, stage, [infos[port] for port in stage.inputs], [])
            total += prepared.outline
            is_certain = all(described[port] and None not in described[port]["shape"] for port in stage.inputs)
            for port, info, fields in _targets(prepared.traced):
                infos[port] = info
                described[port] = fields if is_certain or not fields else fields | {"shape": [None] * info.rank}
        total.name_outputs(
            {name: described.get(port) for name, port in wanted.ports.items()},
            {name: infos[port] for name, port in wanted.ports.items() if port in infos},
        )
        return total

    def configure(self, inputs: Mapping[str, TensorInfo], *, backend: str | None = None) -> None:
        """Plans for this metadata now, so that the first run need not."""
        infos = dict(self._by_port(inputs))
        for stage in self._stages(self.outputs).stages[:1]:
            if not stage.pinned:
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
                [_tensor(port, values[port]) for port in ports] for ports in (stage.inputs, stage.pinned)
            )
            prepared = self._prepared(index, stage, [x.info for x in tensors], pinned)
            if guard and (index or pinned):
                guard(prepared.outline)
            for node, sources, place in prepared.traced.checks:
                try:
                    seen = {name: _tensor(port, values[port]).array for name, port in sources.items()}
                    node.operator.check_values(infos_of(node.inputs), seen)
                except OpserveError as error:
                    raise error.within(place) from None
            values |= _finished(prepared.traced, execute(prepared, {str(n): x for n, x in enumerate(tensors)}))
        return {name: values[port] for name, port in wanted.ports.items()}

    def _by_port(self, inputs: Mapping[str, Any]) -> Iterator[tuple[Port, Any]]:
        if inputs.keys() != self.inputs.keys():
            name = min(inputs.keys() ^ self.inputs.keys())
            raise InvalidRequestError(f"the model takes exactly {', '.join(self.inputs)}", f"inputs.{shorten(name)}")
        return ((port, inputs[name]) for name, port in self.network.inputs.items())

    def _prepared(self, index: int, stage: Stage, infos: list[TensorInfo], pinned: list[Tensor]) -> Prepared:
        key = (stage, *[info.key for info in infos], *[(x.info.key, x.storage.tobytes()) for x in pinned])
        latest = self._latest.get(index)
        if (prepared := self._cache.get(key) or (latest[1] if latest and latest[0] == key else None)) is None:
            pinned = [Tensor.wrap(x.info, x.storage.copy()) for x in pinned]
            traced, outline = trace(stage, infos, pinned), Outline()
            program = traced.program
            outline.count(program, list({id(node): node for node in traced.hosts.values()}.values()))
            prepared = Prepared(
                traced._replace(program=Program()), outline, lambda: trace(stage, infos, pinned).program
            )
            # Winograd's weights are larger, and others may be widened.
            self._cache.put(key, prepared, program.plan_bytes + 2 * sum(x.info.nbytes for x in program.constants))
        if self._lasting:
            self._latest[index] = key, prepared
        return prepared

    def _plan_of(self, prepared: Prepared, backend: BackendName) -> Plan:
        if backend not in prepared.plans:
            with prepared.lock:
                if backend not in prepared.plans:
                    prepared.plans[backend] = self._plan(prepared.retrace(), backend, prepared.retrace)
                    give_back()
        return prepared.plans[backend]

    def _backend_name(self, backend: str | None) -> BackendName:
        return self._backend if backend is None else BackendName.parse(backend, "backend")


class _Wanted(NamedTuple):
    ports: dict[str, Port]
    stages: list[Stage]


def _cut(network: Network, names: tuple[str, ...]) -> _Wanted:
    ports = {}
    for name in names:
        if (port := network.port(name)) is None:
            raise InvalidRequestError(
                f"no tensor is named {quote(name)}; the outputs are {one_of(network.outputs)}", "outputs"
            )
        ports[name] = port
    stages = stages_for(ports.values(), network.steps)
    for source, output in (port for stage in stages for port in stage.inputs + stage.pinned):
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


def _finished(traced: Traced, computed: Mapping[str, Tensor]) -> dict[Port, Output]:
    results: dict[Port, Output] = {port: computed[traced.slots[value]] for port, value in traced.results.items()}
    for port, node in traced.hosts.items():
        raw = {name: computed[traced.slots[value]] for name, value in node.outputs.items()}
        results[port] = node.operator.finish(raw, node.descriptor)[_hosted_name(port, traced)]
    return results


def _timed(run: Callable[[], Outputs]) -> tuple[Outputs, float]:
    """The best of three, since the first also pays for memory."""
    times = []
    for _ in range(3):
        start, outputs = perf_counter(), run()
        times.append(perf_counter() - start)
    return outputs, min(times)
