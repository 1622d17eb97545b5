"""The socket that Frigate's `zmq` detector talks to. One thread answers its clients in turn."""

import logging
import threading
from concurrent.futures import Future
from pathlib import PurePath
from time import perf_counter
from traceback import format_exc
from typing import Any

import orjson

from engine.runtime.cache import Cache
from engine.runtime.repository import Version
from schemas import InvalidRequestError, OpserveError, UnsupportedError
from schemas.errors import quote
from schemas.task import TaskKind
from service.core.errors import InternalError, Problem, UnreadableBodyError
from service.core.jobs import Account
from service.core.logs import log
from service.core.metrics import Metrics
from service.core.vision import Answerer, Vision
from service.protocols.frigate.frames import NOTHING, detect, rehearse

_WAIT_MILLISECONDS = 200
_MOST_CLIENTS = 1024
_LONGEST_HEADER = 4096
_MOST_WAITING = 2
"""Messages of one client. A REQ socket sends one, and then waits."""


class ZmqDetector:
    def __init__(self, endpoint: str, vision: Vision, metrics: Metrics) -> None:
        """It binds at once, so that a wrong endpoint stops the server's start."""
        try:
            import zmq
        except ImportError:
            raise UnsupportedError("it needs pyzmq; install opserve with its extra `zmq`", "zmq") from None
        self._vision, self._jobs, self._metrics = vision, vision.models.jobs, metrics
        self._wanted: Cache[str] = Cache(_MOST_CLIENTS)
        """The model that each client has asked for."""
        self._last_trouble = ""
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.ROUTER)
        self._socket.set(zmq.MAXMSGSIZE, self._jobs.settings.max_body_bytes)
        self._socket.set(zmq.IPV6, "[" in endpoint)
        self._socket.set(zmq.LINGER, 0)
        self._socket.set_hwm(_MOST_WAITING)
        try:
            self._socket.bind(endpoint.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            raise InvalidRequestError(f"{quote(endpoint)} cannot be bound: {error}", "zmq") from None
        self._endpoint: str = self._socket.get_string(zmq.LAST_ENDPOINT)
        vision.models.rehearsals.append(self._rehearse)

    def serve(self, warming: Future[None], stop: threading.Event) -> None:
        """Frigate asks for its model only once, so no answer goes out before the models are loaded."""
        with self._socket as socket:
            log(logging.INFO, "listening for Frigate", endpoint=self._endpoint)
            warming.result()
            while not stop.is_set():
                if socket.poll(_WAIT_MILLISECONDS):
                    client, *parts = socket.recv_multipart()
                    # A REQ socket ends its envelope with an empty part.
                    body = parts.index(b"") + 1 if b"" in parts else 0
                    socket.send_multipart([client, *parts[:body], self._reply(client, parts[body:])])

    def _reply(self, client: bytes, parts: list[bytes]) -> bytes:
        """The protocol has no errors, so a frame that fails has no detections, and a line in the log."""
        account, start, error = Account("zmq"), perf_counter(), None
        try:
            header = _header(parts)
            if header.get("model_request"):
                is_there = self._choose(client, str(header.get("model_name")))
                return orjson.dumps({"model_available": is_there, "model_loaded": is_there})
            if header.get("model_data"):
                self._say_where(str(header.get("model_name")), "the server stores no model that it is sent")
                return orjson.dumps({"model_saved": False, "model_loaded": False})
            detector = self._vision.detector(self._wanted.get(client))
            account.model = detector.name
            reply = detect(self._jobs, detector, header, parts[1] if len(parts) == 2 else b"", account)
        except OpserveError as refusal:
            reply, error = NOTHING, refusal
            if str(refusal) != self._last_trouble:  # The next frame will most likely fail alike.
                log(logging.ERROR, "a frame from Frigate is refused", detail=str(refusal))
            self._last_trouble = str(refusal)
        except Exception:
            reply, error = NOTHING, InternalError("the server failed")
            log(logging.ERROR, "a frame from Frigate failed", traceback=format_exc())
        traffic = sum(map(len, parts)), len(reply)
        self._metrics.record(
            account, Problem.of(error).status if error else 200, error, traffic, perf_counter() - start
        )
        return reply

    def _choose(self, client: bytes, file: str) -> bool:
        """A task file that uses the model overrules it."""
        stem, versions = PurePath(file).stem[:256], self._vision.models.served()
        name = file if file in versions else stem
        users = [
            x.name for x in self._vision.all_of(TaskKind.DETECTION) if x.task and name in versions[x.name].origin.models
        ]
        self._wanted.put(client, name := users[0] if len(users) == 1 else name, 1)
        try:
            self._vision.detector(name)
        except OpserveError as error:
            self._say_where(file, str(error))
            return False
        return True

    def _say_where(self, file: str, why: str) -> None:
        folder = self._jobs.settings.models or "a folder, and name that with --models"
        log(logging.WARNING, "Frigate wants a model", detail=f"{why}; put {quote(file)} in {folder}")

    def _rehearse(self, name: str, version: Version) -> None:
        if (detector := Answerer.of(name, version)) and detector.kind is TaskKind.DETECTION:
            rehearse(self._jobs, detector)


def _header(parts: list[bytes]) -> dict[str, Any]:
    try:
        header = orjson.loads(parts[0][:_LONGEST_HEADER] if parts else b"")
    except orjson.JSONDecodeError:
        header = None
    if not isinstance(header, dict):
        raise UnreadableBodyError("expected a JSON object in the first part")
    return header
