"""HTTP/1.1 connections, in place of uvicorn's. The service also runs without them, on any ASGI server.

One task serves a connection, one request after another. Nothing of a request outlives its reply, and the next head is
looked for only once all of the last body has been read.
"""

import asyncio
import logging
import traceback
from time import monotonic
from typing import Any, cast

from starlette.types import ASGIApp
from uvicorn import Config
from uvicorn.server import ServerState

from schemas import OpserveError
from service.core.errors import PROBLEM_JSON, ClientLeftError, NotReadyError, OverloadedError, Problem
from service.core.logs import log
from service.core.settings import Settings
from service.http.head import Head, head_length
from service.http.link import SCOPE_KEY, Link, reply_head
from service.http.stream import Stream

# Longer than load balancers keep an idle connection, so that they close it and never send on a closing one.
_KEEP_ALIVE_SECONDS = 75


class Connection(Stream):
    def __init__(self, settings: Settings, config: Config, server_state: ServerState, **unused: Any) -> None:
        super().__init__()
        self._settings, self._server = settings, server_state
        self._app: ASGIApp = config.loaded_app
        self._scheme = "https" if config.ssl else "http"
        self._all = cast(set[Connection], server_state.connections)
        self._link: Link | None = None
        self._was_trusted = False
        self._is_retired = server_state.lame_duck

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if len(self._all) >= self._settings.max_connections:
            (_least_needed(self._all) or self).turn_away()
        if not self.transport.is_closing():
            self._all.add(self)
            task = self.loop.create_task(self._serve())
            self._server.tasks.add(task)
            task.add_done_callback(self._server.tasks.discard)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._all.discard(self)

    def retire(self, within: float) -> None:
        """uvicorn calls it when the server is about to stop. The next reply closes the connection."""
        self._is_retired = True
        if self._link:
            self._link.keep_alive = False

    def shutdown(self) -> None:
        """uvicorn calls it when the server stops."""
        self.retire(0)
        if self.is_idle:
            self.transport.close()

    @property
    def is_idle(self) -> bool:
        return self._link is None or self._link.reply_complete

    @property
    def is_trusted(self) -> bool:
        return self._was_trusted or (self._link is not None and self._link.is_trusted)

    def turn_away(self) -> None:
        self._all.discard(self)
        # Between requests a reply would pass for that of the next one, which a client repeats if it gets none.
        if self._link or self.unread or not self._was_trusted:
            most = self._settings.max_connections
            self._refuse(OverloadedError(f"all connections are in use, and OPSERVE_MAX_CONNECTIONS is {most:,}"))
        self.transport.abort()

    async def _serve(self) -> None:
        try:
            idle_seconds = self._settings.transfer_timeout
            while await self._serve_request(idle_seconds):
                idle_seconds = _KEEP_ALIVE_SECONDS
                if self.unread:  # A client that pipelines must not keep the others waiting.
                    await asyncio.sleep(0)
        except (ClientLeftError, TimeoutError):
            pass
        except OpserveError as error:
            self._refuse(error)
        except asyncio.CancelledError:
            self._refuse(NotReadyError("the server stopped before the request was done"))
            raise
        except Exception:
            log(logging.ERROR, "a connection failed", traceback=traceback.format_exc())
        finally:
            self.transport.close()

    async def _serve_request(self, idle_seconds: float) -> bool:
        """Returns whether the connection can take another."""
        head = await self._read_head(idle_seconds)
        link = self._link = Link(self, head, self._server.default_headers, self._settings.transfer_timeout)
        if self._is_retired:
            link.keep_alive = False
        head.scope["scheme"], head.scope[SCOPE_KEY] = self._scheme, link
        await self._app(head.scope, link.receive, link.send)
        if link.reply_complete and not link.body_complete:
            await self._linger(link)
        self._was_trusted = self.is_trusted
        self._link = self.on_close = None
        return link.reply_complete and link.keep_alive and not self._is_retired

    async def _read_head(self, idle_seconds: float) -> Head:
        if not self.unread and not await self.read_more(idle_seconds):
            raise TimeoutError
        deadline, searched = monotonic() + self._settings.transfer_timeout, 0
        while (length := head_length(self.unread, searched)) is None:
            searched = len(self.unread)
            if not await self.read_more(deadline - monotonic()):
                raise TimeoutError
        return Head(self.take(length))

    async def _linger(self, link: Link) -> None:
        """Closing a socket with unread data resets it, and a client that is still sending would never see the reply."""
        if not link.keep_alive and self.transport.can_write_eof():
            self.transport.write_eof()
        async with asyncio.timeout(self._settings.transfer_timeout):
            await link.skip_body()

    def _refuse(self, error: OpserveError) -> None:
        """Answers for the application, if that has not begun to."""
        if self.transport.is_closing() or (self._link and self._link.reply_started):
            return
        problem = Problem.of(error)
        text = problem.text()
        headers = {"content-type": PROBLEM_JSON, "content-length": str(len(text)), "connection": "close"}
        if problem.status == 503:
            headers["retry-after"] = "1"
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        self.transport.write(reply_head(problem.status, encoded) + text)


def _least_needed(connections: set[Connection]) -> Connection | None:
    """The one to close for a newcomer. It is never one that the server is working for.

    Clients that have not shown that they may use the server go first, once they hold a quarter of the connections.
    Below that they are more likely to be newcomers themselves.
    """
    waiting = [connection for connection in connections if connection.waiting_since is not None]
    strangers = [connection for connection in waiting if not connection.is_trusted]
    idle = [connection for connection in waiting if connection.is_trusted and connection.is_idle]
    candidates = strangers if 4 * len(strangers) > len(connections) else idle or strangers or waiting
    return min(candidates, key=lambda connection: connection.waiting_since or 0, default=None)
