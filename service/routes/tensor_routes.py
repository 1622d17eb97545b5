"""The routes that carry tensors. They are plain ASGI, since FastAPI's own would copy and parse the body first."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from engine.operator import Operator
from engine.registry import OPERATORS, find_operator
from schemas import InvalidRequestError
from schemas.errors import shorten
from schemas.options import Encoding
from service.admission import Admission, Ticket
from service.bodies import SMALL_BODY, parameters, read_body
from service.exchange import Exchange
from service.gate import EXCHANGE, Handler
from service.jobs import PHASES, Job, Jobs
from service.wire.body import Body
from service.wire.replies import JSON, FileType, Reply

_SERVER_TIMING = ", ".join(f"{phase};dur=%.3f" for phase in PHASES)


class TensorRoutes:
    def __init__(self, jobs: Jobs, admission: Admission) -> None:
        self._jobs = jobs
        self._admission = admission
        self.shortcuts: dict[str, Handler] = {
            f"/v1/ops/{name}": partial(self._run, operator) for name, operator in OPERATORS.items()
        }
        self.routes = [
            Route(
                "/v1/ops/{operator}",
                _Endpoint(lambda exchange: self._run(_operator(exchange), exchange)),
                methods=["POST"],
            ),
            Route("/v1/ops/{operator}/validate", _Endpoint(self._validate), methods=["POST"]),
            Route("/v1/tensors", _Endpoint(self._keep), methods=["POST"]),
            Route("/v1/tensors/{ref}", _Endpoint(self._fetch_or_drop), methods=["GET", "DELETE"]),
        ]

    async def _run(self, operator: Operator[Any], exchange: Exchange) -> None:
        exchange.account.operator = operator.name
        await self._serve(exchange, partial(self._jobs.run_operator, operator, _file_type(exchange)))

    async def _validate(self, exchange: Exchange) -> None:
        await self._serve(exchange, partial(self._jobs.validate, _operator(exchange)))

    async def _keep(self, exchange: Exchange) -> None:
        await self._serve(exchange, self._jobs.keep)

    async def _fetch_or_drop(self, exchange: Exchange) -> None:
        ref = exchange.scope["path_params"]["ref"]
        if exchange.scope["method"] == "DELETE":
            self._jobs.kept.drop(ref)
            return await exchange.reply(Reply([], status=204))
        options = dict(parameters(exchange))
        encoding = Encoding.parse(options.pop("encoding", Encoding.JSON), "encoding")
        for name in options:
            raise InvalidRequestError("unknown parameter", shorten(name))
        await self._serve(exchange, lambda body: self._jobs.fetch(ref, _file_type(exchange) or encoding))

    async def _serve(self, exchange: Exchange, prepare: Callable[[Body], Job]) -> None:
        with Ticket(self._admission, exchange) as ticket:
            reply = await self._work(exchange, ticket, prepare)
            ticket.hold_only_reply(reply.nbytes)
            account = exchange.account
            reply.headers["server-timing"] = _SERVER_TIMING % tuple(account.milliseconds.values())
            if isinstance(reply.media_type, FileType) and account.device:
                reply.headers |= {"x-backend": account.backend, "x-device": account.device}
            await exchange.reply(reply)

    async def _work(self, exchange: Exchange, ticket: Ticket, prepare: Callable[[Body], Job]) -> Reply:
        """The body and the inputs are freed when this returns, before a slow client can hold them."""
        body = await read_body(exchange, ticket, self._jobs.settings)
        quick = len(body.json) <= SMALL_BODY and body.file_kind in (None, "NPY")
        job = prepare(body) if quick else await ticket.in_thread(partial(prepare, body))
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


def _operator(exchange: Exchange) -> Operator[Any]:
    return find_operator(exchange.scope["path_params"]["operator"])


def _file_type(exchange: Exchange) -> FileType | None:
    return _preferred((exchange.header(b"accept") or "")[:512])


@lru_cache(maxsize=32)
def _preferred(accept: str) -> FileType | None:
    """The kind of file that an Accept header names first and highest, unless that is JSON."""
    best, highest = JSON, 0.0
    for media_type, weight in re.findall(r"([\w/+.-]+)\s*(?:;\s*q=([01](?:\.\d*)?))?", accept.lower()):
        if media_type in (JSON, *FileType) and float(weight or 1) > highest:
            best, highest = media_type, float(weight or 1)
    return None if best == JSON else FileType(best)
