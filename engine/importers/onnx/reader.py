"""Reads an ONNX file, and names all that it holds and opserve lacks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from engine.graph.builder import Builder
from engine.graph.network import Network, Port, Step
from engine.importers.converters import refuse_unsupported
from engine.importers.files import Loader, ModelFile
from engine.importers.onnx import arithmetic, converts, layers, quantized, selection, shapes  # noqa: F401
from engine.importers.onnx.folding import FOLDED
from engine.operator import Values
from schemas import DataType, InputSpec, InvalidRequestError, Tensor, UnsupportedError
from schemas.errors import quote, shorten

OPSETS = range(7, 30)
_CONSTANT_TYPES = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}


def read_onnx(contents: bytes, file: ModelFile, folder: Path) -> Network:
    try:
        model = onnx.load_model_from_string(contents)
    except DecodeError:
        raise InvalidRequestError(f"{quote(file.name)} is not an ONNX file, or is cut short") from None
    opset = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), OPSETS[-1])
    if not model.graph.output:
        raise InvalidRequestError(f"{quote(file.name)} holds no ONNX graph with an output")
    if opset not in OPSETS:
        raise UnsupportedError(f"expected an ONNX opset from {OPSETS[0]} to {OPSETS[-1]}, got {opset}")
    graph = (onnx.inliner.inline_local_functions(model) if model.functions else model).graph
    return _Reader(_Weights(contents, file, folder), opset).network(graph)


class _Weights:
    def __init__(self, contents: bytes, file: ModelFile, folder: Path) -> None:
        self._contents, self._file, self._folder = contents, file, folder
        self._others: dict[str, ModelFile] = {}
        self._last = 0

    def loader(self, tensor: onnx.TensorProto) -> Loader:
        dtype = _data_type(tensor.data_type, tensor.name).dtype
        if tensor.data_location == tensor.EXTERNAL:
            where = {entry.key: entry.value for entry in tensor.external_data}
            name, offset = where["location"], int(where.get("offset", 0))
            file = self._others[name] = self._others.get(name) or ModelFile.within(self._folder, name)
            return file.loader(file.array_at(offset, dtype, tuple(tensor.dims)), offset)
        values = onnx.numpy_helper.to_array(tensor)
        return self._file.loader(values, self._offset(values.tobytes()) if values.nbytes > 1024 else -1)

    def _offset(self, stored: bytes) -> int:
        """Protobuf does not tell where a field lay. Tensors come in order, so each search is short."""
        for start in self._last, 0:
            if (offset := self._contents.find(stored[:1024], start)) >= 0 and self._contents.startswith(stored, offset):
                self._last = offset + len(stored)
                return offset
        return -1


class _Reader:
    def __init__(self, weights: _Weights, opset: int) -> None:
        self._weights, self._opset = weights, opset
        self._ports: dict[str, Port] = {}
        self._known: set[str] = set()
        self._unsupported: defaultdict[str, set[str]] = defaultdict(set)

    def network(self, graph: onnx.GraphProto) -> Network:
        network, stored = Network(find=self._ports.get), {tensor.name for tensor in graph.initializer}
        read = {name for node in graph.node for name in node.input} | {output.name for output in graph.output}
        nodes = list(_in_order(graph, stored | {given.name for given in graph.input}))
        self._known |= stored
        for node in nodes:
            self._check(node, read)
        refuse_unsupported(self._unsupported, "ONNX")

        for tensor in graph.initializer:
            self._add_constant(tensor.name, self._weights.loader(tensor))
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
            objections = [entry.name for entry in node.attribute if entry.name not in ("value", *_CONSTANT_TYPES)]
        elif op in FOLDED and is_known:
            return
        elif converter := converts.get(op):
            objections = list(converter.objections([n for n, name in enumerate(node.input) if name], _attributes(node)))
            objections += [
                f"output {n + 1}"
                for n, name in enumerate(node.output)
                if n >= converter.gives and name and name in read
            ]
        else:
            self._unsupported[op].update(["computed inputs"] * (op in FOLDED))
            return
        if objections:
            self._unsupported[op].update(objections)

    def _add_constant(self, name: str, load: Loader) -> None:
        self._ports[name] = Port(Step.constant(name, lambda: Tensor(load())))

    def _add(self, node: onnx.NodeProto) -> None:
        op, converter = _op_of(node), converts.get(_op_of(node))
        if op == "Constant":
            (entry,) = node.attribute
            if entry.name != "value":
                entry = onnx.helper.make_attribute(
                    "value", onnx.numpy_helper.from_array(np.array(_value(entry), _CONSTANT_TYPES[entry.name]))
                )
            return self._add_constant(node.output[0], self._weights.loader(entry.t))
        inputs = {str(n): self._ports[name] for n, name in enumerate(node.input) if name}
        keywords = {"op": op.rpartition(".")[2], "opset": self._opset, "count": len(node.output)}
        step = Step(
            node.output[0],
            inputs,
            partial(_trace, op, _attributes(node), keywords),
            f"nodes.{shorten(node.name or node.output[0])}",
            pinned=tuple(name for name in inputs if converter and converter.is_pinned(int(name))),
            hosted=("0",) if converter and converter.hosted else (),
            reads_values=op not in ("Shape", "Size"),
        )
        self._ports |= {name: Port(step, str(n)) for n, name in enumerate(node.output) if name}


def _trace(op: str, attributes: Mapping[str, Any], keywords: Mapping[str, Any], b: Builder, inputs: Values) -> Values:
    # Kernels take weights, and NumPy the arithmetic on sizes, which has types and operators that they lack.
    if op in FOLDED and (op not in converts or all(b.is_known(x) and x.info.size <= 64 for x in inputs.values())):
        with np.errstate(all="ignore"):
            return {"0": b.constant(FOLDED[op](*map(b.known, inputs.values()), **attributes))}
    return converts[op](b, inputs, {**attributes, **keywords})


def _in_order(graph: onnx.GraphProto, given: set[str]) -> Iterator[onnx.NodeProto]:
    """ONNX asks for this order, though not every tool that edits a model keeps it."""
    waiting, ready = list(graph.node), given | {""}
    while waiting:
        later = []
        for node in waiting:
            if ready.issuperset(node.input):
                ready.update(node.output)
                yield node
            else:
                later.append(node)
        if len(later) == len(waiting):
            missing = next(name for name in later[0].input if name not in ready)
            raise InvalidRequestError(
                f"nothing gives its input {quote(missing)}", f"nodes.{shorten(later[0].name or later[0].op_type)}"
            )
        waiting = later


def _op_of(node: onnx.NodeProto) -> str:
    return str(node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}")


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {entry.name: _value(entry) for entry in node.attribute}


def _value(entry: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(entry)
    if isinstance(value, onnx.TensorProto):
        if value.data_location == value.EXTERNAL:
            raise UnsupportedError(f"the attribute {quote(entry.name)} lies in another file")
        return onnx.numpy_helper.to_array(value)
    return value.decode() if isinstance(value, bytes) else value


def _data_type(code: int, name: str) -> DataType:
    try:
        return shapes.data_type_of(code)
    except UnsupportedError as error:
        raise error.within(shorten(name)) from None


def _spec(given: onnx.ValueInfoProto) -> InputSpec:
    tensor = given.type.tensor_type
    shape = [
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None for size in tensor.shape.dim
    ]
    fields = {
        "data_type": _data_type(tensor.elem_type, given.name),
        "shape": shape if tensor.HasField("shape") else None,
    }
    return InputSpec.parse(fields, shorten(given.name))
