"""The one cache of prepared work.

Its bound covers the plans and their weights, each weight once however many plans share it. The latest plan of each
partition of a model file stays outside the bound, for as long as the model lasts. That keeps the model's weights
packed, so a plan for another size finds them.
"""

import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

from engine.graph.partitions import Partition
from engine.runtime.prepared import Prepared, Weight

_MOST_ENTRIES = 2048


class _Entry(NamedTuple):
    prepared: Prepared
    own_bytes: int
    weights: frozenset[Weight]


class PlanCache:
    """Drops the least recently used entries to stay within `capacity` bytes. Any number of threads may share one."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.plan_bytes = self.weight_bytes = 0
        self.resident_bytes = 0
        """The bytes of the models' latest plans and of their weights, which stay outside the bound."""
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._holders: Counter[Weight] = Counter()
        self._alive: WeakValueDictionary[Hashable, Prepared] = WeakValueDictionary()
        self._resident: WeakKeyDictionary[Partition, Prepared] = WeakKeyDictionary()
        self._resident_weights: WeakSet[Weight] = WeakSet()
        self._residents_counted = 0
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        return self.plan_bytes + self.weight_bytes

    def get(self, key: Hashable) -> Prepared | None:
        """It also finds one that is no entry, while a model or a running request holds it."""
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
                return entry.prepared
            return self._alive.get(key)

    def put(self, prepared: Prepared, partition: Partition | None = None) -> None:
        """Counts `prepared` as it is now. With the `partition` of a model file, it becomes that one's latest plan."""
        with self._lock:
            self._alive[prepared.key] = prepared
            self._discard(prepared.key)
            entry = _Entry(prepared, *prepared.holdings())
            if partition:
                self._resident[partition] = prepared
            if len(self._resident) != self._residents_counted or prepared in self._resident.values():
                self._count_residents()
            if entry.own_bytes + self._bounded_bytes(entry.weights) <= self.capacity:
                self._add(entry)
            while self._entries and (self.nbytes > self.capacity or len(self._entries) > _MOST_ENTRIES):
                self._discard(next(iter(self._entries)))

    def recount(self, key: Hashable) -> None:
        """For work whose plans have taken or dropped weights since it was put."""
        if prepared := self.get(key):
            self.put(prepared)

    def forget(self, is_gone: Callable[[Any], bool]) -> None:
        """Drops the entries with such keys, and counts anew what the remaining models hold."""
        with self._lock:
            for key in list(filter(is_gone, self._entries)):
                self._discard(key)
            self._count_residents()

    def drop_oldest(self) -> int:
        """Drops the least recently used entry. Returns the bytes that this frees, or 0 if there was none."""
        with self._lock:
            before = self.nbytes
            if self._entries:
                self._discard(next(iter(self._entries)))
            return before - self.nbytes

    def _add(self, entry: _Entry) -> None:
        self._entries[entry.prepared.key] = entry
        self.plan_bytes += entry.own_bytes
        self.weight_bytes += self._bounded_bytes(weight for weight in entry.weights if weight not in self._holders)
        self._holders.update(entry.weights)

    def _discard(self, key: Hashable) -> None:
        if (entry := self._entries.pop(key, None)) is None:
            return
        self.plan_bytes -= entry.own_bytes
        self._holders.subtract(entry.weights)
        unheld = [weight for weight in entry.weights if not self._holders[weight]]
        self.weight_bytes -= self._bounded_bytes(unheld)
        for weight in unheld:
            del self._holders[weight]

    def _count_residents(self) -> None:
        holdings = [prepared.holdings() for prepared in self._resident.values()]
        weights = {weight for _, shared in holdings for weight in shared}
        self._residents_counted, self._resident_weights = len(holdings), WeakSet(weights)
        self.resident_bytes = sum(own for own, _ in holdings) + sum(weight.nbytes for weight in weights)
        self.weight_bytes = self._bounded_bytes(self._holders)

    def _bounded_bytes(self, weights: Iterable[Weight]) -> int:
        return sum(weight.nbytes for weight in weights if weight not in self._resident_weights)
