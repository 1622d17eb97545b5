"""Reads an ONNX or TFLite file. Each importer is loaded when its first file comes."""

from engine.graph.network import Network
from engine.importers.files import ModelFile
from engine.importers.trial import tried
from schemas import InvalidRequestError
from schemas.errors import quote


def read_network(file: ModelFile) -> Network:
    if file.starts_with(b"version https://git-lfs"):
        raise InvalidRequestError(f"{quote(file.name)} is only a Git LFS pointer; run git lfs pull")
    if file.path.suffix.lower() == ".onnx":
        from engine.importers.onnx.reader import read_onnx

        return tried(read_onnx(file))
    from engine.importers.tflite.reader import read_tflite

    return read_tflite(file)
