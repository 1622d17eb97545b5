"""Who may go on, who waits, and who is turned away.

A request takes three things in a fixed order: memory for its body, memory for its work, and a thread. It asks for each
kind of memory once, and a thread never waits for memory, so requests cannot block each other for ever.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Self, TypeVar

from schemas import InvalidRequestError
from schemas.errors import quote
from service.errors import DeadlineError, OverloadedError
from service.exchange import Exchange
from service.settings import Settings

T = TypeVar("T")


class Pool:
    """A quantity to share out. Whoever fits goes first, so that a small request never waits behind a large one."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.used = 0
        self.waiting: dict[asyncio.Future[bool], int] = {}

    def take(self, amount: int) -> bool:
        """More than the capacity can be had only alone."""
        fits = self.used + amount <= self.capacity or not self.used
        self.used += amount * fits
        return fits

    def give(self, amount: int) -> None:
        self.used -= amount
        for turn, wanted in list(self.waiting.items()):
            if not turn.done() and self.take(wanted):
                turn.set_result(True)


class Admission:
    def __init__(self, settings: Settings, threads: int) -> None:
        self.settings = settings
        self.bodies = Pool(settings.max_bytes_in_flight // 4)
        self.work = Pool(settings.max_bytes_in_flight - self.bodies.capacity)
        # Two at least, so that one long job does not hold up all others.
        self.threads = Pool(max(2, threads))
        self.executor = ThreadPoolExecutor(self.threads.capacity, "opserve")

    @property
    def queue_depth(self) -> int:
        return len(self.bodies.waiting) + len(self.work.waiting) + len(self.threads.waiting)

    @property
    def bytes_in_flight(self) -> int:
        return self.bodies.used + self.work.used


class Ticket:
    """What one request holds. All is given back at the end of its `with` block."""

    def __init__(self, admission: Admission, exchange: Exchange) -> None:
        self._admission = admission
        self._exchange = exchange
        self._patience = min(admission.settings.queue_timeout, _clients_patience(exchange))
        self._held: dict[Pool, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for pool in list(self._held):
            self._shrink(pool, 0)

    async def hold_body(self, nbytes: int) -> None:
        await self._hold(self._admission.bodies, nbytes)

    def shrink_body(self, nbytes: int) -> None:
        self._shrink(self._admission.bodies, nbytes)

    async def hold_work(self, nbytes: int) -> None:
        total = nbytes + self._held.get(self._admission.bodies, 0)
        self._admission.settings.enforce("max_bytes_in_flight", total, "the request needs {} bytes of memory")
        await self._hold(self._admission.work, nbytes)

    def hold_only_reply(self, nbytes: int) -> None:
        self._shrink(self._admission.bodies, 0)
        self._shrink(self._admission.work, nbytes)

    async def in_thread(self, work: Callable[[], T]) -> T:
        await self._hold(self._admission.threads, 1)
        try:
            self._exchange.check_present()
            return await asyncio.get_running_loop().run_in_executor(self._admission.executor, work)
        finally:
            self._shrink(self._admission.threads, 0)

    async def _hold(self, pool: Pool, amount: int) -> None:
        if not amount or pool.take(amount):
            self._held[pool] = amount
            return
        if self._admission.queue_depth >= self._admission.settings.max_queue:
            raise OverloadedError(f"the queue is full, with {self._admission.queue_depth} requests; try again shortly")
        exchange, loop = self._exchange, asyncio.get_running_loop()
        turn: asyncio.Future[bool] = loop.create_future()

        def give_up() -> None:
            if not turn.done():
                turn.set_result(False)

        pool.waiting[turn] = amount
        timer = loop.call_later(exchange.started + self._patience - perf_counter(), give_up)
        if exchange.link:
            exchange.link.call_on_leave(give_up)
        try:
            await turn
        finally:
            del pool.waiting[turn]
            timer.cancel()
            if not turn.cancelled() and turn.result():
                self._held[pool] = amount
            exchange.account.spent("wait")
        exchange.check_present()
        if not turn.result():
            raise DeadlineError(f"the server was too busy to start within {self._patience:g} s")

    def _shrink(self, pool: Pool, amount: int) -> None:
        if (spare := self._held.get(pool, 0) - amount) > 0:
            self._held[pool] = amount
            pool.give(spare)


def _clients_patience(exchange: Exchange) -> float:
    if (text := exchange.header(b"x-queue-timeout")) is None:
        return float("inf")
    if not (text.isascii() and text.replace(".", "", 1).isdigit()):
        raise InvalidRequestError(f"expected seconds, such as 0.5, got {quote(text)}", "X-Queue-Timeout")
    return float(text)
