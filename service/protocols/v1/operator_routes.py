"""The routes of operators and of kept tensors."""

from functools import partial
from typing import Any

from engine.operators.registry import OPERATORS, find_operator
from engine.program.operator import Operator
from schemas import InvalidRequestError
from schemas.errors import shorten
from schemas.options import Encoding
from service.http.bodies import parameters
from service.http.exchange import Exchange
from service.http.gate import Handler
from service.http.serving import Decode, Serving, file_type, route
from service.protocols.v1.calls import Calls
from service.wire.replies import Reply


class OperatorRoutes:
    def __init__(self, calls: Calls, serving: Serving) -> None:
        self._calls = calls
        self._serving = serving
        self.shortcuts: dict[str, Handler] = {
            f"/v1/ops/{name}": partial(self._run, operator) for name, operator in OPERATORS.items()
        }
        self.routes = [
            route("/v1/ops/{operator}", lambda exchange: self._run(_operator(exchange), exchange)),
            route("/v1/ops/{operator}/validate", self._validate),
            route("/v1/tensors", self._keep),
            route("/v1/tensors/{ref}", self._fetch_or_drop, "GET", "DELETE"),
        ]

    async def _run(self, operator: Operator[Any], exchange: Exchange) -> None:
        exchange.account.operator, wanted = operator.name, file_type(exchange)
        decode = partial(self._calls.run_operator, operator, wanted)
        await self._serving.serve(exchange, decode, (operator, wanted), is_light=True)

    async def _validate(self, exchange: Exchange) -> None:
        await self._serve(exchange, partial(self._calls.validate_operator, _operator(exchange)))

    async def _keep(self, exchange: Exchange) -> None:
        await self._serve(exchange, self._calls.keep)

    async def _fetch_or_drop(self, exchange: Exchange) -> None:
        ref = exchange.scope["path_params"]["ref"]
        if exchange.scope["method"] == "DELETE":
            self._calls.jobs.kept.drop(ref)
            return await exchange.reply(Reply([], status=204))
        options = dict(parameters(exchange))
        encoding = Encoding.parse(options.pop("encoding", Encoding.JSON), "encoding")
        for name in options:
            raise InvalidRequestError("unknown parameter", shorten(name))
        await self._serve(exchange, lambda body: self._calls.fetch(ref, file_type(exchange) or encoding))

    async def _serve(self, exchange: Exchange, decode: Decode) -> None:
        await self._serving.serve(exchange, decode, is_light=True)


def _operator(exchange: Exchange) -> Operator[Any]:
    return find_operator(exchange.scope["path_params"]["operator"])
