"""The models of a folder. It alone knows which there are, and what has become of each."""

import difflib
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from engine.graph.network import Network
from engine.importers.documents import read_document
from engine.importers.files import ModelFile, Stamps, stamp_of
from engine.importers.formats import read_network
from engine.importers.graph_file import read_graph, with_labels
from engine.runtime.folder import SUFFIXES, export_in, model_paths, state_of
from engine.runtime.model import Model
from engine.runtime.planner import Planner
from engine.runtime.tasks import sources
from engine.runtime.tasks.hugging_face import CONFIG, PREPROCESSOR
from engine.runtime.tasks.pixels import PictureInput
from engine.runtime.tasks.task import Task
from schemas import InvalidRequestError, ModelUnavailableError, OpserveError, UnknownModelError
from schemas.errors import one_of, quote, shorten
from schemas.task import TaskFile

_DEEPEST = 16


@dataclass
class Origin:
    """What a version was read from, or looked for."""

    stamps: Stamps = field(default_factory=dict)
    models: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Version:
    """What came of reading a model's file once. A request that holds one is served by it to its end."""

    model: Model | None
    error: OpserveError | None = None
    """Why requests cannot have it. With a `model`, a graph may still have it as a node."""
    task: Task | None = None
    task_reason: str | None = None
    """Why a model that takes a picture has no task."""
    stale_reason: str | None = None
    """Why it still serves, though its file has changed."""
    origin: Origin = field(default_factory=Origin)


@dataclass(frozen=True)
class _Contents:
    """They are replaced as a whole, so that no request sees half of a change."""

    paths: dict[str, list[Path]]
    versions: dict[str, Version] = field(default_factory=dict)
    signatures: dict[str, Version] = field(default_factory=dict)


