"""One request on a connection: its body coming in, and its reply going out."""

import asyncio
import re
from collections.abc import Callable, Iterable
from http import HTTPStatus
from time import monotonic

from starlette.types import Message

from service.core.errors import ClientLeftError, UnreadableBodyError
from service.http.head import Head
from service.http.stream import BUFFERED_BYTES, Stream

SCOPE_KEY = "opserve.link"

Headers = Iterable[tuple[bytes, bytes]]

_STATUS_LINES = {status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode() for status in HTTPStatus}
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]{1,16})[ \t]*(;[^\r\n]*)?")
_LONGEST_LINE = 4096
_MOST_TRAILERS = 100
# A client may cut its body into single bytes, and other connections must have their turn.
_CHUNKS_AT_ONCE = 256
# Parts under this size are joined, since a write costs more than the copy.
_JOINED_BYTES = 64 << 10
# TLS copies all that it is given.
_WRITTEN_AT_ONCE = 1 << 20


def reply_head(status: int, headers: Headers) -> bytes:
    line = _STATUS_LINES.get(status) or b"HTTP/1.1 %d \r\n" % status
    return b"".join([line, *[b"%b: %b\r\n" % header for header in headers], b"\r\n"])


class Link:
    """It has ASGI's `receive` and `send`, and adds what ASGI cannot express.

    That is reading a body from the socket straight into its final buffer, and hearing at once that a client has left.
    """

    def __init__(self, stream: Stream, head: Head, default_headers: Headers, transfer_timeout: float) -> None:
        self.keep_alive = head.keep_alive
        self.body_complete = head.length == 0
        self.reply_started = self.reply_complete = False
        self.is_trusted = False
        """Whether the client has shown that it may use the server."""
        self._stream = stream
        self._default_headers = default_headers
        self._transfer_timeout = transfer_timeout
        self._is_chunked = head.length is None
        self._bytes_left = head.length or 0  # Of the body, or of its current chunk.
        self._chunks = 0
        self._awaits_continue = head.expects_continue and not self.body_complete
        self._body_announced = False
        self._replies_without_body = head.scope["method"] == "HEAD"
        self._unsent: list[bytes | memoryview] = []
        self._unsent_bytes = 0
        self._reply_deadline = 0.0

    @property
    def gone(self) -> bool:
        return self._stream.transport.is_closing()

    def call_on_leave(self, callback: Callable[[], object] | None) -> None:
        self._stream.on_close = callback

    async def wait_for_start_of_body(self) -> None:
        """Returns once the connection has buffered as much of a body of known length as it will."""
        self._ask_for_body()
        while len(self._stream.unread) < min(self._bytes_left, BUFFERED_BYTES):
            await self._stream.read_more()

    async def read_into(self, buffer: memoryview, seconds: float) -> int:
        """Reads on in a body of known length for up to `seconds`. Returns how many bytes of `buffer` it has written."""
        self._ask_for_body()
        count = await self._stream.read_into(buffer[: self._bytes_left], seconds)
        self._bytes_left -= count
        self.body_complete = not self._bytes_left
        return count

    async def receive(self) -> Message:
        try:
            while self.body_complete and self._body_announced:  # By ASGI's rules, only the client's leaving is to come.
                await self._stream.read_more()
            self._ask_for_body()
            part = await self._read_part()
        except ClientLeftError:
            return {"type": "http.disconnect"}
        self._body_announced = self.body_complete
        return {"type": "http.request", "body": bytes(part), "more_body": not self.body_complete}

    async def skip_body(self) -> None:
        while not self.body_complete:
            await self._read_part()

    async def send(self, message: Message) -> None:
        """Raises ClientLeftError if the client has left, or does not take the reply in time."""
        if message["type"] == "http.response.start":
            return self._start_reply(message["status"], [*self._default_headers, *message["headers"]])
        part = b"" if self._replies_without_body else message.get("body", b"")
        is_last = not message.get("more_body")
        if len(part) < _JOINED_BYTES:
            self._unsent.append(part)
            self._unsent_bytes += len(part)
            if is_last or self._unsent_bytes >= _JOINED_BYTES:
                await self._flush()
        else:
            await self._flush()
            for start in range(0, len(part), _WRITTEN_AT_ONCE):
                await self._write(memoryview(part)[start : start + _WRITTEN_AT_ONCE])
        self.reply_complete = is_last

    def _ask_for_body(self) -> None:
        if self._awaits_continue:
            self._awaits_continue = False
            self._stream.check_open()
            self._stream.transport.write(reply_head(100, []))

    async def _read_part(self) -> bytearray:
        if self._is_chunked and not self._bytes_left:
            await self._start_chunk()
        while self._bytes_left and not self._stream.unread:
            await self._stream.read_more()
        part = self._stream.take(self._bytes_left)
        self._bytes_left -= len(part)
        if not self._is_chunked:
            self.body_complete = not self._bytes_left
        return part

    async def _start_chunk(self) -> None:
        """Reads from the end of one chunk's data to the start of the next one's, or to the end of the body."""
        # If this fails or is cancelled, nothing says where the next request begins.
        keep_alive, self.keep_alive = self.keep_alive, False
        if self._chunks and await self._read_line():
            raise UnreadableBodyError("a chunk of the body is longer than its size says")
        if not (size := _CHUNK_SIZE.fullmatch(await self._read_line())):
            raise UnreadableBodyError("expected the size of a chunk of the body")
        self._bytes_left = int(size[1], 16)
        if not self._bytes_left:
            await self._skip_trailers()
            self.body_complete = True
        self.keep_alive = keep_alive
        self._chunks += 1
        if self._chunks % _CHUNKS_AT_ONCE == 0:
            await asyncio.sleep(0)

    async def _skip_trailers(self) -> None:
        for _ in range(_MOST_TRAILERS + 1):
            if not await self._read_line():
                return
        raise UnreadableBodyError(f"expected at most {_MOST_TRAILERS} headers after the body")

    async def _read_line(self) -> bytearray:
        while (end := self._stream.unread.find(b"\n", 0, _LONGEST_LINE)) < 0:
            if len(self._stream.unread) >= _LONGEST_LINE:
                raise UnreadableBodyError(f"expected at most {_LONGEST_LINE:,} bytes in a line between chunks")
            await self._stream.read_more()
        line = self._stream.take(end + 1)
        if not line.endswith(b"\r\n"):
            raise UnreadableBodyError("expected each line between chunks to end in CRLF")
        return line[:-2]

    def _start_reply(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        named = dict(headers)
        has_length = b"content-length" in named or status in (204, 304)
        # A client that waits for "100 Continue" may or may not go on to send its body.
        if self._awaits_continue or not has_length or b"connection" in named:
            self.keep_alive = False
        if not self.keep_alive and b"connection" not in named:
            headers.append((b"connection", b"close"))
        self._unsent.append(reply_head(status, headers))
        self._reply_deadline = monotonic() + self._transfer_timeout
        self.reply_started = True

    async def _flush(self) -> None:
        joined = b"".join(self._unsent)
        self._unsent, self._unsent_bytes = [], 0
        if joined:
            await self._write(joined)

    async def _write(self, data: bytes | memoryview) -> None:
        if not await self._stream.write(data, self._reply_deadline - monotonic()):
            self._stream.transport.abort()
            raise ClientLeftError("the client did not take the reply in time")
