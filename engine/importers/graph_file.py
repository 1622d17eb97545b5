"""A graph as a JSON file."""

import io
import json
from collections.abc import Callable
from tokenize import TokenError
from typing import Annotated, Any

import numpy as np
import pybase64
from pydantic import Field, StrictStr

from engine.graph.graphs import network_of
from engine.graph.network import Network
from engine.importers.files import ModelFile
from engine.primitives import Constant
from schemas import Graph, InputSpec, InvalidRequestError, OpserveError, Tensor, TensorInfo, UnsupportedError
from schemas.errors import quote, shorten
from schemas.graph import GRAPH_VERSION
from schemas.tensor_info import MAX_RANK

_SOURCES = ("data", "base64", "file")


class GraphFile(Graph):
    version: int
    description: StrictStr = ""
    inputs: Annotated[dict[str, Any], Field(min_length=1)]
    constants: dict[str, Any] = Field({})
    labels: tuple[StrictStr, ...] = ()


def read_graph(contents: bytes, file: ModelFile, find_model: Callable[[str], Network]) -> Network:
    try:
        stated = json.loads(contents, object_pairs_hook=_without_repeats)
    except OpserveError:
        raise
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"the JSON is malformed: {error}") from None
    version = stated.get("version") if isinstance(stated, dict) else None
    if type(version) is int and version > GRAPH_VERSION:
        raise UnsupportedError(
            f"this opserve reads graph files up to version {GRAPH_VERSION}, got {version}", "version"
        )
    if type(version) is not int or version < 1:
        raise InvalidRequestError(f'a graph file needs "version": {GRAPH_VERSION}, got {quote(version)}', "version")
    graph, constants = GraphFile.parse(stated), {}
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


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise InvalidRequestError("expected this field once", shorten(name))
        fields[name] = value
    return fields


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
