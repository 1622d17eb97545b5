"""How a job's route is served. It is plain ASGI, since FastAPI's own would copy and parse the body first."""

import re
from collections.abc import Callable, Hashable
from functools import lru_cache, partial

from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from service.core.admission import Admission, Ticket
from service.core.jobs import PHASES, Job, Jobs
from service.http.access import Access
from service.http.bodies import SMALL_BODY, read_body
from service.http.exchange import Exchange
from service.http.gate import EXCHANGE, Handler
from service.wire.body import Body
from service.wire.replies import JSON, FileType, Reply

Prepare = Callable[[Body], Job]
Recall = Callable[[Body], Job | None]

_SERVER_TIMING = ", ".join(f"{phase};dur=%.3f" for phase in PHASES)


class Serving:
    def __init__(self, jobs: Jobs, admission: Admission, access: Access) -> None:
        self._jobs = jobs
        self._admission = admission
        self._access = access

    async def serve(self, exchange: Exchange, prepare: Prepare, recall: Recall = lambda body: None) -> None:
        """`recall` gives the job for a small body if it can do so at once. Else `prepare` does, in a thread."""
        with Ticket(self._admission, exchange) as ticket:
            reply = await self._work(exchange, ticket, prepare, recall)
            ticket.hold_only_reply(reply.nbytes)
            account = exchange.account
            reply.headers["server-timing"] = _SERVER_TIMING % tuple(account.milliseconds.values())
            if isinstance(reply.media_type, FileType) and account.device:
                reply.headers |= {"x-backend": account.backend, "x-device": account.device}
            await exchange.reply(reply)

    async def serve_again(self, exchange: Exchange, kind: Hashable, prepare: Prepare) -> None:
        """For jobs that are slow to prepare, and serve every body of this kind with the same metadata."""
        jobs = self._jobs
        await self.serve(exchange, lambda body: jobs.remembered(kind, body, prepare), partial(jobs.recalled, kind))

    async def _work(self, exchange: Exchange, ticket: Ticket, prepare: Prepare, recall: Recall) -> Reply:
        """The body and the inputs are freed when this returns, before a slow client can hold them."""
        body = await read_body(exchange, ticket, self._jobs.settings, self._access)
        quick = len(body.json) <= SMALL_BODY and not body.is_picture
        job = (recall(body) if quick else None) or await ticket.in_thread(partial(prepare, body))
        exchange.account.spent("decode")
        if job.quick:
            return job.run(body, exchange.account)
        await ticket.hold_work(job.memory)
        return await ticket.in_thread(partial(job.run, body, exchange.account))


class _Endpoint:
    """Starlette takes an object, unlike a function, to be an ASGI application."""

    def __init__(self, handle: Handler) -> None:
        self._handle = handle

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._handle(scope[EXCHANGE])


def route(path: str, handle: Handler, *methods: str) -> Route:
    return Route(path, _Endpoint(handle), methods=list(methods or ["POST"]))


def file_type(exchange: Exchange) -> FileType | None:
    return _preferred((exchange.header(b"accept") or "")[:512])


@lru_cache(maxsize=32)
def _preferred(accept: str) -> FileType | None:
    """The kind of file that an Accept header names first and highest, unless that is JSON."""
    best, highest = JSON, 0.0
    for media_type, weight in re.findall(r"([\w/+.-]+)\s*(?:;\s*q=([01](?:\.\d*)?))?", accept.lower()):
        if media_type in (JSON, *FileType) and float(weight or 1) > highest:
            best, highest = media_type, float(weight or 1)
    return None if best == JSON else FileType(best)
