"""One bound on the memory of requests and caches together."""

from collections.abc import Sequence
from typing import Protocol

from engine.backends.memory import give_back, reusable_bytes
from service.core.settings import Settings


class Droppable(Protocol):
    """A cache."""

    capacity: int

    @property
    def nbytes(self) -> int: ...

    def drop_oldest(self) -> int:
        """Returns the bytes that this frees, or 0 if the cache is empty."""


class Budget:
    """Caches and freed buffers may fill the memory that requests leave free, and give it up when those need it.

    Freed buffers give way first, and then the `caches` in their order.
    """

    def __init__(self, settings: Settings, caches: Sequence[Droppable]) -> None:
        self._caches = caches
        # Kept tensors fit beside the requests, and an idle server can fill every cache.
        busy, idle = settings.max_bytes_in_flight + settings.max_kept_bytes, sum(cache.capacity for cache in caches)
        self.capacity = max(busy, idle)

    def make_room(self, bytes_in_flight: int) -> None:
        excess = bytes_in_flight + sum([cache.nbytes for cache in self._caches]) - self.capacity
        if excess + reusable_bytes() <= 0:
            return
        for cache in self._caches:
            while excess > 0 and (nbytes := cache.drop_oldest()):
                excess -= nbytes
        give_back()
