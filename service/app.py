"""Puts the service together."""

import json
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from typing import Any, NoReturn

from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException

from engine.runtime.cache import Cache
from schemas.errors import quote
from service.console.routes import page_routes
from service.core.admission import Admission
from service.core.budget import Budget
from service.core.errors import UnknownRouteError, WrongMethodError
from service.core.health import Health
from service.core.jobs import Jobs
from service.core.metrics import Levels, Metrics
from service.core.models import Models
from service.core.settings import Settings
from service.core.vision import Vision
from service.http.access import Access
from service.http.gate import EXCHANGE, Gate, Handler
from service.http.serving import Serving, job_cache, route
from service.protocols.deepstack.routes import VisionRoutes
from service.protocols.frigate.detector import ZmqDetector
from service.protocols.open_inference.routes import InferenceRoutes
from service.protocols.v1.calls import Calls
from service.protocols.v1.model_routes import ModelRoutes, model_listing
from service.protocols.v1.operator_routes import OperatorRoutes
from service.protocols.v1.status_routes import status_routes
from service.wire.replies import Reply


def create_app(
    settings: Settings | None = None,
    stopping: Callable[[], bool] = lambda: False,
    connections: Callable[[], int] = lambda: 0,
) -> FastAPI:
    """The ASGI server tells whether it has been told to stop, and how many connections it has open."""
    settings = settings or Settings.load()
    access, jobs = Access(settings), Jobs(settings)
    models, calls, remembered = Models(jobs), Calls(jobs), job_cache()
    inline = calls.reader.inline
    caches: dict[str, Cache[Any]] = {
        "graphs": jobs.graphs,
        "requests": remembered,
        "metadata": inline.metadata_cache,
        "tensors": jobs.kept.cache,
    }
    # In the order in which they give way to requests. A graph holds its constants, so it goes before its plans.
    budget = Budget(
        settings, [jobs.graphs, jobs.engine.planner.cache, remembered, inline.metadata_cache, jobs.kept.cache]
    )
    admission = Admission(settings, jobs.engine.threads, budget)
    ended = threading.Event()
    vision = Vision(models)
    health = Health(vision, access.keys, lambda: ended.is_set() or stopping())
    metrics = Metrics(Levels(admission, caches, models, health, connections))

    models.forgetting.append(remembered.clear)
    frigate = ZmqDetector(settings.zmq, vision, metrics) if settings.zmq else None

    def keep_up(warming: Future[None]) -> None:
        warming.result()
        if settings.models:
            models.follow_folder(ended)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        warming = admission.executor.submit(health.warm_up, calls.run_examples)
        threading.Thread(target=keep_up, args=[warming], name="folder", daemon=True).start()
        if frigate:
            threading.Thread(target=frigate.serve, args=[warming, ended], name="zmq", daemon=True).start()
        yield
        ended.set()
        admission.executor.shutdown(wait=False)

    app = FastAPI(
        title="opserve",
        summary="Arm Compute Library operators over HTTP, on NEON, AVX and OpenCL.",
        version=version("opserve"),
        lifespan=lifespan,
        openapi_url=None,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _refuse_route},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    serving, shortcuts = Serving(settings, admission, access, remembered), dict[str, Handler]()
    for protocol in (
        OperatorRoutes(calls, serving),
        ModelRoutes(calls, models, serving),
        VisionRoutes(vision, serving),
        InferenceRoutes(models, inline, serving, health.not_ready),
    ):
        shortcuts |= protocol.shortcuts
        app.router.routes += protocol.routes
    app.router.routes += page_routes()
    app.include_router(status_routes(jobs.engine, metrics, health.not_ready))
    app.include_router(model_listing(models))
    app.openapi = cache(partial(_openapi, app, access.keys.are_required))  # type: ignore[method-assign]
    # FastAPI's own route would encode the document anew for each request, and this one needs no key.
    document = cache(lambda: json.dumps(app.openapi()).encode())
    app.router.routes.append(route("/openapi.json", lambda exchange: exchange.reply(Reply([document()])), "GET"))
    app.add_middleware(Gate, access=access, metrics=metrics, shortcuts=shortcuts)
    if settings.origins:
        everything = ["*"]
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.origins,
            allow_methods=everything,
            allow_headers=everything,
            expose_headers=everything,
        )
    return app


def _openapi(app: FastAPI, needs_key: bool) -> dict[str, Any]:
    from service.protocols.openapi.document import document  # Its models take a while to build.

    return document(app, needs_key)


async def _refuse_route(request: Request, error: HTTPException) -> NoReturn:
    if error.status_code != 405:
        raise UnknownRouteError(f"no route is {quote(request.scope['path'])}; /docs lists them")
    allowed = request.scope[EXCHANGE].refusal_headers["allow"] = (error.headers or {})["Allow"]
    raise WrongMethodError(f"expected {allowed}, got {request.method}")
