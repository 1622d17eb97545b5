"""Reads a model's file of any format. Each importer is loaded when its first file comes."""

from collections.abc import Callable
from pathlib import Path

from engine.graph.network import Network
from engine.importers.files import ModelFile
from engine.importers.trial import tried
from schemas import InvalidRequestError, ModelUnavailableError
from schemas.errors import one_of, quote

SUFFIXES = (".onnx", ".tflite", ".json")


def read_network(path: Path, find_model: Callable[[str], Network]) -> Network:
    """`find_model` gives the models that a graph names."""
    if path.suffix.lower() not in SUFFIXES:
        raise InvalidRequestError(f"expected a file that ends in {one_of(SUFFIXES)}, got {quote(path.name)}")
    try:
        network = _imported(path.suffix.lower(), ModelFile(path), find_model)
    except ModelUnavailableError as error:  # A model that it names is broken, and so this file is too.
        raise InvalidRequestError(error.detail, error.field) from None
    network.is_from_file = True
    return network


def _imported(suffix: str, file: ModelFile, find_model: Callable[[str], Network]) -> Network:
    if file.starts_with(b"version https://git-lfs"):
        raise InvalidRequestError(f"{quote(file.name)} is only a Git LFS pointer; run git lfs pull")
    if suffix == ".onnx":
        from engine.importers.onnx.reader import read_onnx

        return tried(read_onnx(file))
    if suffix == ".tflite":
        from engine.importers.tflite.reader import read_tflite

        return read_tflite(file)
    from engine.importers.graph_file import read_graph

    return read_graph(file.read(), file, find_model)
