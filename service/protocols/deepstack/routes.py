"""The vision routes."""

import io
from collections.abc import Callable
from functools import cache, partial

from engine.runtime.repository import Version
from schemas.options import BackendName
from schemas.task import TaskKind
from service.core.jobs import Account, Draft, Job
from service.core.vision import Answerer, Vision
from service.http.exchange import Exchange
from service.http.gate import Handler
from service.http.serving import Serving, route
from service.protocols.deepstack.answers import answer
from service.wire.body import Body
from service.wire.replies import Reply

_USUAL_FRAME = 1280, 720


class VisionRoutes:
    def __init__(self, vision: Vision, serving: Serving) -> None:
        self._vision, self._serving, self._jobs = vision, serving, vision.models.jobs
        detect = partial(self._answer, TaskKind.DETECTION, vision.detector)
        classify = partial(self._answer, TaskKind.CLASSIFICATION, vision.classifier)
        self.shortcuts: dict[str, Handler] = {"/v1/vision/detection": detect}
        self.routes = [
            route("/v1/vision/detection", detect),
            route("/v1/vision/custom/list", lambda exchange: serving.serve(exchange, self._list)),
            route("/v1/vision/custom/{name}", detect),
            route("/v1/vision/classification", classify),
            route("/v1/vision/classification/{name}", classify),
        ]
        vision.models.rehearsals.append(self._rehearse)

    async def _answer(self, kind: TaskKind, choose: Callable[[str | None], Answerer], exchange: Exchange) -> None:
        account, name = exchange.account, exchange.scope.get("path_params", {}).get("name")
        account.operator = kind

        def decode(body: Body) -> Draft[Reply]:
            answerer = choose(name)
            account.model = answerer.name
            return answer(self._jobs, answerer, body, account)

        await self._serving.serve(exchange, decode)

    def _list(self, body: Body) -> Job[Reply]:
        names = [detector.name for detector in self._vision.all_of(TaskKind.DETECTION)]
        return Job.of(Reply.json({"success": True, "models": names}))

    def _rehearse(self, name: str, version: Version) -> None:
        if (answerer := Answerer.of(name, version)) and self._jobs.engine.backend is not BackendName.REFERENCE:
            body, account = Body(memoryview(_grey_jpeg())), Account()
            answer(self._jobs, answerer, body, account).finish().run(body, account)


@cache
def _grey_jpeg() -> bytes:
    from PIL import Image

    Image.new("RGB", _USUAL_FRAME, "grey").save(file := io.BytesIO(), "JPEG")
    return file.getvalue()
