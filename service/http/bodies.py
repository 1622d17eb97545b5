"""Takes a request's body off the connection, within the limits on size, time and memory."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from time import monotonic
from typing import TypeVar
from urllib.parse import parse_qsl

from engine.backends.memory import allocate
from schemas.errors import quote
from service.core.admission import Ticket
from service.core.errors import (
    OverloadedError,
    UnauthorizedError,
    UnreadableBodyError,
    UnsupportedMediaError,
    UploadTimeoutError,
)
from service.core.settings import Settings
from service.http.access import Access
from service.http.exchange import Exchange
from service.http.link import Link
from service.wire.body import Body
from service.wire.form import FORM, body_of_form
from service.wire.replies import JSON_LENGTH

T = TypeVar("T")

# The server buffers this much of any connection anyway, so such a body need not wait for memory.
SMALL_BODY = 64 << 10
_ALIGNMENT = 64
# How long a body may hold memory that it has not filled, while others wait for that.
_GRACE_SECONDS = 0.25


async def read_body(exchange: Exchange, ticket: Ticket, settings: Settings, access: Access) -> Body:
    length, json_length = _count(exchange, "content-length"), _count(exchange, JSON_LENGTH)
    coding = (exchange.header(b"content-encoding") or "identity").lower()
    if coding not in ("identity", "gzip", "deflate"):
        raise UnsupportedMediaError(f"expected the Content-Encoding gzip or deflate, got {quote(coding)}")
    settings.enforce("max_body_bytes", length or 0, "the body has {} bytes")

    upload = _Upload(exchange, ticket, settings, is_compressed=coding != "identity")
    if exchange.owes_key:
        data = await upload.read_keyless_form(partial(access.check_form, exchange))
    elif exchange.link and length is not None and coding == "identity":
        # Kernels then find the tensors' bytes aligned.
        data = await upload.read_declared(exchange.link, length, padding=-(json_length or 0) % _ALIGNMENT)
    else:
        data = await upload.read_undeclared()
    exchange.account.spent("receive")

    content_type = exchange.header(b"content-type") or ""
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type.startswith(FORM):
        return body_of_form(data, content_type, parameters(exchange))
    return Body(data, media_type, json_length, parameters(exchange))


def parameters(exchange: Exchange) -> list[tuple[str, str]]:
    query: bytes = exchange.scope["query_string"]
    return parse_qsl(query.decode(errors="replace"), keep_blank_values=True) if query else []


class _Upload:
    """A body on its way in. The time that it waits for memory does not count against its client."""

    def __init__(self, exchange: Exchange, ticket: Ticket, settings: Settings, is_compressed: bool) -> None:
        self._exchange, self._ticket, self._settings = exchange, ticket, settings
        self._is_compressed = is_compressed
        self._seconds_left = settings.transfer_timeout

    async def read_declared(self, link: Link, length: int, padding: int) -> memoryview:
        """Reads a body of known length straight into its final buffer, unless it is slow and in the way."""
        if length > SMALL_BODY and not self._ticket.try_hold_body(length):
            await self._in_time(link.wait_for_start_of_body())  # A head alone earns no place in the queue.
            await self._ticket.hold_body(length)
        buffer, filled = allocate((padding + length,)).data[padding:], 0
        while True:
            seconds = min(_GRACE_SECONDS, self._seconds_left)
            filled += await link.read_into(buffer[filled:], seconds)
            self._exchange.bytes_received = filled
            if filled == length:
                return buffer
            self._seconds_left -= seconds
            if self._seconds_left <= 0:
                raise self._too_slow()
            if length > SMALL_BODY and 2 * filled < length and self._ticket.yield_body(filled):
                start = bytearray(buffer[:filled])
                del buffer
                return await self._read_rest(start, self._pieces())

    async def read_undeclared(self) -> memoryview:
        """Reads a chunked or compressed body, which holds memory for just what has arrived."""
        self._ticket.let_body_grow()
        return await self._read_rest(bytearray(), self._pieces())

    async def read_keyless_form(self, has_key: Callable[[bytearray], bool]) -> memoryview:
        """Until its key has come, a form only borrows memory, and never waits in the queue."""
        form, pieces = bytearray(), self._pieces()
        while len(form) <= SMALL_BODY and (piece := await anext(pieces, None)) is not None:
            form += piece
        if has_key(form):
            self._ticket.let_body_grow()
            return await self._read_rest(form, pieces)
        if self._is_compressed:  # Inflating the rest would be work for a stranger.
            raise UnauthorizedError("expected the header Authorization: Bearer KEY, or api_key first in the form")

        self._ticket.borrow_body(call_in=form.clear)
        size = len(form)
        async for piece in pieces:
            if len(form) < size or not self._ticket.try_hold_body(size := size + len(piece)):
                break
            form += piece
        self._ticket.fix_body()
        if len(form) < size:
            raise OverloadedError("no memory is free for a form whose key has not come; send api_key before the image")
        if not has_key(form):
            raise UnauthorizedError("expected the header Authorization: Bearer KEY, or api_key in the form")
        return memoryview(form)

    async def _read_rest(self, data: bytearray, pieces: AsyncIterator[bytes]) -> memoryview:
        async for piece in pieces:
            if len(data) + len(piece) > SMALL_BODY:
                await self._ticket.hold_body(len(data) + len(piece))
            data += piece
        self._ticket.fix_body()
        return memoryview(data)

    def _pieces(self) -> AsyncIterator[bytes]:
        return _inflated(self._chunks(), self._settings) if self._is_compressed else self._chunks()

    async def _chunks(self) -> AsyncIterator[bytes]:
        while (chunk := await self._in_time(self._exchange.read_chunk())) is not None:
            self._settings.enforce("max_body_bytes", self._exchange.bytes_received, "the body has at least {} bytes")
            yield chunk

    async def _in_time(self, reading: Awaitable[T]) -> T:
        started = monotonic()
        try:
            async with asyncio.timeout(self._seconds_left):
                return await reading
        except TimeoutError:
            raise self._too_slow() from None
        finally:
            self._seconds_left -= monotonic() - started

    def _too_slow(self) -> UploadTimeoutError:
        return UploadTimeoutError(f"the body did not arrive within {self._settings.transfer_timeout:g} s")


async def _inflated(chunks: AsyncIterator[bytes], settings: Settings) -> AsyncIterator[bytes]:
    """It runs on the event loop, in pieces so small that other requests go on between them."""
    inflater, size = zlib.decompressobj(zlib.MAX_WBITS | 32), 0  # Either header: gzip's or zlib's.
    try:
        async for chunk in chunks:
            while piece := inflater.decompress(chunk, SMALL_BODY):
                size += len(piece)
                settings.enforce("max_body_bytes", size, "the body inflates to at least {} bytes")
                yield piece
                chunk = inflater.unconsumed_tail
                await asyncio.sleep(0)
            if inflater.unused_data:
                raise zlib.error("bytes follow its end")
        if not inflater.eof:
            raise zlib.error("it is cut short")
    except zlib.error as error:
        raise UnreadableBodyError(f"the compressed body is damaged: {error}") from None


def _count(exchange: Exchange, header: str) -> int | None:
    if (text := exchange.header(header.encode())) is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) <= 20):
        raise UnreadableBodyError(f"expected a count of bytes, got {quote(text)}", header.title())
    return int(text)
