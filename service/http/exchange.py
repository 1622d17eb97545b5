"""One request and its reply, over plain ASGI."""

import random
import re
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter

import orjson
from starlette.types import Message, Receive, Scope, Send

from schemas import InvalidRequestError, OpserveError
from schemas.errors import quote
from service.core.errors import PROBLEM_JSON, ClientLeftError, Problem, UnauthorizedError, UploadTimeoutError
from service.core.jobs import Account
from service.http.link import SCOPE_KEY, Link
from service.wire.replies import Reply

_PLAIN_ID = re.compile(r"[\w.:@/+=-]{1,128}", re.ASCII)
# Up to this size, joining a reply's parts costs less than sending each.
_JOINED_BYTES = 64 << 10


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.link: Link | None = scope.pop(SCOPE_KEY, None)
        self.started = perf_counter()
        self.account = Account(since=self.started)
        self.status = 0
        self.error: OpserveError | None = None
        self.refusal_headers: dict[str, str] = {}
        self.bytes_received = self.bytes_sent = 0
        self.owes_key = False
        """Whether it has been let in only because its form may hold a key."""
        self._headers: dict[bytes, bytes] = dict(scope["headers"])
        given = self.header(b"x-request-id")
        self.id = given if given and _PLAIN_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"
        self._receive, self._send = receive, send
        self._body_complete = False

    def header(self, name: bytes) -> str | None:
        value = self._headers.get(name)
        return None if value is None else value.decode("latin-1")

    def trust(self) -> None:
        """Notes that the client may use the server."""
        self.owes_key = False
        if self.link:
            self.link.is_trusted = True

    @property
    def patience(self) -> float:
        """The seconds within which the client wants its work to start."""
        if (text := self.header(b"x-queue-timeout")) is None:
            return float("inf")
        if not (text.isascii() and text.replace(".", "", 1).isdigit()):
            raise InvalidRequestError(f"expected seconds, such as 0.5, got {quote(text)}", "X-Queue-Timeout")
        return float(text)

    def call_on_leave(self, callback: Callable[[], object]) -> None:
        if self.link:
            self.link.call_on_leave(callback)

    def check_present(self) -> None:
        if self.link and self.link.gone:
            raise ClientLeftError("the client closed the connection")

    async def read_chunk(self) -> bytes | None:
        """The next part of the body, or None after the last."""
        if self._body_complete:
            return None
        message = await self._receive()
        if message["type"] != "http.request":
            raise ClientLeftError("the client closed the connection")
        self._body_complete = not message.get("more_body")
        chunk: bytes = message.get("body", b"")
        self.bytes_received += len(chunk)
        return chunk

    async def send(self, message: Message) -> None:
        """ASGI's `send`, keeping count."""
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", self.id.encode())]
        else:
            self.bytes_sent += len(message.get("body", b""))
        await self._send(message)

    async def reply(self, reply: Reply) -> None:
        """Returns when the bytes have left, so that the memory that they hold can be counted until then."""
        nbytes = reply.nbytes
        headers = [(name.encode(), value.encode("ascii", "replace")) for name, value in reply.headers.items()]
        if nbytes:
            headers += [(b"content-type", reply.media_type.encode()), (b"content-length", b"%d" % nbytes)]
        await self.send({"type": "http.response.start", "status": reply.status, "headers": headers})
        if nbytes <= _JOINED_BYTES:
            return await self.send({"type": "http.response.body", "body": b"".join(reply.parts)})
        for part in reply.parts:
            await self.send({"type": "http.response.body", "body": part, "more_body": True})
        await self.send({"type": "http.response.body"})

    async def refuse(self, error: OpserveError) -> None:
        self.error, problem = error, Problem.of(error)
        if self.status:  # The reply has begun, and can only be cut short.
            return
        reply = Reply([problem.text()], PROBLEM_JSON, self.refusal_headers, problem.status)
        if f"{self.scope['path']}/".startswith("/v2/"):  # The Open Inference Protocol has a form of its own.
            text = orjson.dumps({"error": str(error)})
            reply = Reply([text], headers=self.refusal_headers, status=400 if problem.status == 422 else problem.status)
        if problem.status == 503:
            reply.headers["retry-after"] = "1"
        if isinstance(error, UnauthorizedError):
            reply.headers["www-authenticate"] = "Bearer"
        if isinstance(error, UploadTimeoutError):
            reply.headers["connection"] = "close"
        with suppress(ClientLeftError):
            await self.reply(reply)
