"""A folder of models, which may name each other."""

import difflib
from pathlib import Path

from engine.graph.network import Network
from engine.importers.files import ModelFile
from schemas import InvalidRequestError, ModelUnavailableError, OpserveError, UnknownModelError
from schemas.errors import one_of, quote, shorten

SUFFIXES = (".onnx", ".tflite", ".json")
_DEEPEST = 16


class ModelFolder:
    """A model's name is its file's stem. Each is read once, when it is first asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files: dict[str, list[Path]] = {}
        self._networks: dict[str, Network | OpserveError] = {}
        self._reading: list[Path] = []
        try:
            files = sorted(path.iterdir())
        except OSError as error:
            raise InvalidRequestError(f"{path} cannot be read: {error.strerror}", "models") from None
        for file in files:
            if file.suffix.lower() in SUFFIXES and not file.name.startswith("."):
                self._files.setdefault(file.stem.encode(errors="replace").decode(), []).append(file)

    @property
    def names(self) -> list[str]:
        return list(self._files)

    def find(self, name: str) -> Network:
        if name not in self._files:
            hint = "".join(
                f"; did you mean {near}?" for near in difflib.get_close_matches(shorten(name), self._files, n=1)
            )
            raise UnknownModelError(f"no model is named {quote(name)}{hint}")
        if name not in self._networks:
            try:
                if len(self._files[name]) > 1:
                    raise InvalidRequestError(
                        f"only one of {one_of(file.name for file in self._files[name])} can have this name"
                    )
                self._networks[name] = self.read(self._files[name][0])
            except OpserveError as error:
                self._networks[name] = error.within("")
        if isinstance(found := self._networks[name], OpserveError):
            raise ModelUnavailableError(f"the model {quote(name)} cannot be loaded: {found}")
        return found

    def read(self, path: Path) -> Network:
        if path.suffix.lower() not in SUFFIXES:
            raise InvalidRequestError(f"expected a file that ends in {one_of(SUFFIXES)}, got {quote(path.name)}")
        if path in self._reading or len(self._reading) > _DEEPEST:
            raise InvalidRequestError(f"it is a node of itself, or lies more than {_DEEPEST} graphs deep")
        self._reading.append(path)
        try:
            return self._imported(path.suffix.lower(), ModelFile(path))
        except ModelUnavailableError as error:  # A model that it names is broken, and so this file is too.
            raise InvalidRequestError(error.detail, error.field) from None
        finally:
            self._reading.pop()

    def _imported(self, suffix: str, file: ModelFile) -> Network:
        contents = file.read()
        if contents.startswith(b"version https://git-lfs"):
            raise InvalidRequestError(f"{quote(file.name)} is only a Git LFS pointer; run git lfs pull")
        if suffix == ".onnx":
            from engine.importers.onnx.reader import read_onnx

            return read_onnx(contents, file)
        if suffix == ".tflite":
            from engine.importers.tflite.reader import read_tflite

            return read_tflite(contents, file)
        from engine.importers.graph_file import read_graph

        return read_graph(contents, file, self.find)
