"""What the server makes of the repository's models: it loads them, reports their faults, and follows their folder."""

import gc
import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from traceback import format_exc

from engine import Model
from engine.backends.memory import give_back
from engine.runtime.repository import Repository, Version
from schemas import ModelUnavailableError, OpserveError
from schemas.errors import quote
from service.core.errors import InternalError
from service.core.jobs import Jobs
from service.core.logs import log
from service.core.warming import warm_up

_POLL_SECONDS = 0.5
"""A change counts once it has rested from one look to the next."""
_SWEEPS = (1, 4, 20, 80)
"""So many looks after a swap, what the old versions held is freed again, since requests may have held them."""


class Models:
    def __init__(self, jobs: Jobs) -> None:
        self.jobs, self.repository = jobs, jobs.engine.repository
        self.rehearsals: list[Callable[[str, Version], None]] = []
        """Each takes a new version once through a protocol, so that no client's frame is the first."""
        self.forgetting: list[Callable[[], None]] = [jobs.graphs.clear]
        """Each empties a cache that may hold old versions."""
        self._retired_keys: set[bytes] = set()

    @property
    def names(self) -> list[str]:
        return self.repository.names

    def load_all(self) -> None:
        """Whatever goes wrong with one model, the others are served."""
        for name in self.names:
            self._load(self.repository, name, None)

    def follow_folder(self, stop: threading.Event) -> None:
        """Swaps in each change, until `stop` is set."""
        looks, last_trouble = 0, ""
        while not stop.wait(_POLL_SECONDS):
            try:
                looks = 0 if self.take_changes() else looks + 1
                if looks in _SWEEPS and self.repository.generation:
                    self._sweep()
                if looks == _SWEEPS[-1]:
                    self._retired_keys.clear()
                last_trouble = ""
            except Exception as error:
                if str(error) != last_trouble:
                    log(logging.ERROR, "the model folder cannot be followed", detail=str(error))
                last_trouble = str(error)

    def version(self, name: str) -> Version:
        """One that can be served."""
        try:
            version = self.repository.version(name)
        except OpserveError:
            raise
        except Exception as error:
            _note_crash(self.repository, name, error)
            version = self.repository.version(name)
        if version.error:
            raise version.error.within("")
        return version

    def get(self, name: str) -> Model:
        model = self.version(name).model
        assert model
        return model

    def served(self) -> dict[str, Version]:
        """It may have to load them."""
        found = {}
        for name in self.names:
            with suppress(OpserveError):
                found[name] = self.version(name)
        return found

    def label(self, name: str) -> str:
        """The model's label in metrics, which only the folder's own names may reach."""
        return f"model:{name}" if name in self.repository else ""

    def trouble(self, name: str) -> str | None:
        """Why a model of the folder cannot be served. It may have to load the model."""
        try:
            self.version(name)
        except OpserveError as error:
            return error.detail
        return None

    def readiness(self) -> dict[str, bool]:
        """Whether each model can be served, of those that have been read. It never waits."""
        return {name: version.error is None for name, version in self.repository.versions().items()}

    def take_changes(self) -> bool:
        """Whether there were any."""
        if not (staged := self.repository.staged()):
            return False
        self._swap(staged)
        self._sweep()
        return True

    def _swap(self, staged: Repository) -> None:
        old, unchanged = self.repository.versions(), staged.versions()
        for name in staged.in_order():
            if name not in unchanged:
                self._load(staged, name, old.get(name))
        self.repository.adopt(staged)
        for name in old.keys() - set(staged.names):
            log(logging.INFO, "a model is removed", model=name)
        self._retired_keys |= _partition_keys(old.values())

    def _load(self, repository: Repository, name: str, earlier: Version | None) -> None:
        try:
            version = repository.version(name)
            if not version.error and not version.stale_reason:
                self._prepare(name, version, earlier)
        except OpserveError as error:
            repository.reject(name, ModelUnavailableError(str(error)))
        except Exception as error:
            return _note_crash(repository, name, error)
        finally:
            give_back()
        version = repository.version(name)
        if version.stale_reason:
            log(
                logging.ERROR,
                "a model's new file cannot be served, so the old one stays",
                model=name,
                detail=version.stale_reason,
            )
        elif not version.error:
            log(logging.INFO, "a model is loaded", model=name)
        elif not isinstance(version.error, InternalError):  # That has been logged with its cause.
            log(logging.ERROR, "a model cannot be served", model=name, detail=str(version.error))

    def _prepare(self, name: str, version: Version, earlier: Version | None) -> None:
        try:
            warm_up(self.jobs, version, earlier)
            for rehearse in self.rehearsals:
                with suppress(OpserveError):  # It may take other frames than the rehearsal's.
                    rehearse(name, version)
        except Exception:
            self._retired_keys |= _partition_keys([version])  # It will never serve, but it may have been planned.
            raise

    def _sweep(self) -> None:
        for forget in self.forgetting:
            forget()
        gc.collect()  # A network refers to itself.
        self.jobs.engine.planner.forget(self._retired_keys - _partition_keys(self.repository.versions().values()))
        gc.collect()
        give_back()


def _partition_keys(versions: Iterable[Version]) -> set[bytes]:
    models = [model for version in versions for model in (version.model, version.task and version.task.model) if model]
    return set[bytes]().union(*(model.partition_keys for model in models))


def _note_crash(repository: Repository, name: str, error: Exception) -> None:
    repository.reject(name, InternalError(f"the server failed to load {quote(name)}; its log has the cause"))
    log(logging.ERROR, "a model cannot be served", model=name, detail=repr(error), traceback=format_exc())
