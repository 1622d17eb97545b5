"""Reads an ONNX file, and names all that it holds and opserve lacks."""

from collections import defaultdict
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, cast

import numpy as np
import onnx

from engine.graph.builder import Builder
from engine.graph.network import FileNotes, Network, NetworkNode, Port
from engine.importers.converters import Converter, refuse_unsupported
from engine.importers.files import ModelFile
from engine.importers.onnx import (  # noqa: F401
    arithmetic,
    attention,
    converts,
    einsum,
    layers,
    logic,
    quantized,
    resizing,
    sampling,
    selection,
    sequences,
    shapes,
)
from engine.importers.onnx.branches import CONDITION, Branch, add_branch, branches_of, free_names, names_read
from engine.importers.onnx.messages import attribute_of, external_place, info_of, parsed, place_of, type_of, values_of
from engine.importers.onnx.nibbles import NIBBLES, as_pairs, unpacked
from engine.primitives import Constant
from schemas import InputSpec, InvalidRequestError, OpserveError, UnsupportedError
from schemas.errors import quote, shorten

OPSETS = range(7, 30)
_CONSTANT_KINDS = {
    "value": onnx.AttributeProto.TENSOR,
    "value_float": onnx.AttributeProto.FLOAT,
    "value_floats": onnx.AttributeProto.FLOATS,
    "value_int": onnx.AttributeProto.INT,
    "value_ints": onnx.AttributeProto.INTS,
}


def read_onnx(file: ModelFile) -> Network:
    model = parsed(file)
    opset = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), OPSETS[-1])
    if opset not in OPSETS:
        raise UnsupportedError(f"expected an ONNX opset from {OPSETS[0]} to {OPSETS[-1]}, got {opset}")
    unsupported: defaultdict[str, set[str]] = defaultdict(set)
    _check_nodes(model.graph, unsupported)
    refuse_unsupported(unsupported, "ONNX")
    network = _Reader(_Weights(file), opset).network(model.graph)
    network.notes = FileNotes(
        {entry.key: entry.value for entry in model.metadata_props if isinstance(entry.value, str)}
    )
    return network


def _check_nodes(graph: onnx.GraphProto, unsupported: defaultdict[str, set[str]], is_branch: bool = False) -> None:
    """Notes each operator that cannot run, with what is in the way if it is not all of it."""
    read = {name for node in graph.node for name in names_read(node)} | {output.name for output in graph.output}
    for node in graph.node:
        op, objections = _op_of(node), list[str]()
        if op == "If":
            for branch in branches_of(node):
                _check_nodes(branch, unsupported, is_branch=True)
        elif op == "Constant":
            objections = [entry.name for entry in node.attribute if entry.name not in _CONSTANT_KINDS]
        elif op in converts:
            try:
                objections = _objections(node, converts[op], read) + ["If around it"] * (
                    is_branch and converts[op].hosted
                )
            except OpserveError as error:
                raise error.within(place_of(node)) from None
        else:
            unsupported[op] = set()
        if objections:
            unsupported[op].update(objections)


def _objections(node: onnx.NodeProto, converter: Converter, read: set[str]) -> list[str]:
    inputs, attributes = [n for n, name in enumerate(node.input) if name], _attributes(node)
    objections = list(converter.objections(inputs, attributes))
    objections += [
        f"output {n + 1}" for n, name in enumerate(node.output) if n >= converter.gives and name and name in read
    ]
    if not objections:
        converter.check(inputs, attributes)
    return objections


class _Weights:
    def __init__(self, file: ModelFile) -> None:
        self._own = file
        self._others: dict[str, ModelFile] = {}

    def constant(self, tensor: onnx.TensorProto) -> Constant:
        if tensor.data_location != tensor.EXTERNAL:
            return Constant.held(values_of(tensor))
        (name, offset), info = external_place(tensor), info_of(tensor)
        if name and name not in self._others:
            self._others[name] = self._own.beside(name)
        file = self._others[name] if name else self._own
        return file.constant(file.array_at(offset, info.data_type.dtype, info.shape), offset)


