"""Prepares and plans each piece of work once, however many threads ask for it."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal

from engine.backends.backend import Backend
from engine.backends.memory import give_back
from engine.graph.partitions import Partition
from engine.graph.tracing import Traced
from engine.program.estimate import Estimate
from engine.program.target import TARGETS, Target
from engine.runtime.auto import Dispatcher
from engine.runtime.plan import Plan
from engine.runtime.plan_cache import PlanCache
from engine.runtime.prepared import Prepared
from engine.runtime.single_flight import SingleFlight
from engine.runtime.weights import WeightStore
from schemas.options import BackendName, Precision

Kind = Literal["operator", "partition"]

_WORTH_TRIMMING_BYTES = 1 << 20


class Planner:
    def __init__(
        self,
        default: BackendName,
        precision: Precision,
        backends: Mapping[BackendName, Backend],
        dispatcher: Dispatcher,
        store: WeightStore,
        cache: PlanCache,
    ) -> None:
        self.default, self.backends, self.store, self.cache = default, backends, store, cache
        self.precision = precision
        self.hits: Counter[Kind] = Counter()
        self.misses: Counter[Kind] = Counter()
        self._dispatcher = dispatcher
        self._preparing: SingleFlight[Prepared] = SingleFlight()

    def backend_name(self, backend: str | None) -> BackendName:
        return self.default if backend is None else BackendName.parse(backend, "backend")

    def likely_backend(self, name: BackendName) -> Backend:
        """Where work runs that `auto` has not measured."""
        return self.backends[BackendName.CPU if name is BackendName.AUTO else name]

    def target(self, backend: str | None, precision: str | None) -> Target | None:
        """What programs are rewritten for. With None, they run as they are stated."""
        chosen = self.likely_backend(self.backend_name(backend))
        asked = self.precision if precision is None else Precision.parse(precision, "precision")
        if asked is not Precision.F32 and asked not in chosen.precisions:
            asked = Precision.F32
        return TARGETS[asked] if chosen.takes_passes else None

    def cached(self, key: Hashable, target: Target | None) -> Prepared | None:
        return self.cache.get((key, target))

    def prepared(self, kind: Kind, key: Hashable, target: Target | None, trace: Callable[[], Traced]) -> Prepared:
        """`key` must hold all that `trace` depends on."""
        if prepared := self.cache.get((key, target)):
            self.hits[kind] += 1
            return prepared
        return self._preparing.run((key, target), partial(self._prepare, kind, (key, target), target, trace))

    def plan(self, prepared: Prepared, backend: BackendName, partition: Partition | None = None) -> Plan:
        """A `partition` of a model file holds on to its latest plan."""
        if backend not in prepared.plans:
            with prepared.lock:
                if backend not in prepared.plans:
                    self._add_plan(prepared, backend, partition)
        return prepared.plans[backend]

    def compile(self, traced: Traced, backend: BackendName, on_change: Callable[[], None] = lambda: None) -> Plan:
        """A plan that no cache holds. `on_change` is called when it takes or drops weights later on."""
        if backend is BackendName.AUTO:
            return self._dispatcher.plan(traced, on_change)
        return Plan(traced, self.backends[backend], self.store)

    def forget(self, partition_keys: Collection[bytes]) -> None:
        """Drops the plans of partitions that no model has any more."""
        self.cache.forget(lambda key: isinstance(key[0], tuple) and key[0][0] in partition_keys)

    def estimate(self, prepared: Prepared, backend: BackendName) -> Estimate:
        """With what it takes to make the plan, whenever the cache lacks it."""
        nbytes = prepared.footprint.plan + prepared.footprint.packing
        return replace(prepared.estimate, planning=(partial(self._unless_planned, prepared.key, backend, nbytes),))

    def _prepare(self, kind: Kind, key: Hashable, target: Target | None, trace: Callable[[], Traced]) -> Prepared:
        if (prepared := self.cache.get(key)) is None:
            self.misses[kind] += 1
            prepared = Prepared(key, trace(), target)
            self.cache.put(prepared)
        return prepared

    def _add_plan(self, prepared: Prepared, backend: BackendName, partition: Partition | None) -> None:
        packings = self.store.misses
        prepared.plans[backend] = self.compile(prepared.traced, backend, partial(self.cache.recount, prepared.key))
        # The reference packs nothing, so its plan would not keep the weights that others need.
        stays = partition and partition.is_from_file and backend is not BackendName.REFERENCE
        self.cache.put(prepared, partition if stays else None)
        if self.store.misses > packings and prepared.footprint.packing >= _WORTH_TRIMMING_BYTES:
            give_back()

    def _unless_planned(self, key: Hashable, backend: BackendName, nbytes: int) -> int:
        prepared = self.cache.get(key)
        return 0 if prepared and backend in prepared.plans else nbytes
