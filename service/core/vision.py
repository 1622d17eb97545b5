"""Which of the folder's models answers a vision route."""

import logging
from typing import NamedTuple

from engine import Model
from engine.runtime.repository import Version
from engine.runtime.tasks.task import Task
from schemas import ModelUnavailableError, OpserveError, UnknownModelError, UnsupportedError
from schemas.errors import one_of, quote
from schemas.task import TaskKind
from service.core.logs import log
from service.core.models import Models


class Answerer(NamedTuple):
    """A task, or a graph that was written to be a detector."""

    name: str
    kind: TaskKind
    model: Model
    task: Task | None

    @classmethod
    def of(cls, name: str, version: Version) -> "Answerer | None":
        if task := version.task:
            return cls(name, task.kind, task.model, task)
        if version.model and len(version.model.inputs) == 1 and {"boxes", "scores"} <= set(version.model.outputs):
            return cls(name, TaskKind.DETECTION, version.model, None)
        return None


class Vision:
    def __init__(self, models: Models) -> None:
        self.models = models

    def all_of(self, kind: TaskKind) -> list[Answerer]:
        answerers = (Answerer.of(name, version) for name, version in self.models.served().items())
        return [answerer for answerer in answerers if answerer and answerer.kind is kind]

    def named(self, kind: TaskKind, name: str) -> Answerer:
        answerer = Answerer.of(name, version := self.models.version(name))
        if answerer and answerer.kind is kind:
            return answerer
        if answerer or version.task_reason:
            why = f"its task is {answerer.kind}" if answerer else version.task_reason
            raise UnsupportedError(f"{quote(name)} cannot answer for {kind}: {why}")
        if kind is TaskKind.DETECTION:
            raise UnsupportedError(f"a detector takes one input and gives boxes and scores, and {quote(name)} does not")
        raise UnsupportedError(f"{quote(name)} has no task, so it is no classifier")

    def detector(self, name: str | None = None) -> Answerer:
        """The one of this name, or else the one that the settings name, or else the only one."""
        if name is not None:
            return self.named(TaskKind.DETECTION, name)
        if name := self.models.jobs.settings.detector:
            try:
                return self.named(TaskKind.DETECTION, name)
            except (UnknownModelError, UnsupportedError) as error:
                raise ModelUnavailableError(f"OPSERVE_DETECTOR is wrong: {error}") from None
        found = self.all_of(TaskKind.DETECTION)
        graphs = [detector for detector in found if not detector.task]
        return self._only(graphs or self._unused(found), "detector", "set OPSERVE_DETECTOR")

    def classifier(self, name: str | None = None) -> Answerer:
        if name is not None:
            return self.named(TaskKind.CLASSIFICATION, name)
        found = self.all_of(TaskKind.CLASSIFICATION)
        return self._only(self._unused(found) or found, "classifier", "name one in the path")

    @property
    def detector_is_broken(self) -> bool:
        """Whether the settings name one that cannot be served. It never waits."""
        name, repository = self.models.jobs.settings.detector, self.models.repository
        if not name or not (version := repository.versions().get(name)):
            return name is not None and name.rpartition(":")[0] not in repository and name not in repository
        answerer = Answerer.of(name, version)
        return bool(version.error) or not answerer or answerer.kind is not TaskKind.DETECTION

    def report_detector(self) -> None:
        try:
            if self.models.jobs.settings.detector:
                self.detector()
        except OpserveError as error:
            log(logging.ERROR, "the detector cannot be served", detail=str(error))

    def _unused(self, answerers: list[Answerer]) -> list[Answerer]:
        used = {name for version in self.models.repository.versions().values() for name in version.origin.models}
        return [answerer for answerer in answerers if answerer.name not in used]

    def _only(self, found: list[Answerer], what: str, remedy: str) -> Answerer:
        if len(found) == 1:
            return found[0]
        if found:
            raise UnknownModelError(f"expected one {what}, and {one_of(x.name for x in found)} could be it; {remedy}")
        if trouble := next(filter(None, map(self.models.trouble, self.models.names)), None):
            raise ModelUnavailableError(f"the folder has no {what} that can be served: {trouble}")
        reasons = (
            f"; {quote(name)} has no task: {x.task_reason}" for name, x in self.models.served().items() if x.task_reason
        )
        raise UnknownModelError(f"expected one {what}, and the model folder has none{next(reasons, '')}")
