"""Takes a request's body off the connection, within the limits on size, time and memory."""

import asyncio
import zlib
from collections.abc import Awaitable
from functools import partial
from urllib.parse import parse_qsl

from engine.memory import allocate
from schemas.errors import quote
from service.admission import Ticket
from service.errors import UnreadableBodyError, UnsupportedMediaError, UploadTimeoutError
from service.exchange import Exchange
from service.settings import Settings
from service.wire.body import Body
from service.wire.replies import JSON_LENGTH

# The server buffers this much of any connection anyway, so such a body need not wait for memory.
SMALL_BODY = 64 << 10
_ALIGNMENT = 64
_INFLATED_AT_ONCE = 1 << 20


async def read_body(exchange: Exchange, ticket: Ticket, settings: Settings) -> Body:
    length, json_length = _count(exchange, "content-length"), _count(exchange, JSON_LENGTH)
    coding = (exchange.header(b"content-encoding") or "identity").lower()
    if coding not in ("identity", "gzip", "deflate"):
        raise UnsupportedMediaError(f"expected the Content-Encoding gzip or deflate, got {quote(coding)}")
    settings.enforce("max_body_bytes", length or 0, "the body has {} bytes")

    if length is None or coding != "identity":
        data = await _read_unknown_size(exchange, ticket, settings, compressed=coding != "identity")
    else:
        if length > SMALL_BODY:
            await ticket.hold_body(length)
        skip = -(json_length or 0) % _ALIGNMENT  # Kernels then find the tensors' bytes aligned.
        data = allocate((skip + length,)).data[skip:]
        arrived = exchange.link and exchange.link.body_complete
        await (exchange.read_into(data) if arrived else _in_time(exchange.read_into(data), settings))
    exchange.account.spent("receive")
    media_type = (exchange.header(b"content-type") or "").partition(";")[0].strip().lower()
    return Body(data, media_type, json_length, parameters(exchange))


def parameters(exchange: Exchange) -> list[tuple[str, str]]:
    query: bytes = exchange.scope["query_string"]
    return parse_qsl(query.decode(errors="replace"), keep_blank_values=True) if query else []


async def _read_unknown_size(exchange: Exchange, ticket: Ticket, settings: Settings, compressed: bool) -> memoryview:
    """A chunked or compressed body. One that is not small holds the most that it may take, until it is all there."""
    data = bytearray()

    async def read_past(size: int) -> None:
        while len(data) <= size and (chunk := await exchange.read_chunk()) is not None:
            settings.enforce("max_body_bytes", len(data) + len(chunk), "the body has at least {} bytes")
            data.extend(chunk)

    await _in_time(read_past(SMALL_BODY), settings)
    if len(data) > SMALL_BODY or compressed:
        await ticket.hold_body(settings.max_body_bytes * (1 + compressed))
        await _in_time(read_past(settings.max_body_bytes), settings)
    if compressed:
        data = await ticket.in_thread(partial(_inflate, data, settings))
    ticket.shrink_body(len(data))
    return memoryview(data)


def _inflate(compressed: bytearray, settings: Settings) -> bytearray:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Either header: gzip's or zlib's.
    data = bytearray()
    try:
        for start in range(0, len(compressed), SMALL_BODY):
            rest = bytes(compressed[start : start + SMALL_BODY])
            while piece := inflater.decompress(rest, _INFLATED_AT_ONCE):
                settings.enforce("max_body_bytes", len(data) + len(piece), "the body inflates to at least {} bytes")
                data += piece
                rest = inflater.unconsumed_tail
            if inflater.unused_data:
                raise zlib.error("bytes follow its end")
        if not inflater.eof:
            raise zlib.error("it is cut short")
    except zlib.error as error:
        raise UnreadableBodyError(f"the compressed body is damaged: {error}") from None
    return data


async def _in_time(upload: Awaitable[None], settings: Settings) -> None:
    try:
        async with asyncio.timeout(settings.transfer_timeout):
            await upload
    except TimeoutError:
        raise UploadTimeoutError(f"the body did not arrive within {settings.transfer_timeout:g} s") from None


def _count(exchange: Exchange, header: str) -> int | None:
    if (text := exchange.header(header.encode())) is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) <= 20):
        raise UnreadableBodyError(f"expected a count of bytes, got {quote(text)}", header.title())
    return int(text)
