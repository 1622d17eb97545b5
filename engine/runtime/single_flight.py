"""Work that several threads may want at the same moment, and that only one of them should do."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")


class SingleFlight(Generic[T]):
    def __init__(self) -> None:
        self._flights: dict[Hashable, Future[T]] = {}
        self._lock = threading.Lock()

    def run(self, key: Hashable, work: Callable[[], T]) -> T:
        """Calls `work`, unless another thread is at it under this key. Then it waits, and takes that one's result."""
        own: Future[T] = Future()
        while True:
            with self._lock:
                flight = self._flights.setdefault(key, own)
            if flight is own:
                break
            with suppress(CancelledError):
                return flight.result()
        try:
            own.set_result(result := work())
        finally:
            with self._lock:
                del self._flights[key]
            own.cancel()  # After a failure each waiter tries for itself, and so gets an error of its own.
        return result
