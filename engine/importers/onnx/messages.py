"""An ONNX file's protobuf messages, checked for the damage that protobuf itself lets through."""

from collections.abc import Iterable, Iterator
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from engine.graph.network import MOST_NODES
from engine.importers.files import ModelFile
from engine.importers.onnx.shapes import data_type_of
from engine.importers.onnx.skeleton import OWN_OFFSET, skeleton
from schemas import DataType, InvalidRequestError, TensorInfo, UnsupportedError
from schemas.errors import quote, shorten
from schemas.values import Array

_DEEPEST_CALL = 64
_KINDS = onnx.AttributeProto


def parsed(file: ModelFile) -> onnx.ModelProto:
    """With its large tensors left in the file, and with the nodes of its functions in the place of each call."""
    name = file.name
    try:
        with file.open() as stream:
            model = onnx.load_model_from_string(skeleton(stream, file.size))
    except (DecodeError, RecursionError, UnicodeDecodeError):
        raise InvalidRequestError(f"{quote(name)} is not an ONNX file, or is cut short") from None
    if not model.graph.output:
        raise InvalidRequestError(f"{quote(name)} holds no ONNX graph with an output")
    if not model.opset_import:  # It follows the graph, so a file can end just before it.
        raise InvalidRequestError(f"{quote(name)} states no opset, or is cut short")
    if model.functions:
        model = _inlined(model)
    # Protobuf gives bytes for a string that is not UTF-8.
    for graph in graphs_within(model.graph):
        if not all(isinstance(text, str) for text in _names(graph)):
            raise InvalidRequestError(f"{quote(name)} is damaged: a name in it is not text")
        for node in graph.node:
            if not node.output:
                raise InvalidRequestError("it has no output", place_of(node))
    return model


def graphs_within(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Itself, and those of its nodes at any depth."""
    yield graph
    for node in graph.node:
        for entry in node.attribute:
            if entry.type == _KINDS.GRAPH:
                yield from graphs_within(entry.g)


def place_of(node: onnx.NodeProto) -> str:
    """The field to blame."""
    return f"nodes.{shorten(str(node.name or next(iter(node.output), '') or node.op_type))}"


def type_of(code: int, name: str) -> DataType:
    try:
        return data_type_of(code)
    except UnsupportedError as error:
        raise error.within(shorten(name)) from None


def info_of(tensor: onnx.TensorProto) -> TensorInfo:
    name = _name_of(tensor)
    return TensorInfo.parse({"data_type": type_of(tensor.data_type, name), "shape": list(tensor.dims)}, name)


def values_of(tensor: onnx.TensorProto) -> Array:
    """The values of a tensor that holds them itself."""
    info = info_of(tensor)
    if tensor.HasField("segment"):
        raise UnsupportedError("expected a whole tensor, got a segment of one", _name_of(tensor))
    if tensor.HasField("raw_data"):
        held, needed, unit = len(tensor.raw_data), info.nbytes, "bytes"
    else:
        listed = getattr(tensor, onnx.helper.tensor_dtype_to_field(tensor.data_type))
        held, needed, unit = len(listed), info.size, "values"
    if held != needed:
        raise InvalidRequestError(f"expected {needed} {unit} for {list(info.shape)}, got {held}", _name_of(tensor))
    return onnx.numpy_helper.to_array(tensor)


def external_place(tensor: onnx.TensorProto) -> tuple[str | None, int]:
    """The file that holds its values, or None for the model's own, and their offset."""
    entries, needed = {entry.key: entry.value for entry in tensor.external_data}, info_of(tensor).nbytes
    is_own, location = OWN_OFFSET in entries, entries.get("location")
    if not is_own and not (location and isinstance(location, str)):
        raise InvalidRequestError("its values lie in another file, which it does not name", _name_of(tensor))
    try:
        offset, length = int(entries.get(OWN_OFFSET if is_own else "offset", 0)), int(entries.get("length", 0))
    except ValueError:
        raise InvalidRequestError("expected integers as its offset and length", _name_of(tensor)) from None
    if length not in (0, needed):
        raise InvalidRequestError(f"expected a length of {needed} bytes, got {length}", _name_of(tensor))
    return None if is_own else location, offset


def attribute_of(entry: onnx.AttributeProto) -> Any:
    """A number or a string, a list of either, or an array."""
    if entry.type == _KINDS.TENSOR:
        if entry.t.data_location == entry.t.EXTERNAL:
            raise UnsupportedError(f"the attribute {quote(entry.name)} lies in another file, or is too large")
        return values_of(entry.t)
    if entry.type == _KINDS.STRING:
        return entry.s.decode(errors="replace")
    if entry.type == _KINDS.STRINGS:
        return [text.decode(errors="replace") for text in entry.strings]
    if entry.ref_attr_name or entry.type not in (_KINDS.INT, _KINDS.INTS, _KINDS.FLOAT, _KINDS.FLOATS):
        raise InvalidRequestError("expected numbers, a string or a tensor", shorten(entry.name))
    return onnx.helper.get_attribute_value(entry)


def _name_of(tensor: onnx.TensorProto) -> str:
    return shorten(str(tensor.name or "value"))


def _names(graph: onnx.GraphProto) -> Iterator[str | bytes]:
    yield from (entry.name for entry in (*graph.input, *graph.output, *graph.initializer))
    for node in graph.node:
        yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
        yield from (entry.name for entry in node.attribute)


def _inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """The calls are checked first, since the inliner would expand any number of them."""
    functions = {(function.domain, function.name, function.overload): function for function in model.functions}
    count = 0

    def visit(nodes: Iterable[onnx.NodeProto], depth: int) -> None:
        nonlocal count
        for node in nodes:
            count += 1
            if count > 2 * MOST_NODES:
                raise UnsupportedError(f"expected at most {MOST_NODES:,} nodes, with those of its functions", "nodes")
            if depth > _DEEPEST_CALL:
                raise InvalidRequestError(f"functions call themselves, or over {_DEEPEST_CALL} deep", place_of(node))
            for graph in (graph for entry in node.attribute for graph in (entry.g, *entry.graphs)):
                visit(graph.node, depth + 1)
            if function := functions.get((node.domain, node.op_type, node.overload)):
                _check_call(node, function)
                visit(function.node, depth + 1)

    visit(model.graph.node, 0)
    try:
        return onnx.inliner.inline_local_functions(model)
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise InvalidRequestError(f"its functions cannot be expanded: {shorten(str(error))}") from None


def _check_call(node: onnx.NodeProto, function: onnx.FunctionProto) -> None:
    for what, given, declared in ("inputs", node.input, function.input), ("outputs", node.output, function.output):
        if len(given) > len(declared):
            raise InvalidRequestError(
                f"the call has {len(given)} {what}, and the function {quote(function.name)} only {len(declared)}",
                place_of(node),
            )
