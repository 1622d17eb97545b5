"""One request and its reply, over plain ASGI."""

import asyncio
import random
import re
from contextlib import nullcontext, suppress
from time import perf_counter

import orjson
from starlette.types import Message, Receive, Scope, Send

from schemas import OpserveError
from service import transport
from service.errors import PROBLEM_JSON, ClientLeftError, Problem, UnauthorizedError, UploadTimeoutError
from service.jobs import Account
from service.wire.replies import Reply

_PLAIN_ID = re.compile(r"[\w.:@/+=-]{1,128}", re.ASCII)
# Parts under this size are joined, since a write costs more than the copy.
_JOINED_BYTES = 64 << 10


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send, transfer_timeout: float) -> None:
        self.scope = scope
        self.link: transport.Link | None = scope.pop(transport.SCOPE_KEY, None)
        self.started = perf_counter()
        self.account = Account(since=self.started)
        self.status = 0
        self.error: OpserveError | None = None
        self.refusal_headers: dict[str, str] = {}
        self.bytes_received = self.bytes_sent = 0
        self._headers: dict[bytes, bytes] = dict(scope["headers"])
        given = self.header(b"x-request-id")
        self.id = given if given and _PLAIN_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"
        self._receive, self._send = receive, send
        self._transfer_timeout = transfer_timeout
        self._asked_for_body = self._body_complete = False

    def header(self, name: bytes) -> str | None:
        value = self._headers.get(name)
        return None if value is None else value.decode("latin-1")

    def check_present(self) -> None:
        if self.link and self.link.gone:
            raise ClientLeftError("the client closed the connection")

    async def read_chunk(self) -> bytes | None:
        """The next part of the body, or None after the last."""
        if self._body_complete:
            return None
        self._asked_for_body = True
        message = await self._receive()
        if message["type"] != "http.request":
            raise ClientLeftError("the client closed the connection")
        self._body_complete = not message.get("more_body")
        chunk: bytes = message.get("body", b"")
        self.bytes_received += len(chunk)
        return chunk

    async def read_into(self, buffer: memoryview) -> None:
        """Fills `buffer` with a body of just its length."""
        self._asked_for_body = True
        if not self.link:
            while (chunk := await self.read_chunk()) is not None:
                buffer[self.bytes_received - len(chunk) : self.bytes_received] = chunk
        elif await self.link.read_into(buffer):
            self._body_complete, self.bytes_received = True, len(buffer)
        else:
            raise ClientLeftError("the client closed the connection")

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
        if nbytes <= _JOINED_BYTES and not (self.link and self.link.congested):
            with self.link.in_one_write() if self.link else nullcontext():
                await self._start(reply, nbytes)
                return await self.send({"type": "http.response.body", "body": b"".join(reply.parts)})
        await self._start(reply, nbytes)
        try:
            async with asyncio.timeout(self._transfer_timeout):
                for part in reply.parts:
                    await self.send({"type": "http.response.body", "body": part, "more_body": True})
                await self.send({"type": "http.response.body"})  # It waits for the transport to drain.
        except TimeoutError:
            await self._cut_off()

    async def refuse(self, error: OpserveError) -> None:
        self.error, problem = error, Problem.of(error)
        text = problem.model_dump_json(exclude_none=True).encode()
        reply = Reply([text], PROBLEM_JSON, self.refusal_headers, problem.status)
        if f"{self.scope['path']}/".startswith("/v2/"):  # The Open Inference Protocol has a form of its own.
            text = orjson.dumps({"error": str(error)})
            reply = Reply([text], headers=self.refusal_headers, status=400 if problem.status == 422 else problem.status)
        if problem.status == 503:
            reply.headers["retry-after"] = "1"
        if isinstance(error, UnauthorizedError):
            reply.headers["www-authenticate"] = "Bearer"
        # A client that waits for "100 Continue" may or may not go on to send its body, so the connection is spent.
        withheld = self.header(b"expect") is not None and not self._asked_for_body
        if withheld or isinstance(error, UploadTimeoutError):
            reply.headers["connection"] = "close"
            return await self.reply(reply)

        # Closing a socket with unread data resets it, and a client that is still sending would never see the refusal.
        await self._start(reply, len(text))
        await self.send({"type": "http.response.body", "body": text, "more_body": True})
        try:
            async with asyncio.timeout(self._transfer_timeout):
                with suppress(ClientLeftError):
                    while await self.read_chunk() is not None:
                        pass
                await self.send({"type": "http.response.body"})
        except TimeoutError:
            await self._cut_off()

    async def _start(self, reply: Reply, nbytes: int) -> None:
        headers = [(name.encode(), value.encode("ascii", "replace")) for name, value in reply.headers.items()]
        if nbytes:
            headers += [(b"content-type", reply.media_type.encode()), (b"content-length", b"%d" % nbytes)]
        await self.send({"type": "http.response.start", "status": reply.status, "headers": headers})

    async def _cut_off(self) -> None:
        self.error = self.error or ClientLeftError("the client did not take the reply in time")
        if self.link:
            self.link.abort()
            await asyncio.sleep(0)  # For the server to hear of it before this request ends.
