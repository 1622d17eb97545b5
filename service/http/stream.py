"""A socket's bytes, for the one task that serves its connection."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import cast

from service.core.errors import ClientLeftError

BUFFERED_BYTES = 64 << 10
"""The most that is taken off a socket before a request asks for it."""

# All connections share it. Just the bytes of one read are copied out of it, before the next read.
_SCRATCH = memoryview(bytearray(BUFFERED_BYTES))


class Stream(asyncio.BufferedProtocol):
    """Unlike asyncio's streams, it can read straight into a tensor's buffer. It holds no buffer between reads."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.unread = bytearray()
        self.on_close: Callable[[], object] | None = None
        self.waiting_since: float | None = None
        """When it began to wait for the client to send or to take bytes, if it is waiting."""
        self._unfilled: memoryview | None = None
        self._filled = 0
        self._readable: asyncio.Future[bool] | None = None
        self._writable: asyncio.Future[bool] | None = None
        self._reading_paused = self._writing_paused = False

    async def read_more(self, seconds: float | None = None) -> bool:
        """Waits until `unread`, which must not be full, has grown. False if the time ran out first."""
        self.check_open()
        self._readable = self.loop.create_future()
        return await self._wait(self._readable, seconds)

    def take(self, most: int) -> bytearray:
        taken = self.unread[:most]
        del self.unread[:most]
        if self._reading_paused and len(self.unread) < BUFFERED_BYTES and not self.transport.is_closing():
            self._reading_paused = False
            self.transport.resume_reading()
        return taken

    async def read_into(self, buffer: memoryview, seconds: float) -> int:
        """Fills `buffer`, or as much of it as arrives in time. Returns how many bytes it has written."""
        self._filled = min(len(buffer), len(self.unread))
        buffer[: self._filled] = self.take(self._filled)
        if self._filled < len(buffer):
            self._unfilled = buffer[self._filled :]
            try:
                await self.read_more(seconds)
            finally:
                self._unfilled = None
        return self._filled

    async def write(self, data: bytes | memoryview, seconds: float) -> bool:
        """Returns once the system has taken all of `data`, which may then be freed. False if the time ran out first."""
        self.check_open()
        self.transport.write(data)
        if not self._writing_paused:
            return True
        self._writable = self.loop.create_future()
        return await self._wait(self._writable, seconds)

    def check_open(self) -> None:
        if self.transport.is_closing():
            raise ClientLeftError("the client closed the connection")

    async def _wait(self, event: asyncio.Future[bool], seconds: float | None) -> bool:
        timer = None if seconds is None else self.loop.call_later(seconds, _settle, event, False)
        self.waiting_since = monotonic()
        try:
            happened = await event
        finally:
            self.waiting_since = None
            if timer:
                timer.cancel()
        if not happened:
            self.check_open()
        return happened

    # The event loop calls all that follows.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # One unsent byte of a reply keeps all of its buffer alive.
        self.transport.set_write_buffer_limits(high=1, low=0)

    def connection_lost(self, exc: Exception | None) -> None:
        _settle(self._readable, False)
        _settle(self._writable, False)
        if self.on_close:
            self.on_close()

    def get_buffer(self, sizehint: int) -> memoryview:
        if self._unfilled is not None:
            return self._unfilled
        return _SCRATCH[: max(1, BUFFERED_BYTES - len(self.unread))]

    def buffer_updated(self, nbytes: int) -> None:
        if self._unfilled is None:
            self.unread += _SCRATCH[:nbytes]
            if len(self.unread) >= BUFFERED_BYTES and not self._reading_paused:
                self._reading_paused = True
                self.transport.pause_reading()
            _settle(self._readable, True)
            return
        self._filled += nbytes
        self._unfilled = self._unfilled[nbytes:]
        if not self._unfilled:
            self._unfilled = None
            _settle(self._readable, True)

    def pause_writing(self) -> None:
        self._writing_paused = True

    def resume_writing(self) -> None:
        self._writing_paused = False
        _settle(self._writable, True)


def _settle(event: asyncio.Future[bool] | None, happened: bool) -> None:
    if event is not None and not event.done():
        event.set_result(happened)
