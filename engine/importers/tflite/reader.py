"""Reads a TFLite file, and names all that it holds and opserve lacks."""

import re
import struct
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tflite
from flatbuffers import flexbuffers

from engine.graph.builder import Builder
from engine.graph.network import Network, Port, Step
from engine.importers.converters import Converter, refuse_unsupported
from engine.importers.files import Loader, ModelFile
from engine.importers.shared import affine
from engine.importers.tflite import converts, detection, layers, tensors  # noqa: F401
from engine.operator import Values
from engine.primitives import Value
from schemas import DataType, InputSpec, InvalidRequestError, Tensor, UnsupportedError
from schemas.data_type import AFFINE
from schemas.errors import quote, shorten
from schemas.values import Array


def _names(enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(enum).items() if isinstance(code, int)}


_OPERATORS, _OPTIONS, _TYPES = _names(tflite.BuiltinOperator), _names(tflite.BuiltinOptions), _names(tflite.TensorType)


class _Stated(NamedTuple):
    """What the file says of a tensor."""

    name: str
    dtype: np.dtype
    shape: tuple[int | None, ...]
    scales: Array
    offsets: Array
    axis: int

    @property
    def fields(self) -> dict[str, Any]:
        if self.scales.size and self.dtype.itemsize <= 2 and self.dtype.kind in "iu":
            return affine(self.dtype, self.scales, self.offsets, self.axis)
        return {"data_type": DataType.of(self.dtype)}

    @property
    def spec(self) -> InputSpec:
        return InputSpec.parse({"shape": self.shape} | self.fields, shorten(self.name))


def read_tflite(contents: bytes, file: ModelFile) -> Network:
    if contents[4:8] != b"TFL3":
        raise InvalidRequestError(f"{quote(file.name)} is not a TFLite file")
    try:
        return _Reader(contents, file).network()
    except struct.error:
        raise InvalidRequestError(f"{quote(file.name)} is damaged, or is cut short") from None


class _Reader:
    def __init__(self, contents: bytes, file: ModelFile) -> None:
        self._contents, self._file = contents, file
        self._model = tflite.Model.GetRootAs(contents)
        self._graph = self._model.Subgraphs(0)
        self._ports: dict[int, Port] = {}
        self._by_name: dict[str, Port] = {}

    def network(self) -> Network:
        operators = [self._operator(self._graph.Operators(n)) for n in range(self._graph.OperatorsLength())]
        unsupported: defaultdict[str, set[str]] = defaultdict(set)
        for name, options, inputs, _ in operators:
            if name not in converts:
                unsupported[name] = set()
            elif objections := list(converts[name].objections(inputs, options)):
                unsupported[name].update(objections)
        refuse_unsupported(unsupported, "TFLite")

        network = Network(find=self._by_name.get)
        for index in _vector(self._graph, "Inputs").tolist():
            stated = self._stated(index)
            self._name(index, network.add_input(stated.name, stated.spec, partial(_entering, stated)))
        for operator in operators:
            self._add(*operator)
        for index in _vector(self._graph, "Outputs").tolist():
            stated = self._stated(index)
            network.outputs[stated.name], network.output_specs[stated.name] = self._port(index), stated.spec
        return network

    def _operator(self, operator: Any) -> tuple[str, dict[str, Any], dict[int, int], list[int]]:
        """Its name, its options, its inputs by position, and its outputs."""
        code = self._model.OperatorCodes(operator.OpcodeIndex())
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        name = _text(code.CustomCode()) if code.CustomCode() else _OPERATORS.get(number, f"number {number}")
        inputs = {n: index for n, index in enumerate(_vector(operator, "Inputs").tolist()) if index >= 0}
        options = _options(operator, converts[name]) if name in converts else {}
        return name, options, inputs, _vector(operator, "Outputs").tolist()

    def _add(self, name: str, options: dict[str, Any], inputs: dict[int, int], outputs: list[int]) -> None:
        converter, results = converts[name], list(map(self._stated, outputs))
        keywords = options | {"op": name, "count": len(outputs)}
        step = Step(
            results[0].name,
            {str(n): self._port(index) for n, index in inputs.items()},
            partial(_trace, converter, keywords, [stated.fields for stated in results]),
            f"nodes.{shorten(results[0].name)}",
            pinned=tuple(str(n) for n in inputs if converter.is_pinned(n)),
            reads_values=name != "SHAPE",
        )
        for n, index in enumerate(outputs):
            self._name(index, Port(step, str(n)))

    def _name(self, index: int, port: Port) -> None:
        self._ports[index] = self._by_name[self._stated(index).name] = port

    def _port(self, index: int) -> Port:
        if index not in self._ports:
            stated = self._stated(index)
            self._name(index, Port(Step.constant(stated.name, partial(_constant, stated, self._loader(index, stated)))))
        return self._ports[index]

    def _stated(self, index: int) -> _Stated:
        if not 0 <= index < self._graph.TensorsLength():
            raise IndexError(f"it has no tensor {index}")
        tensor = self._graph.Tensors(index)
        name, kind, parameters = (
            _text(tensor.Name() or b"%d" % index),
            _TYPES.get(tensor.Type(), "?"),
            tensor.Quantization(),
        )
        if tensor.Sparsity() or not re.fullmatch(r"BOOL|(U?INT|FLOAT)(8|16|32|64)", kind):
            raise UnsupportedError(
                f"expected a dense tensor of booleans, integers or floats, got {kind}", shorten(name)
            )
        shape = _vector(tensor, "ShapeSignature" if tensor.ShapeSignatureLength() else "Shape").tolist()
        scales, offsets = (
            _vector(parameters, field) if parameters else np.zeros(0) for field in ("Scale", "ZeroPoint")
        )
        return _Stated(
            name,
            np.dtype(kind.lower()),
            tuple(None if size < 0 else size for size in shape),
            scales.copy(),
            offsets.copy() if offsets.size else np.zeros(1, int),
            parameters.QuantizedDimension() if parameters and len(shape) > 1 else 0,
        )

    def _loader(self, index: int, stated: _Stated) -> Loader:
        tensor = self._graph.Tensors(index)
        buffer, shape = self._model.Buffers(tensor.Buffer()), tuple(_vector(tensor, "Shape").tolist())
        if buffer.Offset() > 1:  # Past 2 GB, weights follow the flatbuffer.
            return self._file.loader(self._file.array_at(buffer.Offset(), stated.dtype, shape), buffer.Offset())
        stored = _vector(buffer, "Data")
        if not stored.size and 0 not in shape:
            raise InvalidRequestError("it has no values, and no earlier operator gives it", shorten(stated.name))
        offset = stored.ctypes.data - np.frombuffer(self._contents, np.uint8).ctypes.data
        return self._file.loader(stored.view(stated.dtype).reshape(shape), offset)


