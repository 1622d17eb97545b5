"""How a job's route is served. It is plain ASGI, since FastAPI's own would copy and parse the body first."""

import re
from collections.abc import Callable, Hashable
from functools import lru_cache, partial

from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from engine.runtime.cache import Cache
from service.core.admission import Admission, Ticket
from service.core.jobs import PHASES, Draft, Job, work_for
from service.core.settings import Settings
from service.http.access import Access
from service.http.bodies import SMALL_BODY, read_body
from service.http.exchange import Exchange
from service.http.gate import EXCHANGE, Handler
from service.wire.body import Body
from service.wire.replies import JSON, FileType, Reply

Decode = Callable[[Body], Job[Reply] | Draft[Reply]]

_SERVER_TIMING = ", ".join(f"{phase};dur=%.3f" for phase in PHASES)
_JOB_BYTES = 32 << 10


class Serving:
    def __init__(self, settings: Settings, admission: Admission, access: Access, jobs: Cache[Job[Reply]]) -> None:
        """A camera sends the same metadata with every frame, so `jobs` keeps the job of one frame for the next."""
        self._settings, self._admission, self._access, self._jobs = settings, admission, access, jobs

    async def serve(self, exchange: Exchange, decode: Decode, kind: Hashable = None, is_light: bool = False) -> None:
        """With a `kind`, the job serves every later body of that kind with the same metadata.

        `decode` runs in a thread, unless it `is_light` and the body is small.
        """
        with Ticket(self._admission, exchange, exchange.patience) as ticket:
            reply = await self._work(exchange, ticket, decode, kind, is_light)
            ticket.hold_only_reply(reply.nbytes)
            account = exchange.account
            reply.headers["server-timing"] = _SERVER_TIMING % tuple(account.milliseconds.values())
            if isinstance(reply.media_type, FileType) and account.device:
                reply.headers |= {
                    "x-backend": account.backend,
                    "x-device": account.device,
                    "x-precision": account.precision,
                }
            await exchange.reply(reply)

    async def _work(self, exchange: Exchange, ticket: Ticket, decode: Decode, kind: Hashable, is_light: bool) -> Reply:
        """The body and the inputs are freed when this returns, before a slow client can hold them."""
        body = await read_body(exchange, ticket, self._settings, self._access)
        job: Job[Reply] | Draft[Reply] | None = None
        if len(body.json) <= SMALL_BODY and not body.is_picture:
            job = self._job_for(body, decode, kind) if is_light else self._recalled(body, kind)
        if job is None:
            work = 0 if body.file_kind else len(body.json)
            job = await ticket.in_thread(partial(self._job_for, body, decode, kind), work)
        if isinstance(job, Draft):
            await ticket.hold_work(0, planning_bytes=job.memory)
            job = await ticket.in_thread(partial(self._finished, job, body, kind), work_for(job.memory))
        exchange.account.spent("decode")
        if job.quick:
            return job.run(body, exchange.account)
        planning_bytes = job.planning_bytes()
        await ticket.hold_work(job.memory, planning_bytes)
        return await ticket.in_thread(partial(job.run, body, exchange.account), job.work + work_for(planning_bytes))

    def _job_for(self, body: Body, decode: Decode, kind: Hashable) -> Job[Reply] | Draft[Reply]:
        """A draft only if finishing it needs memory, or may wait."""
        if job := self._recalled(body, kind):
            return job
        decoded = decode(body)
        if isinstance(decoded, Draft) and not decoded.memory and not decoded.may_wait:
            return self._finished(decoded, body, kind)
        return decoded

    def _recalled(self, body: Body, kind: Hashable) -> Job[Reply] | None:
        if kind is None or (signature := body.signature()) is None:
            return None
        return self._jobs.get((kind, signature))

    def _finished(self, draft: Draft[Reply], body: Body, kind: Hashable) -> Job[Reply]:
        job = draft.finish()
        if kind is not None and job.is_repeatable and (signature := body.signature()) is not None:
            self._jobs.put((kind, signature), job, _JOB_BYTES)
        return job


def job_cache() -> Cache[Job[Reply]]:
    return Cache(128 * _JOB_BYTES)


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
