"""A network that an engine runs, with a plan for each set of input metadata."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from engine.graph.items import keeps_items_apart
from engine.graph.network import Network
from engine.graph.partitions import Partition
from engine.graph.route import Leg, Route
from engine.graph.tracing import trace
from engine.primitives import UNREAD, Constant
from engine.program.estimate import Estimate, Guard
from engine.program.target import F32_KERNELS, TARGETS, Target
from engine.runtime import batches
from engine.runtime.layers import Layer, LayerRecorder
from engine.runtime.plan import Outputs, TensorLike, as_tensor
from engine.runtime.planner import Planner
from engine.runtime.prepared import Prepared
from schemas import InvalidRequestError, OpserveError, Tensor, TensorInfo, UnknownModelError
from schemas.errors import one_of, quote, shorten
from schemas.options import Precision
from schemas.records import record_type
from schemas.values import Array

_TRACING_BYTES = 8 << 10
"""What a node takes while it is traced and rewritten."""
_FEW_NODES = 128

_Execute = Callable[[Leg, Prepared, dict[str, Tensor]], Mapping[str, Any]]


class _Expected(NamedTuple):
    """A tensor that a run will have."""

    info: TensorInfo
    """At its largest."""
    described: Any
    """As JSON, with null for what depends on the data."""


class Model:
    """Made by `Engine.load` or `Engine.graph`. Any number of threads may run it at once.

    `inputs` says what each input may be, and `outputs` lists what a run gives unless it asks for other tensors.
    """

    def __init__(self, network: Network, planner: Planner) -> None:
        self.network = network
        self.inputs, self.outputs, self.labels = network.specs, tuple(network.outputs), network.labels
        self._planner = planner
        self._usual_route = Route(network, self.outputs)
        self._other_routes = lru_cache(16)(partial(Route, network))

    @property
    def partition_keys(self) -> set[bytes]:
        """Those under which the plans of its own partitions are cached."""
        cuts = list(self.network.cuts.values())
        return {part.key for cut in cuts for part in cut.parts if isinstance(part, Partition)}

    @property
    def partition_count(self) -> int:
        """How many a run goes through, with those of its models."""
        return len(self._usual_route.legs)

    def run(
        self,
        inputs: Mapping[str, TensorLike],
        *,
        outputs: Sequence[str] | None = None,
        backend: str | None = None,
        precision: str | None = None,
        guard: Guard | None = None,
    ) -> Outputs:
        """`outputs` may name any tensors. `guard` may refuse each partition whose size only the data have told."""
        name, results, most_work = self._planner.backend_name(backend), Outputs(), -1
        results.backend, results.device = name, ""

        def execute(leg: Leg, prepared: Prepared, tensors: dict[str, Tensor]) -> Outputs:
            nonlocal most_work
            computed = self._planner.plan(prepared, name, leg.partition).run(tensors, guard)
            if prepared.estimate.work > most_work:  # The largest partition stands for all.
                results.backend, results.device, most_work = computed.backend, computed.device, prepared.estimate.work
            if computed.precision is Precision.F16:
                results.precision = Precision.F16
            results.fallback = results.fallback or computed.fallback
            return computed

        target = self._planner.target(backend, precision)
        results.update(self._follow(self._route(outputs), inputs, target, execute, guard))
        return results

    def layers(
        self,
        inputs: Mapping[str, TensorLike],
        *,
        backend: str | None = None,
        precision: str | None = None,
        guard: Guard | None = None,
        following: Sequence[Array] = (),
    ) -> list[Layer]:
        """Runs each node of the plan by itself, and keeps its result. On a GPU, the times include the transfers.

        `following` holds the layers' values in another run. Each layer then reads those, and not this run's own.
        `precision` is then what that run had, and decides the layers even where this device cannot compute in it.
        """
        recorder = LayerRecorder(
            partial(self._planner.compile, backend=self._planner.backend_name(backend)), guard, following
        )

        def execute(leg: Leg, prepared: Prepared, tensors: dict[str, Tensor]) -> Mapping[str, Any]:
            return recorder.run(prepared.traced, tensors, leg.within)

        # The reference takes rewritten nodes too, so that the layers of all back ends can be compared.
        target = self._planner.target(backend, precision) or F32_KERNELS
        if following and precision:
            target = TARGETS[Precision.parse(precision, "precision")]
        self._follow(self._usual_route, inputs, target, execute, guard)
        return recorder.layers

    def estimate(
        self,
        inputs: Mapping[str, TensorLike | TensorInfo],
        outputs: Sequence[str] | None = None,
        backend: str | None = None,
        precision: str | None = None,
    ) -> Estimate:
        """Checks the network against the inputs' metadata. A partition that waits for data is taken at its largest."""
        route, name = self._route(outputs), self._planner.backend_name(backend)
        legs, expected = self._expect(route, inputs, self._planner.target(backend, precision))
        total = sum([self._planner.estimate(prepared, name) for _, prepared in legs], Estimate())
        total.nbytes += sum(expected[slot].info.nbytes for leg, _ in legs if leg.batched for slot in leg.outputs)
        if unreached := _tracing_bytes(route, legs):
            total.planning += (lambda: unreached,)
        results = {output: expected[slot] for output, slot in route.outputs.items() if slot in expected}
        return total.with_outputs(
            dict.fromkeys(route.outputs) | {output: y.described for output, y in results.items()},
            {output: y.info for output, y in results.items()},
        )

    def tracing_bytes(
        self,
        inputs: Mapping[str, TensorInfo],
        outputs: Sequence[str] | None = None,
        backend: str | None = None,
        precision: str | None = None,
    ) -> int:
        """About the most memory that `estimate` would take now, to trace the large partitions that are not cached.

        Small ones are traced at once, since that takes less than waiting for their memory would.
        """
        route = self._route(outputs)
        return _tracing_bytes(
            route, self._expect(route, inputs, self._planner.target(backend, precision), only_small=True)[0]
        )

    def partitions(
        self, inputs: Mapping[str, TensorInfo], backend: str | None = None, precision: str | None = None
    ) -> list[tuple[Leg, Prepared]]:
        """The partitions that this metadata can prepare. One that waits for data is taken at its largest."""
        return self._expect(self._usual_route, inputs, self._planner.target(backend, precision))[0]

    @property
    def signatures(self) -> tuple[str, ...]:
        """The ways into a TFLite file that it names."""
        return tuple(self.network.signatures)

    def signature(self, name: str) -> "Model":
        """One of `signatures`, with the names that it has for its inputs and outputs."""
        if name not in self.signatures:
            has = f"has {one_of(map(shorten, self.signatures))}" if self.signatures else "has none"
            raise UnknownModelError(f"no signature is named {quote(name)}; the model {has}")
        return Model(self.network.signatures[name](), self._planner)

    def has_tensor(self, name: str) -> bool:
        return self.network.port(name) is not None

    def configure(
        self, inputs: Mapping[str, TensorInfo], *, backend: str | None = None, precision: str | None = None
    ) -> None:
        """Plans for this metadata now, so that the first run need not."""
        for leg, prepared in self.partitions(inputs, backend, precision):
            if not leg.waits_for_data:
                self._planner.plan(prepared, self._planner.backend_name(backend), leg.partition)

    def _route(self, outputs: Sequence[str] | None) -> Route:
        if not outputs or tuple(outputs) == self.outputs:
            return self._usual_route
        return self._other_routes(tuple(outputs))

    def _follow(
        self,
        route: Route,
        inputs: Mapping[str, TensorLike],
        target: Target | None,
        execute: _Execute,
        guard: Guard | None,
    ) -> dict[str, Any]:
        """Runs each leg in turn, and returns the route's outputs."""
        inputs = self._checked(inputs)
        values: dict[int, Any] = {slot: _tensor(name, inputs[name]) for name, slot in route.inputs.items()}
        for slot, (info, constant) in route.constants.items():
            values[slot] = constant.read(info)
        for leg in route.legs:
            tensors = [_tensor("", values[slot]) for slot in leg.inputs]
            known = [_tensor("", values[slot]) for slot in leg.known_inputs]
            values.update(zip(leg.outputs, self._run_leg(leg, tensors, known, target, execute, guard), strict=True))
        return {name: values[slot] for name, slot in route.outputs.items()}

    def _run_leg(
        self,
        leg: Leg,
        tensors: list[Tensor],
        known: list[Tensor],
        target: Target | None,
        execute: _Execute,
        guard: Guard | None,
    ) -> Iterable[Any]:
        infos, count = self._for_one_item(leg, [x.info for x in tensors], known, target)
        prepared = self._prepared(leg, infos, known, target)

        def run(given: list[Tensor]) -> Mapping[str, Any]:
            try:
                return execute(leg, prepared, dict(zip(prepared.traced.program.inputs, given, strict=True)))
            except InvalidRequestError as error:
                raise error.within(leg.place) from None

        if count is None:
            if guard and leg.waits_for_data:
                guard(prepared.estimate)
            return run(tensors).values()
        results, one = prepared.result_infos.values(), prepared.estimate
        if guard:
            guard(replace(one, work=count * one.work, nbytes=one.nbytes + count * sum(y.nbytes for y in results)))
        return batches.item_by_item(run, tensors, leg.batched, results)

    def _for_one_item(
        self, leg: Leg, infos: list[TensorInfo], known: list[Tensor], target: Target | None
    ) -> tuple[list[TensorInfo], int | None]:
        """The metadata of one item's inputs, and the number of items. With None, the leg takes its inputs whole."""
        if not leg.batched or (count := batches.count_items(infos, leg.batched)) is None:
            return infos, None
        singles = batches.with_items(infos, leg.batched, 1)
        if leg.keeps_items_apart:
            return singles, count
        with suppress(OpserveError):
            pair = batches.with_items(infos, leg.batched, 2)
            if not _is_large(leg) and keeps_items_apart(self._prepared(leg, pair, known, target).traced, leg.batched):
                results = self._prepared(leg, singles, known, target).result_infos.values()
                if all(y.shape[:1] == (1,) for y in results):
                    return singles, count
        return infos, None

    def _expect(
        self,
        route: Route,
        inputs: Mapping[str, TensorLike | TensorInfo],
        target: Target | None,
        only_small: bool = False,
    ) -> tuple[list[tuple[Leg, Prepared]], dict[int, _Expected]]:
        """Follows the route with metadata alone. Returns the legs that this reaches, and what is in each slot."""
        inputs = self._checked(inputs)
        infos = {slot: _info(name, inputs[name]) for name, slot in route.inputs.items()}
        infos |= {slot: info for slot, (info, _) in route.constants.items()}
        expected, legs = {slot: _Expected(info, info.to_json()) for slot, info in infos.items()}, []
        readable = {slot: stated for slot, stated in route.constants.items() if stated[1] is not UNREAD}
        for leg in route.legs:
            if not (expected.keys() >= set(leg.inputs) and readable.keys() >= set(leg.known_inputs)):
                continue
            known = [constant.read(info) for info, constant in map(readable.__getitem__, leg.known_inputs)]
            given, count = self._for_one_item(leg, [expected[slot].info for slot in leg.inputs], known, target)
            if only_small and _is_large(leg):
                prepared = self._planner.cached(_key(leg, given, known), target)
            else:
                prepared = self._prepared(leg, given, known, target)
            if prepared is None:
                continue
            legs.append((leg, prepared))
            is_certain = all(_is_certain(expected[slot].described) for slot in leg.inputs)
            for slot, (name, info) in zip(leg.outputs, prepared.result_infos.items(), strict=True):
                fields = prepared.estimate.described[name]
                if count is not None:
                    info = batches.joined(info, count)
                    fields = fields | {"shape": [count if is_certain else None, *info.shape[1:]]}
                elif fields and not is_certain:
                    fields = fields | {"shape": [None] * info.rank}
                expected[slot] = _Expected(info, fields)
        return legs, expected

    def _prepared(self, leg: Leg, infos: list[TensorInfo], known: list[Tensor], target: Target | None) -> Prepared:
        key = _key(leg, infos, known)
        try:
            return self._planner.prepared("partition", key, target, partial(trace, leg.partition, infos, known))
        except OpserveError as error:
            raise error.within(leg.place) from None

    def _checked(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        """By the model's own names for them."""
        if (
            inputs.keys() != self.inputs.keys()
            and (inputs := self.network.by_own_names(inputs)).keys() != self.inputs.keys()
        ):
            name = min(inputs.keys() ^ self.inputs.keys())
            raise InvalidRequestError(f"the model takes exactly {', '.join(self.inputs)}", f"inputs.{shorten(name)}")
        return inputs


def _key(leg: Leg, infos: list[TensorInfo], known: list[Tensor]) -> Hashable:
    values = [(x.info.key, Constant.hashed(x.storage).key) for x in known]
    return leg.partition.key, *[info.key for info in infos], *values


def _is_large(leg: Leg) -> bool:
    return len(leg.partition.nodes) > _FEW_NODES


def _tracing_bytes(route: Route, prepared: list[tuple[Leg, Prepared]]) -> int:
    """What tracing takes for the largest leg that has not been prepared."""
    done = {id(leg) for leg, _ in prepared}
    return _TRACING_BYTES * max(
        [len(leg.partition.nodes) for leg in route.legs if id(leg) not in done and _is_large(leg)], default=0
    )


def _tensor(name: str, given: Any) -> Tensor:
    return given if type(given) is Tensor else as_tensor(name, given, record_type(given))


def _info(name: str, given: Any) -> TensorInfo:
    return given if isinstance(given, TensorInfo) else _tensor(name, given).info


def _is_certain(described: Any) -> bool:
    return bool(described) and None not in described["shape"]
