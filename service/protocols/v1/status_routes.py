"""The routes that say what the server can do, and how it is."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from engine import Engine
from engine.operators.registry import OPERATORS
from schemas import DataType
from schemas.options import BackendName
from service.core.errors import NotReadyError
from service.core.metrics import Metrics


class OperatorEntry(BaseModel):
    name: str
    summary: str
    inputs: list[str]
    optional_inputs: list[str]
    data_types: dict[BackendName, list[DataType]]


class OperatorList(BaseModel):
    operators: list[OperatorEntry]


class BackendEntry(BaseModel):
    name: BackendName
    available: bool
    device: str | None
    reason: str | None
    details: dict[str, Any]


class BackendList(BaseModel):
    default: BackendName
    backends: list[BackendEntry]


class Health(BaseModel):
    status: str


def status_routes(engine: Engine, metrics: Metrics, not_ready: Callable[[], str | None]) -> APIRouter:
    router = APIRouter(tags=["status"])

    @router.get("/v1/ops")
    async def list_operators() -> OperatorList:
        """Every operator, with the data types of its first input on each back end."""
        backends = [name for name in BackendName if name is not BackendName.AUTO]
        entries = [
            OperatorEntry(
                name=name,
                summary=operator.summary,
                inputs=list(operator.inputs),
                optional_inputs=list(operator.optional_inputs),
                data_types={backend: list(operator.data_types) for backend in backends},
            )
            for name, operator in OPERATORS.items()
        ]
        return OperatorList(operators=entries)

    @router.get("/v1/backends")
    def list_backends() -> BackendList:  # Not async: it may have to load drivers.
        """Each back end with its device, or the reason that it is unavailable."""
        entries = [BackendEntry.model_validate(status, from_attributes=True) for status in engine.backends()]
        return BackendList(default=engine.backend, backends=entries)

    @router.get("/health/live")
    async def live() -> Health:
        """Answers for as long as the process serves at all, however busy it is."""
        return Health(status="live")

    @router.get("/health/ready")
    async def ready() -> Health:
        """503 until the server has warmed up, and again once it has been told to stop."""
        if reason := not_ready():
            raise NotReadyError(reason)
        return Health(status="ready")

    @router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def prometheus_metrics() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router
