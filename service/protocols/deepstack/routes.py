"""DeepStack's routes."""

from functools import partial

from service.core.models import Models
from service.http.exchange import Exchange
from service.http.gate import Handler
from service.http.serving import Serving, route
from service.protocols.deepstack.detection import detect


class DetectionRoutes:
    def __init__(self, models: Models, serving: Serving) -> None:
        self._models, self._serving = models, serving
        self.shortcuts: dict[str, Handler] = {"/v1/vision/detection": self._detect}
        self.routes = [route("/v1/vision/detection", self._detect), route("/v1/vision/custom/{name}", self._detect)]

    async def _detect(self, exchange: Exchange) -> None:
        exchange.account.operator, name = "detection", exchange.scope.get("path_params", {}).get("name")
        await self._serving.serve(exchange, partial(detect, self._models, name))