class Repository:
    """A model's name is its file's stem, and that of a signature is `stem:signature`.

    Each is read when it is first asked for. With no `folder`, there are none.
    """

    def __init__(self, folder: Path | None, planner: Planner) -> None:
        self.generation = 0
        """It counts the changes that have been adopted."""
        self._folder, self._planner = folder, planner
        self._contents = _Contents(model_paths(folder) if folder else {})
        self._replaced: dict[str, Version] = {}
        self._last_seen: dict[str, Hashable] = {}
        self._reading: list[Path] = []
        self._lock = threading.RLock()

    @property
    def names(self) -> list[str]:
        return list(self._contents.paths)

    def in_order(self) -> list[str]:
        """The names, with graphs and tasks after the model files that they may use."""
        paths = self._contents.paths
        return sorted(paths, key=lambda name: paths[name][0].suffix.lower() == ".json")

    def __contains__(self, name: str) -> bool:
        return name in self._contents.paths or name in self._contents.signatures

    def versions(self) -> dict[str, Version]:
        """The version of each model that has been read. It never waits."""
        return dict(self._contents.versions)

    def version(self, name: str) -> Version:
        """The model's version, for which its file may have to be read."""
        contents, (stem, _, signature) = self._contents, name.rpartition(":")
        if name not in contents.paths and stem in contents.paths:
            if name not in contents.signatures:
                read = partial(self.model(stem).signature, signature)
                contents.signatures[name] = _attempt(name, lambda origin: Version(read()), UnknownModelError)
            return contents.signatures[name]
        if name not in contents.versions:
            self._require_name(name, contents)
            with self._lock:
                if name not in contents.versions:
                    version = _attempt(name, partial(self._read_only_claim, contents.paths[name]))
                    contents.versions[name] = self._or_replaced(name, version)
        return contents.versions[name]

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
        """From now on, requests for this model get `error`, unless the version that it was to replace can stay."""
        versions, claims = self._contents.versions, self._contents.paths.get(name, [])
        unread = Version(None, origin=Origin({main: stamp_of(main) for main in (export_in(x) or x for x in claims)}))
        versions[name] = self._or_replaced(name, replace(versions.get(name, unread), error=error))

    def read(self, path: Path) -> Model:
        """Any file, which may name the folder's models."""
        model = self._read(path, Origin()).model
        assert model
        return model

    def read_with_task(self, path: Path) -> Version:
        return self._read_only_claim([path], Origin())

    def staged(self) -> "Repository | None":
        """A repository with the changes that have come to rest since the last call. It has yet to read those models."""
        old, now = self._contents, model_paths(self._folder) if self._folder else {}
        versions, seen = dict(old.versions), {}
        for name in now.keys() | old.paths.keys():
            stamps = versions[name].origin.stamps if name in versions else {}
            claims = now.get(name, [])
            is_changed = any(stamp_of(path) != stamp for path, stamp in stamps.items())
            if is_changed or claims != old.paths.get(name):
                seen[name] = state_of(claims, stamps)
        changed = {name for name, state in seen.items() if state == self._last_seen.get(name)}
        self._last_seen = seen
        if not changed:
            return None
        paths = {name: claims for name, claims in old.paths.items() if name not in changed}
        paths |= {name: now[name] for name in changed if name in now}
        while users := {name for name, version in versions.items() if version.origin.models & changed} - changed:
            changed |= users
        staged = Repository(None, self._planner)
        staged._folder, staged._replaced = (
            self._folder,
            {name: versions.pop(name) for name in changed & versions.keys()},
        )
        signatures = {name: x for name, x in dict(old.signatures).items() if name.rpartition(":")[0] not in changed}
        staged._contents = _Contents(dict(sorted(paths.items())), versions, signatures)
        return staged

    def adopt(self, staged: "Repository") -> None:
        self._contents, staged._replaced = staged._contents, {}
        self.generation += 1

    def _or_replaced(self, name: str, version: Version) -> Version:
        """A broken version leaves the one before it serving, unless that needs a model which is gone."""
        earlier, paths = self._replaced.get(name), self._contents.paths
        if not version.error or not earlier or earlier.error or not earlier.origin.models <= paths.keys():
            return version
        origin = Origin(version.origin.stamps, version.origin.models | earlier.origin.models)
        return replace(earlier, stale_reason=version.error.detail, origin=origin)

    def _require_name(self, name: str, contents: _Contents) -> None:
        if name in contents.paths:
            return
        detail = f"no model is named {quote(name)}"
        if self._folder is None:
            detail += ", since no model folder was given"
        elif near := difflib.get_close_matches(shorten(name), contents.paths, n=1):
            detail += f"; did you mean {near[0]}?"
        raise UnknownModelError(detail)

    def _read_only_claim(self, claims: list[Path], origin: Origin) -> Version:
        if len(claims) > 1:
            raise InvalidRequestError(f"only one of {one_of(path.name for path in claims)} can have this name")
        version = self._read(claims[0], origin)
        if version.task or not version.model or not PictureInput.find(network := version.model.network):
            return version
        try:
            return replace(version, task=Task(network, sources.own_settings(network), self._planner))
        except OpserveError as error:
            return replace(version, task_reason=f"{error}; a task file can tell what is missing")

    def _read(self, path: Path, origin: Origin) -> Version:
        if export := export_in(path):
            return Version(self._as_model(_read_export(path, export, origin.stamps)))
        if path.suffix.lower() not in SUFFIXES:
            raise InvalidRequestError(f"expected a file that ends in {one_of(SUFFIXES)}, got {quote(path.name)}")
        file = ModelFile(path, origin.stamps)
        if path.suffix.lower() != ".json":
            return Version(self._as_model(read_network(file)))
        with self._lock:
            if path in self._reading or len(self._reading) > _DEEPEST:
                raise InvalidRequestError(f"it is a node of itself, or lies more than {_DEEPEST} graphs deep")
            self._reading.append(path)
            try:
                return self._read_document(file, partial(self._used_network, origin))
            except ModelUnavailableError as error:  # A model that it names is broken, and so this file is too.
                raise InvalidRequestError(error.detail, error.field) from None
            finally:
                self._reading.pop()

    def _read_document(self, file: ModelFile, find_model: Callable[[str], Network]) -> Version:
        stated = read_document(file.read())
        if "task" not in stated and "model" not in stated:
            return Version(self._as_model(read_graph(stated, file, find_model)))
        task_file = TaskFile.parse(with_labels(stated, file))
        try:
            network = find_model(task_file.model)
        except OpserveError as error:
            raise InvalidRequestError(str(error), "model") from None
        task = Task(network, sources.overruled(network, task_file), self._planner)
        return Version(task.model, task=task)

    def _used_network(self, origin: Origin, name: str) -> Network:
        stem = name.rpartition(":")[0]
        origin.models.add(stem if name not in self._contents.paths and stem else name)
        return self.network(name)

    def _as_model(self, network: Network) -> Model:
        network.is_from_file = True
        return Model(network, self._planner)


def _attempt(name: str, read: Callable[[Origin], Version], *passed_on: type[OpserveError]) -> Version:
    origin = Origin()
    try:
        return replace(read(origin), origin=origin)
    except passed_on:
        raise
    except OpserveError as error:
        return Version(None, ModelUnavailableError(f"the model {quote(name)} cannot be loaded: {error}"), origin=origin)


def _read_export(folder: Path, export: Path, stamps: Stamps) -> Network:
    stamps |= {folder / name: stamp_of(folder / name) for name in (CONFIG, PREPROCESSOR)}
    network = read_network(ModelFile(export, stamps))
    assert network.notes
    network.notes.attachments = {
        name: ModelFile(folder / name).read() for name in (CONFIG, PREPROCESSOR) if stamps[folder / name]
    }
    return network
