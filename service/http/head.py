"""A request's line and headers."""

import re
from contextlib import suppress
from urllib.parse import unquote

import httptools
from starlette.types import Scope

from schemas.errors import quote
from service.core.errors import HeadTooLargeError, MalformedRequestError
from service.http.stream import BUFFERED_BYTES

_MOST_HEADERS = 100
_METHOD = re.compile(rb"[\r\n]{0,4}[A-Z_-]{0,16}( |\Z)")


def head_length(received: bytearray, searched: int) -> int | None:
    """Where the first head ends, if it is complete. The first `searched` bytes are known to hold no end."""
    end = received.find(b"\r\n\r\n", max(0, searched - 3))
    if end >= 0:
        return end + 4
    if not _METHOD.match(received):
        raise MalformedRequestError("the request is not HTTP; is the client speaking HTTPS?")
    if received.find(b"\n\n", max(0, searched - 1)) >= 0:
        raise MalformedRequestError("expected each line of the request's head to end in CRLF")
    _check_count(received.count(b"\n") - 1)
    if len(received) >= BUFFERED_BYTES:
        raise HeadTooLargeError(f"expected a request's line and headers to take at most {BUFFERED_BYTES:,} bytes")
    return None


class Head:
    """The parser is given one whole head and nothing else, so it has no say in where a body or the next request begins.

    A request to upgrade the protocol is served as if it had not asked, body and all.
    """

    def __init__(self, text: bytearray) -> None:
        _check_count(text.count(b"\n") - 2)
        self.headers: list[tuple[bytes, bytes]] = []
        self._target = b""
        parser = httptools.HttpRequestParser(self)
        try:
            with suppress(httptools.HttpParserUpgrade):
                parser.feed_data(text)
            url = httptools.parse_url(self._target)
            path = url.path.decode("ascii") if url.path else "/"
        except (httptools.HttpParserError, UnicodeError) as error:
            raise MalformedRequestError(f"the request is not valid HTTP: {quote(str(error))}") from None

        named, version = dict(self.headers), parser.get_http_version()
        if version not in ("1.0", "1.1"):
            raise MalformedRequestError(f"expected HTTP/1.1 or HTTP/1.0, got HTTP/{version}")
        self.length = _body_length(self.headers, named, version)
        """The body's length, or None if that comes in chunks."""
        self.keep_alive = version == "1.1" and b"close" not in named.get(b"connection", b"").lower()
        self.expects_continue = version == "1.1" and named.get(b"expect", b"").lower() == b"100-continue"
        self.scope: Scope = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.4"},
            "http_version": version,
            "method": parser.get_method().decode(),
            "path": unquote(path),
            "raw_path": url.path,
            "query_string": url.query or b"",
            "headers": self.headers,
        }

    # The parser calls these.

    def on_url(self, target: bytes) -> None:
        self._target = target

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip(b" \t")))


def _check_count(headers: int) -> None:
    if headers > _MOST_HEADERS:
        raise HeadTooLargeError(f"expected at most {_MOST_HEADERS} headers")


def _body_length(headers: list[tuple[bytes, bytes]], named: dict[bytes, bytes], version: str) -> int | None:
    """The parser has refused a length that is repeated, is no number, or comes with a Transfer-Encoding."""
    if b"transfer-encoding" not in named:
        return int(named.get(b"content-length", b"0").lstrip(b"0") or 0)
    codings = b", ".join(value for name, value in headers if name == b"transfer-encoding").decode("latin-1")
    if codings.lower() != "chunked" or version != "1.1":
        raise MalformedRequestError(f"expected chunked, in HTTP/1.1, got {quote(codings)}", "Transfer-Encoding")
    return None
