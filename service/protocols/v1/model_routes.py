"""The routes of graphs, models and detection."""

from collections.abc import Callable
from functools import partial

from fastapi import APIRouter
from pydantic import BaseModel

from engine import Model
from schemas import InputSpec
from service.core.jobs import Job
from service.core.models import Models
from service.http.exchange import Exchange
from service.http.gate import Handler
from service.http.serving import Serving, file_type, route
from service.wire.body import Body


class ModelRoutes:
    def __init__(self, models: Models, serving: Serving) -> None:
        self._models, self._serving = models, serving
        self.shortcuts: dict[str, Handler] = {f"/v1/models/{name}": partial(self._run, name) for name in models.names}
        self.shortcuts |= {"/v1/graph": self._graph, "/v1/vision/detection": self._detect}
        self.routes = [
            route("/v1/graph", self._graph),
            route("/v1/graph/validate", lambda exchange: serving.serve(exchange, models.validate_graph)),
            route("/v1/models/{name}", lambda exchange: self._run(exchange.scope["path_params"]["name"], exchange)),
            route("/v1/models/{name}/validate", partial(self._on_model, models.validate)),
            route("/v1/models/{name}/layers", partial(self._on_model, models.layers)),
            route("/v1/vision/detection", self._detect),
            route("/v1/vision/custom/{name}", self._detect),
        ]

    async def _graph(self, exchange: Exchange) -> None:
        exchange.account.operator, wanted = "graph", file_type(exchange)
        await self._serving.serve_again(exchange, ("graph", wanted), partial(self._models.run_graph, wanted))

    async def _run(self, name: str, exchange: Exchange) -> None:
        exchange.account.operator, wanted = self._models.label(name), file_type(exchange)
        models = self._models
        await self._serving.serve_again(
            exchange, ("model", name, wanted), lambda body: models.run(models.get(name), wanted, body)
        )

    async def _on_model(self, prepare: Callable[[Model, Body], Job], exchange: Exchange) -> None:
        name = exchange.scope["path_params"]["name"]
        await self._serving.serve(exchange, lambda body: prepare(self._models.get(name), body))

    async def _detect(self, exchange: Exchange) -> None:
        from service.protocols.deepstack.detection import detect

        exchange.account.operator, name = "detection", exchange.scope.get("path_params", {}).get("name")
        await self._serving.serve(exchange, partial(detect, self._models, name))


class ModelEntry(BaseModel):
    name: str
    ready: bool
    reason: str | None = None
    inputs: dict[str, InputSpec] | None = None
    outputs: list[str] | None = None
    labels: list[str] | None = None


class ModelList(BaseModel):
    models: list[ModelEntry]


def model_listing(models: Models) -> APIRouter:
    router = APIRouter(tags=["models"])

    def entry(name: str) -> ModelEntry:
        if reason := models.trouble(name):
            return ModelEntry(name=name, ready=False, reason=reason)
        model = models.get(name)
        return ModelEntry(
            name=name, ready=True, inputs=model.inputs, outputs=list(model.outputs), labels=list(model.labels) or None
        )

    @router.get("/v1/models", response_model_exclude_none=True)
    def list_models() -> ModelList:  # Not async: it may have to wait for one to load.
        """Each model of the folder with its inputs and outputs, or the reason that it cannot be served."""
        return ModelList(models=list(map(entry, models.names)))

    return router
