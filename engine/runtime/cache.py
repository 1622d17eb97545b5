"""A cache whose memory is bounded, however its entries vary."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

V = TypeVar("V")


class Cache(Generic[V]):
    """Drops the least recently used entries to stay within `capacity` bytes. Any number of threads may share one."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.nbytes = self.hits = self.misses = 0
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                self.misses += 1
                return None
            self.hits += 1
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: V, nbytes: int) -> None:
        """An entry that would not fit by itself is not kept, and displaces nothing."""
        if nbytes > self.capacity:
            return
        with self._lock:
            self._discard(key)
            self._entries[key] = value, nbytes
            self.nbytes += nbytes
            while self.nbytes > self.capacity:
                self._discard(next(iter(self._entries)))

    def remove(self, key: Hashable) -> bool:
        """Whether it was there."""
        with self._lock:
            return self._discard(key)

    def clear(self) -> None:
        with self._lock:
            for key in list(self._entries):
                self._discard(key)

    def drop_oldest(self) -> int:
        """Drops the least recently used entry. Returns the bytes that it counted for, or 0 if there was none."""
        with self._lock:
            before = self.nbytes
            if self._entries:
                self._discard(next(iter(self._entries)))
            return before - self.nbytes

    def _discard(self, key: Hashable) -> bool:
        if entry := self._entries.pop(key, None):
            self.nbytes -= entry[1]
        return entry is not None