def _vector(table: Any, field: str) -> Array:
    return getattr(table, f"{field}AsNumpy")() if getattr(table, f"{field}Length")() else np.zeros(0, np.int64)


def _text(stored: bytes) -> str:
    return stored.decode(errors="replace")


def _options(operator: Any, converter: Converter) -> dict[str, Any]:
    """Those that the converter names. The rest do not change what a floating-point operator means."""
    wanted = [*converter.parameters, *converter.only]
    if operator.CustomOptionsLength():
        stated = flexbuffers.Loads(operator.CustomOptionsAsNumpy().tobytes())
        return {name: stated[name] for name in wanted if name in stated}
    if not operator.BuiltinOptionsType() or not (table := operator.BuiltinOptions()):
        return {}
    options, found = getattr(tflite, _OPTIONS[operator.BuiltinOptionsType()])(), {}
    options.Init(table.Bytes, table.Pos)
    for name in wanted:
        field = name.title().replace("_", "")
        if hasattr(options, field):
            found[name] = (
                _vector(options, field).tolist() if hasattr(options, f"{field}AsNumpy") else getattr(options, field)()
            )
    return found


def _entering(stated: _Stated, b: Builder, x: Value) -> Value:
    return b.retag(b.plain(x), layout="NHWC" if x.info.rank == 4 else "UNKNOWN", **stated.fields)


def _constant(stated: _Stated, load: Loader) -> Tensor:
    if stated.scales.size and stated.dtype.kind == "i" and stated.dtype.itemsize > 2:  # A bias.
        return Tensor((load() * stated.scales.astype(np.float64)).astype(np.float32))
    return Tensor(load(), **stated.fields)


def _trace(
    converter: Converter, keywords: Mapping[str, Any], results: list[dict[str, Any]], b: Builder, inputs: Values
) -> Values:
    real = {name: b("dequantize", x) if x.info.data_type in AFFINE else x for name, x in inputs.items()}
    outputs = {}
    for (name, y), fields in zip(converter(b, real, keywords).items(), results, strict=False):
        if fused := keywords.get("fused_activation_function"):
            y = layers.activation(b, y, op=layers.FUSED_ACTIVATIONS[fused])
        outputs[name] = b("quantize", y, **fields) if "quantization" in fields else b.cast(y, fields["data_type"])
    return outputs
