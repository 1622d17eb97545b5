"""All that leans on uvicorn's internals. pyproject.toml pins its version, and the service also runs without this.

It adds what ASGI cannot express: reading a body from the socket straight into its final buffer, hearing at once that a
client has left, sending a reply in one write, cutting a connection off, and limits on the time and size of a request's
head.
"""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

SCOPE_KEY = "opserve.link"
_MOST_HEAD_BYTES = 64 << 10


class Connection(HttpToolsProtocol):
    head_timeout: ClassVar[float] = 30
    on_leave: Callable[[], object] | None = None
    _head_bytes: int | None = None  # Of a request whose head is incomplete.
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_timer = self.loop.call_later(self.head_timeout, transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_head_timer()
        if self.on_leave:
            self.on_leave()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            if self._head_bytes > _MOST_HEAD_BYTES:
                return self.send_400_response("The request's headers are too long.")
            self._head_bytes += len(data)
        # Any byte stops uvicorn's keep-alive timer, even one that starts no request.
        if self._head_timer is None and (self.cycle is None or self.cycle.response_complete):
            self._head_timer = self.loop.call_later(self.head_timeout, self.transport.abort)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._head_bytes = None
        self._stop_head_timer()
        self.scope[SCOPE_KEY] = Link(self, self.cycle)  # type: ignore[literal-required]

    def _stop_head_timer(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None


class Link:
    """One request's hold on its connection."""

    __slots__ = ("_connection", "_cycle")

    def __init__(self, connection: Connection, cycle: RequestResponseCycle) -> None:
        self._connection = connection
        self._cycle = cycle

    @property
    def gone(self) -> bool:
        return self._connection.transport.is_closing()

    @property
    def body_complete(self) -> bool:
        return not self._cycle.more_body

    @property
    def congested(self) -> bool:
        """Whether a reply is waiting for the client to take it."""
        return self._connection.flow.write_paused

    def call_on_leave(self, callback: Callable[[], object] | None) -> None:
        self._connection.on_leave = callback

    def abort(self) -> None:
        self._connection.transport.abort()

    def in_one_write(self) -> AbstractContextManager[None]:
        """Holds back what is sent within it, which must not wait for the client."""
        return _Gatherer(self._cycle)

    async def read_into(self, buffer: memoryview) -> bool:
        """Fills `buffer` with a body of just its length. False if the client left first."""
        connection, cycle = self._connection, self._cycle
        arrived = len(cycle.body)
        buffer[:arrived], cycle.body = cycle.body, bytearray()
        if not cycle.more_body or self.gone:
            connection.flow.resume_reading()
            return not cycle.more_body
        if cycle.waiting_for_100_continue:
            connection.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            cycle.waiting_for_100_continue = False
        filler = _Filler(connection, buffer[arrived:])
        _hand_socket_to(filler, connection)
        try:
            return await filler.filled
        finally:
            if filler.rest and not self.gone:  # Cancelled: the parser has missed bytes, and cannot find the next head.
                cycle.keep_alive = False
                connection.flow.pause_reading()
                connection.transport.set_protocol(connection)


class _Gatherer:
    """Stands in for a reply's transport. uvicorn writes the head apart, at the cost of a system call and a packet."""

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle, self._transport = cycle, cycle.transport
        self._pieces: list[bytes] = []

    def __enter__(self) -> None:
        self._cycle.transport = self  # type: ignore[assignment]

    def write(self, data: bytes) -> None:
        self._pieces.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def __exit__(self, *exception: object) -> None:
        self._cycle.transport = self._transport
        self._flush()

    def _flush(self) -> None:
        if self._pieces:
            self._transport.write(b"".join(self._pieces))
            self._pieces.clear()


class _Filler(asyncio.BufferedProtocol):
    """Stands in for a connection until a buffer is full."""

    def __init__(self, connection: Connection, rest: memoryview) -> None:
        self._connection = connection
        self.rest = rest
        self.filled: asyncio.Future[bool] = connection.loop.create_future()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self.rest

    def buffer_updated(self, nbytes: int) -> None:
        self.rest = self.rest[nbytes:]
        if not self.rest:
            # The old parser still waits for the body that it never saw.
            self._connection.parser = httptools.HttpRequestParser(self._connection)
            self._connection.cycle.more_body = False
            _hand_socket_to(self._connection, self._connection)
            self._finish(True)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.connection_lost(exc)
        self._finish(False)

    def resume_writing(self) -> None:
        self._connection.resume_writing()

    def _finish(self, complete: bool) -> None:
        if not self.filled.done():
            self.filled.set_result(complete)


def _hand_socket_to(protocol: Any, connection: Connection) -> None:
    # uvloop notes which kind of protocol it serves when reading starts.
    connection.flow.pause_reading()
    connection.transport.set_protocol(protocol)
    connection.flow.resume_reading()
