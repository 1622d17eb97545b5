"""The middleware that every request passes: access on the way in; refusals, logs and metrics on the way out."""

import logging
import traceback
from collections.abc import Awaitable, Callable, Mapping
from time import perf_counter

from starlette.types import ASGIApp, Receive, Scope, Send

from schemas import OpserveError
from schemas.errors import shorten
from service.core.errors import InternalError, OverloadedError
from service.core.logs import log
from service.core.metrics import Metrics
from service.http.access import PROBES, Access
from service.http.exchange import Exchange

Handler = Callable[[Exchange], Awaitable[None]]

EXCHANGE = "opserve.exchange"
# These come every few seconds, and would drown all else.
_ROUTINE_PATHS = PROBES | {"/metrics"}


class Gate:
    """`shortcuts` take a POST to their path at once, since routing it would cost more than a small request's work."""

    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics, shortcuts: Mapping[str, Handler]) -> None:
        self._app = app
        self._shortcuts = shortcuts
        self._access = access
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            # Access is checked for HTTP alone, so nothing else may pass. A WebSocket that is closed at once gets a 403.
            if scope["type"] == "websocket":
                await send({"type": "websocket.close"})
            return None
        exchange = scope[EXCHANGE] = Exchange(scope, receive, send)
        try:
            if error := await self._serve(exchange, receive):
                await exchange.refuse(error)
        finally:
            del scope[EXCHANGE]  # Or only the cycle collector would free the two.
        if scope["path"] not in _ROUTINE_PATHS or exchange.status not in (200, 503):
            self._record(exchange)

    async def _serve(self, exchange: Exchange, receive: Receive) -> OpserveError | None:
        """Returns a new error, since the traceback of the one that was raised holds the request's buffers."""
        try:
            self._access.check(exchange)
            scope = exchange.scope
            if scope["method"] == "POST" and (handle := self._shortcuts.get(scope["path"])):
                await handle(exchange)
            else:
                await self._app(scope, receive, exchange.send)
        except OpserveError as error:
            return error.within("")
        except MemoryError:
            return OverloadedError("the machine is out of memory; try again shortly")
        except Exception:
            log(logging.ERROR, "a request failed", request_id=exchange.id, traceback=traceback.format_exc())
            return InternalError(f"the server failed; its log has the cause under the request id {exchange.id}")
        return None

    def _record(self, exchange: Exchange) -> None:
        seconds, error = perf_counter() - exchange.started, exchange.error
        traffic = exchange.bytes_received, exchange.bytes_sent
        self._metrics.record(exchange.account, exchange.status, error, traffic, seconds)
        if cause := exchange.account.fallback:
            log(logging.WARNING, "the CPU answered in place of the GPU", request_id=exchange.id, detail=cause)
        log(
            logging.WARNING if error else logging.INFO,
            "request",
            request_id=exchange.id,
            method=exchange.scope["method"],
            path=shorten(exchange.scope["path"]),
            status=exchange.status,
            ms=round(1000 * seconds, 3),
            bytes_in=exchange.bytes_received,
            bytes_out=exchange.bytes_sent,
            **({"code": error.code, "detail": str(error)} if error else {"backend": exchange.account.backend or None}),
        )
