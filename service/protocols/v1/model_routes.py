"""The routes of graphs and models."""

from collections.abc import Callable
from functools import partial

from fastapi import APIRouter
from pydantic import BaseModel, Field

from engine import Model
from schemas import InputSpec, OpserveError
from schemas.task import TaskKind
from service.core.jobs import Draft
from service.core.models import Models
from service.core.vision import Answerer
from service.http.exchange import Exchange
from service.http.gate import Handler
from service.http.serving import Serving, file_type, route
from service.protocols.v1.calls import Calls
from service.wire.body import Body
from service.wire.replies import Reply


class ModelRoutes:
    def __init__(self, calls: Calls, models: Models, serving: Serving) -> None:
        self._calls, self._models, self._serving = calls, models, serving
        self.shortcuts: dict[str, Handler] = {f"/v1/models/{name}": partial(self._run, name) for name in models.names}
        self.shortcuts["/v1/graph"] = self._graph
        self.routes = [
            route("/v1/graph", self._graph),
            route("/v1/graph/validate", lambda exchange: serving.serve(exchange, calls.validate_graph)),
            route("/v1/models/{name}", lambda exchange: self._run(exchange.scope["path_params"]["name"], exchange)),
            route("/v1/models/{name}/validate", partial(self._on_model, calls.validate_model)),
            route("/v1/models/{name}/layers", partial(self._on_model, calls.run_layers)),
        ]

    async def _graph(self, exchange: Exchange) -> None:
        exchange.account.operator, wanted = "graph", file_type(exchange)
        kind = "graph", self._models.repository.generation, wanted
        await self._serving.serve(exchange, partial(self._calls.run_graph, wanted), kind)

    async def _run(self, name: str, exchange: Exchange) -> None:
        exchange.account.operator, wanted = self._models.label(name), file_type(exchange)
        kind = "model", name, self._models.repository.generation, wanted
        await self._serving.serve(
            exchange, lambda body: self._calls.run_model(self._models.get(name), wanted, body), kind
        )

    async def _on_model(self, decode: Callable[[Model, Body], Draft[Reply]], exchange: Exchange) -> None:
        name = exchange.scope["path_params"]["name"]
        await self._serving.serve(exchange, lambda body: decode(self._models.get(name), body))


class ModelEntry(BaseModel):
    name: str
    ready: bool
    reason: str | None = None
    inputs: dict[str, InputSpec] | None = None
    outputs: list[str] | None = None
    labels: list[str] | None = None
    task: TaskKind | None = Field(None, description="The vision route that it can answer.")
    task_reason: str | None = Field(None, description="Why a model that takes a picture has no task.")
    stale_reason: str | None = Field(None, description="Why its file's latest change is not served.")
    signatures: list[str] | None = Field(None, description="Each is served as `name:signature`.")


class ModelList(BaseModel):
    models: list[ModelEntry]


def model_listing(models: Models) -> APIRouter:
    router = APIRouter(tags=["models"])

    def entry(name: str) -> ModelEntry:
        try:
            version = models.version(name)
        except OpserveError as error:
            return ModelEntry(name=name, ready=False, reason=error.detail)
        model, answerer = version.model, Answerer.of(name, version)
        assert model
        return ModelEntry(
            name=name,
            ready=True,
            inputs=model.inputs,
            outputs=list(model.outputs),
            labels=list((answerer.model if answerer else model).labels) or None,
            task=answerer.kind if answerer else None,
            task_reason=version.task_reason,
            stale_reason=version.stale_reason,
            signatures=list(model.signatures) or None,
        )

    @router.get("/v1/models", response_model_exclude_none=True)
    def list_models() -> ModelList:  # Not async: it may have to wait for one to load.
        """Each model of the folder with its inputs and outputs, or the reason that it cannot be served."""
        return ModelList(models=list(map(entry, models.names)))

    return router
