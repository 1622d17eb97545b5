"""A graph as a JSON file."""

import io
from collections.abc import Callable
from tokenize import TokenError
from typing import Annotated, Any

import numpy as np
import pybase64
from pydantic import Field, StrictStr

from engine.graph.graphs import network_of
from engine.graph.network import Network
from engine.importers.documents import read_labels
from engine.importers.files import ModelFile
from engine.primitives import Constant
from schemas import Graph, InputSpec, InvalidRequestError, OpserveError, Tensor, TensorInfo
from schemas.errors import quote, shorten
from schemas.tensor_info import MAX_RANK

_SOURCES = ("data", "base64", "file")


class GraphFile(Graph):
    version: int
    description: StrictStr = ""
    inputs: Annotated[dict[str, Any], Field(min_length=1)]
    constants: dict[str, Any] = Field({})
    labels: tuple[StrictStr, ...] = ()


def with_labels(stated: dict[str, Any], file: ModelFile) -> dict[str, Any]:
    """A graph or task file, with its labels listed even where it names a text file of them."""
    if isinstance(name := stated.get("labels"), str):
        try:
            return stated | {"labels": read_labels(file.beside(name).read(), name)}
        except OpserveError as error:
            raise InvalidRequestError(error.detail, "labels") from None
    return stated


def read_graph(stated: dict[str, Any], file: ModelFile, find_model: Callable[[str], Network]) -> Network:
    graph, constants = GraphFile.parse(with_labels(stated, file)), {}
    inputs = {name: InputSpec.parse(spec, f"inputs.{shorten(name)}") for name, spec in graph.inputs.items()}
    for name, fields in graph.constants.items():
        try:
            tensor = _constant(fields, file)
            constants[name] = tensor.info, Constant.held(tensor.storage)
        except OpserveError as error:
            raise error.within(f"constants.{shorten(name)}") from None
    network = network_of(graph, inputs, constants, find_model)
    network.labels = graph.labels
    return network


def _constant(fields: Any, file: ModelFile) -> Tensor:
    if not isinstance(fields, dict) or "ref" in fields or sum(name in fields for name in _SOURCES) != 1:
        raise InvalidRequestError("expected a tensor with one of data, base64 or file; a file cannot use a ref")
    metadata = {name: value for name, value in fields.items() if name not in _SOURCES}
    if "file" in fields:
        return Tensor(_npy(fields["file"], file), **metadata)
    if "base64" in fields:
        info = TensorInfo.parse(metadata)
        try:
            return Tensor(
                np.frombuffer(pybase64.b64decode(fields["base64"], validate=True), info.data_type.dtype), **metadata
            )
        except (TypeError, ValueError):
            raise InvalidRequestError(
                f"expected {info.nbytes} bytes in the standard base64 alphabet", "base64"
            ) from None
    if "data_type" not in metadata:
        raise InvalidRequestError("a required value is missing", "data_type")
    return Tensor(_numbers(fields["data"]), **metadata)


def _numbers(data: Any, depth: int = 0) -> Any:
    if isinstance(data, list):
        if depth == MAX_RANK:
            raise InvalidRequestError(f"expected lists nested at most {MAX_RANK} deep", "data")
        return [_numbers(item, depth + 1) for item in data]
    return float(data) if data in ("NaN", "Infinity", "-Infinity") else data


def _npy(name: Any, file: ModelFile) -> Any:
    if not isinstance(name, str):
        raise InvalidRequestError(f"expected a file's name, got {quote(name)}", "file")
    contents = io.BytesIO(file.beside(name).read())
    try:
        return np.lib.format.read_array(contents)
    except (ValueError, SyntaxError, TypeError, IndexError, EOFError, RecursionError, MemoryError, TokenError):
        raise InvalidRequestError(f"{quote(name)} is not a whole .npy file of numbers", "file") from None
