"""Whether the server can do its job, and what is wrong if it cannot."""

import logging
import traceback
from collections.abc import Callable

from schemas import OpserveError
from service.core.keys import Keys
from service.core.logs import log
from service.core.vision import Vision


class Health:
    """`stopping` tells whether the server has been told to stop."""

    def __init__(self, vision: Vision, keys: Keys, stopping: Callable[[], bool]) -> None:
        self._models, self._vision, self._keys, self._stopping = vision.models, vision, keys, stopping
        self._start_trouble: str | None = "the server is warming up"

    def warm_up(self, prove_backend: Callable[[], None]) -> None:
        """Proves the back end and loads the models. It raises nothing, since nobody waits for it."""
        jobs = self._models.jobs
        try:
            prove_backend()
            self._models.load_all()
            self._vision.report_detector()
        except OpserveError as error:
            self._start_trouble = f"the server cannot run on {jobs.settings.backend}: {error.detail}"
            log(logging.ERROR, self._start_trouble)
        except Exception:
            self._start_trouble = "the server failed to start; its log has the cause"
            log(logging.ERROR, "the server failed to start", traceback=traceback.format_exc())
        else:
            self._start_trouble = None
            if not (reason := self.not_ready()):
                log(logging.INFO, "ready")
            elif not self._stopping():
                log(logging.ERROR, "not ready", detail=reason)

    def not_ready(self) -> str | None:
        """Why requests should go to another server, if they should."""
        if self._stopping():
            return "the server is stopping"
        if self._start_trouble:
            return self._start_trouble
        if self._keys.admit_nobody:
            return "the key file is unreadable or empty"
        if self._models.names and not any(self._models.readiness().values()):
            return "no model of the folder can be served; the log says why"
        return None

    def faults(self) -> dict[str, bool]:
        """Whether each part that the settings name is out of order."""
        return {"key_file": self._keys.file_is_unusable, "detector": self._vision.detector_is_broken}
