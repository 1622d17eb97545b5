"""The models of a folder. It alone knows which there are, and what has become of each."""

import difflib
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from engine.graph.network import Network
from engine.importers.formats import SUFFIXES, read_network
from engine.runtime.model import Model
from engine.runtime.planner import Planner
from schemas import InvalidRequestError, ModelUnavailableError, OpserveError, UnknownModelError
from schemas.errors import one_of, quote, shorten

_DEEPEST = 16


@dataclass(frozen=True)
class Version:
    """What came of reading a model's file once. A request that holds one is served by it to its end."""

    model: Model | None
    error: OpserveError | None = None
    """Why requests cannot have it. With a `model`, a graph may still have it as a node."""


class Repository:
    """A model's name is its file's stem, and that of a signature is `stem:signature`.

    Each is read when it is first asked for. With no `folder`, there are none.
    """

    def __init__(self, folder: Path | None, planner: Planner) -> None:
        self._folder, self._planner = folder, planner
        self._files = _model_files(folder) if folder else {}
        self._versions: dict[str, Version] = {}
        self._signatures: dict[str, Version] = {}
        self._reading: list[Path] = []
        self._lock = threading.RLock()

    @property
    def names(self) -> list[str]:
        return list(self._files)

    def __contains__(self, name: str) -> bool:
        return name in self._files or name in self._signatures

    def versions(self) -> dict[str, Version]:
        """The version of each model that has been read. It never waits."""
        return dict(self._versions)

    def version(self, name: str) -> Version:
        """The model's version, for which its file may have to be read."""
        stem, _, signature = name.rpartition(":")
        if name not in self._files and stem in self._files:
            with self._lock:
                if name not in self._signatures:
                    self._signatures[name] = self._first_version(name, partial(self.model(stem).signature, signature))
            return self._signatures[name]
        if name not in self._versions:
            self._require_name(name)
            with self._lock:
                if name not in self._versions:
                    self._versions[name] = self._first_version(name, partial(self._read_only_file, name))
        return self._versions[name]

    def model(self, name: str) -> Model:
        version = self.version(name)
        if version.error:
            raise version.error.within("")
        assert version.model
        return version.model

    def network(self, name: str) -> Network:
        """The model's network, for a graph that names it."""
        return (self.version(name).model or self.model(name)).network

    def reject(self, name: str, error: OpserveError) -> None:
        """From now on, requests for this model get `error`."""
        self._versions[name] = replace(self._versions.get(name, Version(None)), error=error)

    def read(self, path: Path) -> Model:
        """Any file, which may name the folder's models."""
        with self._lock:
            if path in self._reading or len(self._reading) > _DEEPEST:
                raise InvalidRequestError(f"it is a node of itself, or lies more than {_DEEPEST} graphs deep")
            self._reading.append(path)
            try:
                return Model(read_network(path, self.network), self._planner)
            finally:
                self._reading.pop()

    def _require_name(self, name: str) -> None:
        if name in self._files:
            return
        detail = f"no model is named {quote(name)}"
        if self._folder is None:
            detail += ", since no model folder was given"
        elif near := difflib.get_close_matches(shorten(name), self._files, n=1):
            detail += f"; did you mean {near[0]}?"
        raise UnknownModelError(detail)

    def _read_only_file(self, name: str) -> Model:
        if len(files := self._files[name]) > 1:
            raise InvalidRequestError(f"only one of {one_of(file.name for file in files)} can have this name")
        return self.read(files[0])

    def _first_version(self, name: str, read: Callable[[], Model]) -> Version:
        try:
            return Version(read())
        except OpserveError as error:
            if isinstance(error, UnknownModelError) and name not in self._files:
                raise
            return Version(None, ModelUnavailableError(f"the model {quote(name)} cannot be loaded: {error}"))


def _model_files(folder: Path) -> dict[str, list[Path]]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InvalidRequestError(f"{folder} cannot be read: {error.strerror}", "models") from None
    files: dict[str, list[Path]] = {}
    for path in paths:
        if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
            files.setdefault(path.stem.encode(errors="replace").decode(), []).append(path)
    return files
