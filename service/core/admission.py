"""Who may go on, who waits, and who is turned away.

A request takes three things in a fixed order: memory for its body, memory for its work, and a thread. It never waits
for an earlier one while it holds a later one, so requests cannot block each other for ever.
"""

import asyncio
from bisect import bisect_right
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Protocol, Self, TypeVar

from service.core.budget import Budget
from service.core.errors import DeadlineError, OverloadedError
from service.core.jobs import Account
from service.core.pools import BodyPool, Pool, Share
from service.core.settings import Settings

T = TypeVar("T")

_LANE_LIMITS = (1 << 26, 1 << 29)
"""The work that parts light jobs from middling ones, and those from heavy ones: about 5 and 40 ms of a fast core."""


class Caller(Protocol):
    """Whoever waits for a request's reply."""

    started: float
    account: Account

    def check_present(self) -> None:
        """Raises ClientLeftError if it has left."""

    def call_on_leave(self, callback: Callable[[], object]) -> None: ...


class Admission:
    """Jobs of each weight have a lane of threads to themselves, so that a light one never waits behind heavy ones."""

    def __init__(self, settings: Settings, threads: int, budget: Budget) -> None:
        self.settings = settings
        self.budget = budget
        self.bodies = BodyPool(settings.max_bytes_in_flight // 4, settings.max_body_bytes)
        self.work = Pool(settings.max_bytes_in_flight - self.bodies.capacity)
        # Two threads at least, so that one long job does not hold up its lane.
        self.lanes = [Pool(max(2, threads)) for _ in range(len(_LANE_LIMITS) + 1)]
        self.executor = ThreadPoolExecutor(sum(lane.capacity for lane in self.lanes) + 1, "opserve")

    @property
    def queue_depth(self) -> int:
        return sum(len(pool.waiting) for pool in (self.bodies, self.work, *self.lanes))

    @property
    def jobs_running(self) -> int:
        return sum(lane.used for lane in self.lanes)

    @property
    def bytes_in_flight(self) -> int:
        return self.bodies.used + self.work.used

    def keep_to_budget(self) -> None:
        self.budget.make_room(self.bytes_in_flight)


class Ticket:
    """What one request holds. All is given back at the end of its `with` block."""

    def __init__(self, admission: Admission, caller: Caller, patience: float) -> None:
        """Its work must start within `patience` seconds of its arrival, and within the server's own limit."""
        self._admission = admission
        self._caller = caller
        self._patience = min(admission.settings.queue_timeout, patience)
        self._body, self._work = Share(), Share()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.fix_body()
        self.hold_only_reply(0)

    def try_hold_body(self, nbytes: int) -> bool:
        if not self._admission.bodies.take(self._body, nbytes):
            return False
        self._admission.keep_to_budget()
        return True

    async def hold_body(self, nbytes: int) -> None:
        await self._hold(self._admission.bodies, self._body, nbytes)
        self._admission.keep_to_budget()

    def let_body_grow(self) -> None:
        """From now until `fix_body`, the body may ask for more again and again."""
        self._admission.bodies.let_grow(self._body, 0)

    def yield_body(self, arrived: int) -> bool:
        """If others wait, gives back the memory for all that has not arrived, and lets the body grow from there."""
        bodies = self._admission.bodies
        return bool(bodies.waiting) and bodies.let_grow(self._body, arrived)

    def borrow_body(self, call_in: Callable[[], None]) -> None:
        """From now until `fix_body`, the body's memory goes to any request that needs it. `call_in` must free it."""
        self._admission.bodies.lend(self._body, call_in)

    def fix_body(self) -> None:
        self._admission.bodies.fix(self._body)

    async def hold_work(self, nbytes: int, planning_bytes: int = 0) -> None:
        """Planning counts like other memory, but is no reason to refuse a request: it comes once, for the model."""
        total = nbytes + self._body.amount
        self._admission.settings.enforce("max_bytes_in_flight", total, "the request needs {} bytes of memory")
        self._admission.work.shrink(self._work, 0)  # Those who hold some and wait for more could block each other.
        if nbytes or planning_bytes:
            await self._hold(self._admission.work, self._work, nbytes + planning_bytes)
            self._admission.keep_to_budget()

    def hold_only_reply(self, nbytes: int) -> None:
        self._admission.bodies.shrink(self._body, 0)
        self._admission.work.shrink(self._work, nbytes)

    async def in_thread(self, task: Callable[[], T], work: int) -> T:
        """`work` is about how many elementary operations the task takes."""
        admission, thread = self._admission, Share()
        lane = admission.lanes[bisect_right(_LANE_LIMITS, work)]
        try:
            await self._hold(lane, thread, 1)
            self._caller.check_present()
            return await asyncio.get_running_loop().run_in_executor(admission.executor, task)
        finally:
            lane.shrink(thread, 0)
            admission.keep_to_budget()  # The work may have added to the caches.

    async def _hold(self, pool: Pool, share: Share, amount: int) -> None:
        if pool.take(share, amount):
            return
        if self._admission.queue_depth >= self._admission.settings.max_queue:
            raise OverloadedError(f"the queue is full, with {self._admission.queue_depth} requests; try again shortly")
        caller, loop = self._caller, asyncio.get_running_loop()
        caller.check_present()
        turn: asyncio.Future[bool] = loop.create_future()

        def give_up() -> None:
            if not turn.done():
                turn.set_result(False)

        pool.waiting[turn] = share, amount
        timer = loop.call_later(caller.started + self._patience - perf_counter(), give_up)
        caller.call_on_leave(give_up)
        try:
            await turn
        finally:
            del pool.waiting[turn]
            timer.cancel()
            caller.account.spent("wait")
        caller.check_present()
        if not turn.result():
            raise DeadlineError(f"the server was too busy to start within {self._patience:g} s")
