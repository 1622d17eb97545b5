"""Quantities that requests share: memory and threads."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class Share:
    """What one request holds of a pool."""

    amount: int = 0


class Pool:
    """Whoever fits goes first, so that a small request never waits behind a large one."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.used = 0
        self.waiting: dict[asyncio.Future[bool], tuple[Share, int]] = {}

    def take(self, share: Share, amount: int) -> bool:
        """Raises `share` to `amount` if that fits. More than the capacity can be had only alone."""
        others = self.used - share.amount
        if others and others + amount > self.capacity:
            return False
        self._set(share, amount)
        return True

    def shrink(self, share: Share, amount: int) -> None:
        if amount < share.amount:
            self._set(share, amount)
            self._serve_waiting()

    def _set(self, share: Share, amount: int) -> None:
        self.used += amount - share.amount
        share.amount = amount

    def _serve_waiting(self) -> None:
        # Those that hold most go first, since they have most to give back.
        for turn, (share, amount) in sorted(self.waiting.items(), key=lambda entry: -entry[1][0].amount):
            if not turn.done() and self.take(share, amount):
                turn.set_result(True)


class BodyPool(Pool):
    """Memory for bodies. A share is of a fixed size, or grows as its body arrives, or is a loan.

    Growing shares could fill the pool and then all wait for more. So all but the largest leave room for a whole body,
    and the largest can always finish.

    A loan is for a client that has yet to show a key. It grows too, but is called in when any other request needs it.
    """

    def __init__(self, capacity: int, largest_body: int) -> None:
        super().__init__(capacity)
        self._capacity_for_smaller = max(capacity - largest_body, capacity // 2)
        self._growing: set[Share] = set()
        self._loans: dict[Share, Callable[[], None]] = {}

    def let_grow(self, share: Share, amount: int) -> bool:
        """Makes a share a growing one of just `amount`, unless the growing ones already hold too much."""
        if not self._leaves_capacity(share, amount):
            return False
        self._growing.add(share)
        self.shrink(share, amount)
        return True

    def lend(self, share: Share, call_in: Callable[[], None]) -> None:
        """`call_in` must free the body's memory at once."""
        self._loans[share] = call_in

    def fix(self, share: Share) -> None:
        """Notes that the share's body has arrived, or never will."""
        self._loans.pop(share, None)
        if share in self._growing:
            self._growing.remove(share)
            self._serve_waiting()

    def take(self, share: Share, amount: int) -> bool:
        # One loan gives way to another only if it is larger, so that no stranger can crowd out a camera's frame.
        least_called = amount if share in self._loans else 0
        loans = [loan for loan in self._loans if loan is not share and loan.amount > least_called]
        if not self._fits(share, amount, self.used - share.amount - sum(loan.amount for loan in loans)):
            return False
        self._set(share, amount)
        for loan in sorted(loans, key=lambda loan: -loan.amount):
            if self.used > self.capacity:
                self._set(loan, 0)
                self._loans.pop(loan)()
        return True

    def _fits(self, share: Share, amount: int, others: int) -> bool:
        if share not in self._growing:
            return not others or others + amount <= self.capacity
        if not self._leaves_capacity(share, amount):
            return False
        # In a pool too small for a whole body, the largest would otherwise wait for those that wait for it.
        rivals = self._rivals(share)
        return others + amount <= self.capacity or (others == sum(rivals) and amount >= max(rivals, default=0))

    def _leaves_capacity(self, share: Share, amount: int) -> bool:
        amounts = [amount, *self._rivals(share)]
        return sum(amounts) - max(amounts) <= self._capacity_for_smaller

    def _rivals(self, share: Share) -> list[int]:
        return [rival.amount for rival in self._growing if rival is not share]
