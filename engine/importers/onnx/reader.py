"""Reads an ONNX file, and names all that it holds and opserve lacks."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, cast

import numpy as np
import onnx

from engine.graph.builder import Builder
from engine.graph.network import Network, NetworkNode, Port
from engine.importers.converters import refuse_unsupported
from engine.importers.files import ModelFile
from engine.importers.onnx import arithmetic, converts, layers, quantized, resizing, selection, shapes  # noqa: F401
from engine.importers.onnx.folding import FOLDED
from engine.importers.onnx.messages import attribute_of, external_place, info_of, parsed, place_of, type_of, values_of
from engine.primitives import Constant, Value
from engine.program.operator import Values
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
    return _Reader(_Weights(file), opset).network(model.graph)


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
        self._known: set[str] = set()
        self._unsupported: defaultdict[str, set[str]] = defaultdict(set)

    def network(self, graph: onnx.GraphProto) -> Network:
        network, stored = Network(find=self._ports.get), {tensor.name for tensor in graph.initializer}
        read = {name for node in graph.node for name in node.input} | {output.name for output in graph.output}
        nodes = _in_order(graph, stored | {given.name for given in graph.input})
        self._known |= stored
        for node in nodes:
            try:
                self._check(node, read)
            except OpserveError as error:
                raise error.within(place_of(node)) from None
        refuse_unsupported(self._unsupported, "ONNX")

        for tensor in graph.initializer:
            self._add_constant(tensor.name, tensor)
        for given in graph.input:
            if given.name not in stored:
                self._ports[given.name] = network.add_input(given.name, _spec(given), Builder.plain)
        for node in nodes:
            self._add(node)
        for output in graph.output:
            if output.name not in self._ports:
                raise InvalidRequestError("no node gives it", f"outputs.{shorten(output.name)}")
            network.outputs[output.name] = self._ports[output.name]
            network.output_specs[output.name] = _spec(output) if output.type.tensor_type.elem_type else InputSpec()
        return network

    def _check(self, node: onnx.NodeProto, read: set[str]) -> None:
        op, is_known = _op_of(node), self._known.issuperset(filter(None, node.input))
        if is_known or op in ("Shape", "Size"):
            self._known.update(node.output)
        if op == "Constant":
            objections = [entry.name for entry in node.attribute if entry.name not in _CONSTANT_KINDS]
        elif converter := FOLDED[op] if op in FOLDED and is_known else converts.get(op):
            inputs, attributes = [n for n, name in enumerate(node.input) if name], _attributes(node)
            objections = list(converter.objections(inputs, attributes))
            objections += [
                f"output {n + 1}"
                for n, name in enumerate(node.output)
                if n >= converter.gives and name and name in read
            ]
            if not objections:
                # Only the sizes of a request decide which of the two traces it.
                for either in filter(None, (FOLDED.get(op), converts.get(op))):
                    either.check(inputs, attributes)
        else:
            self._unsupported[op] = {"computed inputs"} if op in FOLDED else set()
            return
        if objections:
            self._unsupported[op].update(objections)

    def _add_constant(self, name: str, tensor: onnx.TensorProto) -> None:
        self._ports[name] = Port(NetworkNode.of_constant(name, info_of(tensor), self._weights.constant(tensor)))

    def _add(self, node: onnx.NodeProto) -> None:
        op, converter = _op_of(node), converts.get(_op_of(node))
        if op == "Constant":
            return self._add_constant(node.output[0], _constant(node))
        inputs = {str(n): self._ports[name] for n, name in enumerate(node.input) if name}
        # QLinearSoftmax states the opset that it follows.
        keywords = {"opset": self._opset, **_attributes(node), "op": op.rpartition(".")[2], "count": len(node.output)}
        added = NetworkNode(
            node.output[0],
            inputs,
            partial(_trace, op, keywords),
            place_of(node),
            known_inputs=tuple(name for name in inputs if converter and converter.needs_values(int(name))),
            hosted=("0",) if converter and converter.hosted else (),
            reads_values=op not in ("Shape", "Size"),
        )
        self._ports |= {name: Port(added, str(n)) for n, name in enumerate(node.output) if name}


def _trace(op: str, keywords: Mapping[str, Any], b: Builder, inputs: Values) -> Values:
    if op in FOLDED and (op not in converts or all(_suits_numpy(b, x) for x in inputs.values())):
        with np.errstate(all="ignore"):
            return FOLDED[op](b, inputs, keywords)
    return converts[op](b, inputs, keywords)


def _suits_numpy(b: Builder, x: Value) -> bool:
    """Kernels take weights, and NumPy the arithmetic on sizes, which has types and operators that they lack."""
    return b.is_known(x) and (x.info.size <= 64 or x.info.itemsize == 8)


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
        computed = [name for name in node.input if name and name not in given]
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
