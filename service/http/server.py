"""Runs the service on uvicorn."""

import ctypes
import gc
import ipaddress
import logging
import os
import signal
import socket
import ssl
import sys
from collections.abc import Callable
from functools import partial
from typing import NoReturn

import uvicorn
from starlette.types import ASGIApp

from schemas import InvalidRequestError
from service.core import logs
from service.core.settings import Settings
from service.http.transport import Connection

AppFactory = Callable[[Settings, Callable[[], bool], Callable[[], int]], ASGIApp]
"""Takes the settings, whether the server has been told to stop, and how many connections it has open."""


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        try:
            await super().startup(sockets)
        except OSError as error:  # uvicorn reports a port that cannot be had, but not a socket.
            await self.lifespan.shutdown()
            raise InvalidRequestError(f"cannot listen on {self.config.uds}: {error.strerror}", "uds") from None
        gc.freeze()  # A full collection then has few objects to visit.
        config, scheme = self.config, "https" if self.config.ssl else "http"
        if config.uds:
            return logs.log(logging.INFO, "listening", url=f"unix:{config.uds}")
        for listener in self.servers[0].sockets:
            host, port = listener.getsockname()[:2]
            logs.log(logging.INFO, "listening", url=f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}")


def serve(settings: Settings, create_app: AppFactory) -> NoReturn:
    """Ends the process once SIGTERM or SIGINT has drained the server."""
    logs.configure(settings.log_level)
    _tune_malloc()
    # A light request takes the GIL several times, and by default would wait 5 ms each time while a model is planned.
    sys.setswitchinterval(0.0005)
    # Planning makes many objects and no cycles. By default the collector would search them again and again.
    gc.set_threshold(20_000)
    if warning := exposure_warning(settings):
        logs.log(logging.WARNING, warning)
    config = uvicorn.Config(
        create_app(settings, lambda: server.should_exit, lambda: len(server.server_state.connections)),
        host=settings.host,
        port=settings.port,
        uds=str(settings.uds) if settings.uds else None,
        loop="uvloop",
        http=partial(Connection, settings),  # type: ignore[arg-type]
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_lame_duck=settings.drain_delay,
        timeout_graceful_shutdown=settings.drain_timeout,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )
    try:
        config.load()
    except ssl.SSLError as error:
        raise InvalidRequestError(f"expected a PEM certificate and its key: {error}", "tls_cert") from None
    server: _Server = _Server(config)
    # uvicorn raises the signal again after draining. A clean stop should end with status 0.
    for stop in signal.SIGTERM, signal.SIGINT:
        signal.signal(stop, lambda *_: None)
    server.run()
    logs.log(logging.INFO, "stopped")
    # A thread cannot be interrupted, and Python would wait for one that is still at work.
    sys.stderr.flush()
    os._exit(0)


def exposure_warning(settings: Settings) -> str | None:
    if settings.uds or settings.api_key or settings.api_key_file or _is_loopback(settings.host):
        return None
    return f"listening on {settings.host} with no key, so anyone who can reach it may use it; set OPSERVE_API_KEY"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _tune_malloc() -> None:
    """By default glibc keeps an arena's peak for each thread, yet gives back the pages that the next request needs."""
    trim_threshold, mmap_threshold, most_arenas = -1, -3, -8
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(most_arenas, 1)
        mallopt(mmap_threshold, 1 << 20)
        mallopt(trim_threshold, 32 << 20)