class _Reader:
    def __init__(self, weights: _Weights, opset: int) -> None:
        self._weights, self._opset = weights, opset
        self._ports: dict[str, Port] = {}

    def network(self, graph: onnx.GraphProto) -> Network:
        network, stored = Network(find=self._ports.get), {tensor.name for tensor in graph.initializer}
        for given in graph.input:
            if given.name not in stored:
                self._ports[given.name] = network.add_input(given.name, _spec(given), Builder.plain)
        for output, port in zip(graph.output, self._add_graph(graph), strict=True):
            network.outputs[output.name] = port
            network.output_specs[output.name] = _spec(output) if output.type.tensor_type.elem_type else InputSpec()
        return network

    def _add_graph(self, graph: onnx.GraphProto) -> list[Port]:
        """Returns its outputs."""
        for tensor in graph.initializer:
            if tensor.data_type in NIBBLES and _is_only_dequantized(tensor.name, graph):
                self._add_nibbles(tensor)
            else:
                self._add_constant(tensor.name, tensor)
        for node in _in_order(graph, set(self._ports)):
            self._add(node)
        for output in graph.output:
            if output.name not in self._ports:
                raise InvalidRequestError("no node gives it", f"outputs.{shorten(output.name)}")
        return [self._ports[output.name] for output in graph.output]

    def _branch(self, graph: onnx.GraphProto) -> Branch:
        reader, given = (
            _Reader(self._weights, self._opset),
            {name: Port(NetworkNode(name)) for name in free_names(graph)},
        )
        reader._ports |= given
        return Branch(given, reader._add_graph(graph))

    def _add_nibbles(self, tensor: onnx.TensorProto) -> None:
        name, unpack = tensor.name, partial(unpacked, NIBBLES[tensor.data_type], list(tensor.dims))
        self._add_constant(name, as_pairs(tensor))
        self._ports[name] = Port(NetworkNode(name, {"": self._ports[name]}, unpack, shorten(name)))

    def _add_constant(self, name: str, tensor: onnx.TensorProto) -> None:
        self._ports[name] = Port(NetworkNode.of_constant(name, info_of(tensor), self._weights.constant(tensor)))

    def _add(self, node: onnx.NodeProto) -> None:
        if _op_of(node) == "Constant":
            return self._add_constant(node.output[0], _constant(node))
        added = self._choice(node) if _op_of(node) == "If" else self._converted(node)
        self._ports |= {name: Port(added, str(n)) for n, name in enumerate(node.output) if name}

    def _choice(self, node: onnx.NodeProto) -> NetworkNode:
        branches = list(map(self._branch, branches_of(node)))
        inputs = {name: self._ports[name] for branch in branches for name in branch.given}
        known = sorted({CONDITION}.union(*(branch.known_inputs for branch in branches)))
        inputs[CONDITION] = self._ports[node.input[0]]
        return NetworkNode(
            node.output[0], inputs, partial(add_branch, branches), place_of(node), known_inputs=tuple(known)
        )

    def _converted(self, node: onnx.NodeProto) -> NetworkNode:
        op, inputs = _op_of(node), {str(n): self._ports[name] for n, name in enumerate(node.input) if name}
        converter = converts[op]
        # QLinearSoftmax states the opset that it follows.
        keywords = {"opset": self._opset, **_attributes(node), "op": op.rpartition(".")[2], "count": len(node.output)}
        return NetworkNode(
            next(filter(None, node.output), op),
            inputs,
            partial(converter, keywords=keywords),
            place_of(node),
            known_inputs=tuple(name for name in inputs if converter.needs_values(int(name))),
            hosted=("0",) if converter.hosted else (),
            reads_values=op not in ("Shape", "Size"),
        )


def _is_only_dequantized(name: str, graph: onnx.GraphProto) -> bool:
    return all(node.op_type == "DequantizeLinear" for node in graph.node if name in names_read(node))


def _constant(node: onnx.NodeProto) -> onnx.TensorProto:
    if len(node.attribute) != 1 or node.attribute[0].type != _CONSTANT_KINDS[node.attribute[0].name]:
        raise InvalidRequestError("expected one attribute, of the type that its name says", place_of(node))
    (entry,) = node.attribute
    if entry.name == "value":
        return cast(onnx.TensorProto, entry.t)
    return onnx.numpy_helper.from_array(np.array(attribute_of(entry), np.int64 if "int" in entry.name else np.float32))


def _in_order(graph: onnx.GraphProto, given: set[str]) -> list[onnx.NodeProto]:
    """ONNX asks for this order, though not every tool that edits a model keeps it."""
    makers: dict[str, int] = {}
    for index, node in enumerate(graph.node):
        for name in filter(None, node.output):
            if name in makers or name in given:
                raise InvalidRequestError(f"another tensor has the name of its output {quote(name)}", place_of(node))
            makers[name] = index
    sorter = TopologicalSorter[int]()
    for index, node in enumerate(graph.node):
        computed = [name for name in names_read(node) if name not in given]
        if missing := [name for name in computed if name not in makers]:
            raise InvalidRequestError(f"nothing gives its input {quote(missing[0])}", place_of(node))
        sorter.add(index, *(makers[name] for name in computed))
    try:
        return [graph.node[index] for index in sorter.static_order()]
    except CycleError as error:
        _message, cycle = error.args
        raise InvalidRequestError("its input depends on its own output", place_of(graph.node[cycle[0]])) from None


def _op_of(node: onnx.NodeProto) -> str:
    return str(node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}")


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {entry.name: attribute_of(entry) for entry in node.attribute}


def _spec(given: onnx.ValueInfoProto) -> InputSpec:
    tensor = given.type.tensor_type
    shape = [
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None for size in tensor.shape.dim
    ]
    fields = {
        "data_type": type_of(tensor.elem_type, given.name),
        "shape": shape if tensor.HasField("shape") else None,
    }
    return InputSpec.parse(fields, shorten(given.name))
