"""Puts the service together."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from typing import Any, NoReturn

import orjson
from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException

from engine.cache import Cache
from engine.registry import OPERATORS
from schemas import OpserveError
from schemas.errors import quote
from schemas.options import BackendName
from service.access import Access
from service.admission import Admission
from service.errors import UnknownRouteError, WrongMethodError
from service.gate import EXCHANGE, Gate
from service.jobs import Account, Jobs
from service.logs import log
from service.metrics import Metrics
from service.models import Models
from service.routes.inference import InferenceRoutes
from service.routes.model_routes import ModelRoutes, model_listing
from service.routes.pages import page_routes
from service.routes.serving import Serving
from service.routes.status import status_routes
from service.routes.tensor_routes import TensorRoutes
from service.settings import Settings
from service.wire.body import Body


def create_app(settings: Settings | None = None, stopping: Callable[[], bool] = lambda: False) -> FastAPI:
    """`stopping` tells whether the server has been told to stop, and so is no longer ready."""
    settings = settings or Settings.load()
    access, jobs = Access(settings), Jobs(settings)
    admission, models = Admission(settings, jobs.engine.threads), Models(jobs)
    caches: dict[str, Cache[Any]] = {
        "plans": jobs.engine.plan_cache,
        "weights": jobs.engine.weights_cache,
        "models": jobs.engine.model_cache,
        "graphs": models.graphs,
        "requests": jobs.cache,
        "metadata": jobs.reader.inline.metadata_cache,
        "tensors": jobs.kept.cache,
    }
    metrics = Metrics(admission, caches)
    trouble: str | None = "the server is warming up"
    ending = False

    def warm_up() -> None:
        nonlocal trouble
        try:
            _run_examples(jobs)
            models.load_all()
        except OpserveError as error:
            trouble = f"the server cannot run on {settings.backend}: {error.detail}"
            log(logging.ERROR, trouble)
        else:
            trouble = None
            if not ending:  # As it is at once, if the port is taken.
                log(logging.INFO, "ready")

    def not_ready() -> str | None:
        return "the server is stopping" if stopping() else trouble

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        nonlocal ending
        warming = asyncio.get_running_loop().run_in_executor(admission.executor, warm_up)
        yield
        ending = True
        await warming
        admission.executor.shutdown()

    app = FastAPI(
        title="opserve",
        summary="Arm Compute Library operators over HTTP, on NEON, AVX and OpenCL.",
        version=version("opserve"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _refuse_route},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    serving = Serving(jobs, admission)
    tensor_routes, model_routes = TensorRoutes(jobs, serving), ModelRoutes(models, serving, access)
    inference_routes = InferenceRoutes(models, serving, not_ready)
    shortcuts = tensor_routes.shortcuts | model_routes.shortcuts | inference_routes.shortcuts
    app.router.routes += tensor_routes.routes + model_routes.routes + inference_routes.routes + page_routes()
    app.include_router(status_routes(jobs.engine, metrics, not_ready))
    app.include_router(model_listing(models))
    app.openapi = cache(partial(_openapi, app))  # type: ignore[method-assign]
    app.add_middleware(Gate, settings=settings, access=access, metrics=metrics, shortcuts=shortcuts)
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


def _run_examples(jobs: Jobs) -> None:
    """OpenCL compiles its programs now, so that no request waits for that. On the CPU, one run proves the back end."""
    compiles = jobs.engine.backend is BackendName.OPENCL
    for operator in OPERATORS.values() if compiles else [OPERATORS["activation"]]:
        body = Body(memoryview(orjson.dumps(operator.example)))
        jobs.run_operator(operator, None, body).run(body, Account())


def _openapi(app: FastAPI) -> dict[str, Any]:
    from service.routes.openapi import document  # Its models take a while to build.

    return document(app)


async def _refuse_route(request: Request, error: HTTPException) -> NoReturn:
    if error.status_code != 405:
        raise UnknownRouteError(f"no route is {quote(request.scope['path'])}; /docs lists them")
    allowed = request.scope[EXCHANGE].refusal_headers["allow"] = (error.headers or {})["Allow"]
    raise WrongMethodError(f"expected {allowed}, got {request.method}")
