"""The routes of the Open Inference Protocol. Every model has the one version 1."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from starlette.routing import Route

from schemas import UnknownModelError
from schemas.errors import quote
from service.core.errors import NotReadyError
from service.core.jobs import Job
from service.core.models import Models
from service.http.exchange import Exchange
from service.http.gate import Handler
from service.http.serving import Serving, route
from service.protocols.open_inference.infer import infer
from service.protocols.open_inference.metadata import configuration, describe
from service.protocols.open_inference.regions import Regions, Registration
from service.wire.body import Body
from service.wire.inline import InlineReader
from service.wire.replies import Reply

Answer = Callable[[dict[str, str], Body], Any]
"""From the path's parameters and the body to JSON."""


class InferenceRoutes:
    def __init__(
        self, models: Models, inline: InlineReader, serving: Serving, not_ready: Callable[[], str | None]
    ) -> None:
        self._models, self._serving, self._not_ready = models, serving, not_ready
        self._inline = inline
        self._regions = regions = Regions(models.jobs.settings.shared_memory)
        self.shortcuts: dict[str, Handler] = {
            f"/v2/models/{name}/infer": partial(self._infer, name) for name in models.names
        }
        self.routes = [
            route("/v2/health/live", lambda exchange: exchange.reply(Reply.json({"live": True})), "GET"),
            route("/v2/health/ready", self._ready, "GET"),
            self._answering("GET", "/v2", lambda path, body: self._server()),
            self._answering("POST", "/v2/repository/index", lambda path, body: list(map(self._state, models.names))),
        ]
        for model in "/v2/models/{name}", "/v2/models/{name}/versions/{version}":
            self.routes += [
                self._answering("GET", model, lambda path, body: describe(_name(path), models.get(path["name"]))),
                self._answering(
                    "GET", f"{model}/config", lambda path, body: configuration(_name(path), models.get(path["name"]))
                ),
                self._answering("GET", f"{model}/ready", lambda path, body: self._model_ready(_name(path))),
                route(f"{model}/infer", lambda exchange: self._infer(_name(exchange.scope["path_params"]), exchange)),
            ]
        for memory in "/v2/systemsharedmemory", "/v2/systemsharedmemory/region/{region}":
            self.routes += [
                self._answering("GET", f"{memory}/status", lambda path, body: regions.status(path.get("region"))),
                self._answering(
                    "POST", f"{memory}/unregister", lambda path, body: regions.unregister(path.get("region"))
                ),
            ]
        self.routes.append(self._answering("POST", f"{memory}/register", self._register))

    def _answering(self, method: str, path: str, answer: Answer) -> Route:
        def prepare(exchange: Exchange, body: Body) -> Job[Reply]:
            answered = answer(exchange.scope["path_params"], body)
            return Job.of(Reply.json({} if answered is None else answered))

        return route(path, lambda exchange: self._serving.serve(exchange, partial(prepare, exchange)), method)

    async def _infer(self, name: str, exchange: Exchange) -> None:
        exchange.account.operator = self._models.label(name)
        await self._serving.serve(
            exchange,
            partial(infer, self._models, self._inline, self._regions, name),
            ("v2", name, self._models.repository.generation),
        )

    async def _ready(self, exchange: Exchange) -> None:
        if reason := self._not_ready():
            raise NotReadyError(reason)
        await exchange.reply(Reply.json({"ready": True}))

    def _server(self) -> dict[str, Any]:
        extensions = ["binary_tensor_data"]
        if self._models.jobs.settings.shared_memory:
            extensions.append("system_shared_memory")
        return {"name": "opserve", "version": version("opserve"), "extensions": extensions}

    def _state(self, name: str) -> dict[str, str]:
        reason = self._models.trouble(name)
        return {"name": name, "version": "1", "state": "UNAVAILABLE" if reason else "READY", "reason": reason or ""}

    def _model_ready(self, name: str) -> dict[str, Any]:
        self._models.get(name)
        return {"name": name, "ready": True}

    def _register(self, path: dict[str, str], body: Body) -> None:
        self._regions.register(path["region"], self._inline.schema(Registration, bytes(body.data)))


def _name(path: dict[str, str]) -> str:
    if path.get("version", "1") != "1":
        raise UnknownModelError(f"every model has only the version 1, got {quote(path['version'])}")
    return path["name"]
