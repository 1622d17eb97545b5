"""Reads a TFLite file, and names all that it holds and opserve lacks."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from engine.graph.builder import Builder
from engine.graph.network import Network, NetworkNode, Port
from engine.importers.converters import Converter, refuse_unsupported
from engine.importers.files import ModelFile
from engine.importers.tflite import arithmetic, converts, detection, layers, tensors  # noqa: F401
from engine.importers.tflite.flatbuffer import DamageError
from engine.importers.tflite.quantization import Coding, codings
from engine.importers.tflite.schema import FileOperator, FileTensor, main_graph, type_name
from engine.primitives import Value
from engine.program.operator import Values
from schemas import InputSpec, InvalidRequestError, OpserveError, TensorInfo
from schemas.errors import quote, shorten

_TYPE_OPTIONS = {"ARG_MIN": "output_type", "ARG_MAX": "output_type", "SHAPE": "out_type"}
"""The option that overrules the type that the result states."""


def read_tflite(contents: bytes, file: ModelFile) -> Network:
    if contents[4:8] != b"TFL3":
        raise InvalidRequestError(f"{quote(file.name)} is not a TFLite file, or is damaged")
    try:
        return _Reader(contents, file).network()
    except DamageError as error:
        raise InvalidRequestError(f"{quote(file.name)} is damaged: {error}") from None


class _Reader:
    def __init__(self, contents: bytes, file: ModelFile) -> None:
        self._contents, self._file = contents, file
        self._graph = graph = main_graph(contents)
        self._tensors = list(graph.tensors)
        self._ports: dict[int, Port] = {}

        # A name need not be unique in a file. Inputs and outputs each keep theirs if they can, even one that both have.
        inputs, stated = list(dict.fromkeys(graph.inputs)), {tensor.name for tensor in graph.tensors}
        self._inputs, self._outputs = self._named(inputs, stated), self._named(graph.outputs, stated)
        others = sorted(set(range(len(graph.tensors))) - {*inputs, *graph.outputs})
        ends = self._inputs | self._outputs
        self._indices = ends | self._named(others, stated, taken=ends)
        self._names = {index: name for name, index in reversed([*self._indices.items(), *self._inputs.items()])}

    def network(self) -> Network:
        operators = [(operator, _options(operator)) for operator in self._graph.operators]
        unsupported: defaultdict[str, set[str]] = defaultdict(set)
        for operator, options in operators:
            if operator.name not in converts:
                unsupported[operator.name] = set()
            elif objections := list(converts[operator.name].objections(operator.inputs, options)):
                unsupported[operator.name].update(objections)
        refuse_unsupported(unsupported, "TFLite")

        network = Network()
        for name, index in self._inputs.items():
            tensor = self._tensors[index]
            entering = partial(_entering, Coding.stated(tensor))
            self._ports[index] = network.add_input(name, _spec(tensor, tensor.signature), entering)
        for operator, options in operators:
            self._add(operator, options)
        for name, index in self._outputs.items():
            tensor = self._tensors[index]
            network.outputs[name] = self._port(index)
            network.output_specs[name] = _spec(tensor, tensor.signature if tensor.has_rank else None)
        network.find = {name: self._ports[index] for name, index in self._indices.items() if index in self._ports}.get
        return network

    def _named(self, indices: Sequence[int], stated: Collection[str], taken: Collection[str] = ()) -> dict[str, int]:
        """A name that is taken gets the first of the endings _1, _2, … that gives one which the file does not state."""
        named: dict[str, int] = {}
        endings: defaultdict[str, int] = defaultdict(int)
        for index in indices:
            name = own = self._tensors[index].name
            while name in named or name in taken or (name != own and name in stated):
                endings[own] += 1
                name = f"{own}_{endings[own]}"
            named[name] = index
        return named

    def _add(self, operator: FileOperator, options: dict[str, Any]) -> None:
        converter = converts[operator.name]
        if not 0 < len(operator.outputs) <= converter.gives:
            raise DamageError(f"its {operator.name} has {len(operator.outputs)} outputs")
        for index in operator.outputs:
            self._tensors[index] = _as_given(self._tensors[index], operator.name, options)
        name = self._names[operator.outputs[0]]
        place = f"nodes.{shorten(name)}"
        operands = {n: self._tensors[index] for n, index in operator.inputs.items()}
        results = [self._tensors[index] for index in operator.outputs]
        stated = [Coding.stated(tensor) for tensor in results]
        keywords = options | {"op": operator.name, "count": len(results), "result": stated[0]}
        try:
            converter.check(operator.inputs, keywords)
            reads, writes = codings(operator.name, operands, results)
        except OpserveError as error:
            raise error.within(place) from None
        added = NetworkNode(
            name,
            {str(n): self._port(index) for n, index in operator.inputs.items()},
            _Node(converter, keywords, reads, writes, stated),
            place,
            known_inputs=tuple(str(n) for n in operator.inputs if converter.needs_values(n)),
            reads_values=operator.name != "SHAPE",
        )
        self._ports |= {index: Port(added, str(n)) for n, index in enumerate(operator.outputs)}

    def _port(self, index: int) -> Port:
        """A tensor that nothing has given by now is a constant."""
        if index not in self._ports:
            tensor = self._tensors[index]
            info = TensorInfo.parse({"shape": tensor.shape} | Coding.stated(tensor).fields, shorten(tensor.name))
            constant = self._file.constant(tensor.values(self._contents), tensor.buffer.start)
            self._ports[index] = Port(NetworkNode.of_constant(self._names[index], info, constant))
        return self._ports[index]


@dataclass(frozen=True)
class _Node:
    """Traces an operator between what decodes its inputs and what encodes its outputs."""

    converter: Converter
    keywords: Mapping[str, Any]
    reads: Mapping[int, Coding]
    writes: Sequence[Coding]
    stated: Sequence[Coding]
    """What the outputs say of themselves to whoever asks for them."""

    def __call__(self, b: Builder, inputs: Values) -> Values:
        operands = {name: self.reads[int(name)].decoded(b, x) for name, x in inputs.items()}
        results = self.converter(b, operands, self.keywords)
        if len(results) < len(self.writes):
            raise InvalidRequestError(f"expected {len(results)} outputs, got {len(self.writes)}")
        outputs = {}
        for (name, y), coding, stated in zip(results.items(), self.writes, self.stated, strict=False):
            y = arithmetic.clamped(b, y, self.keywords.get("fused_activation_function", 0))
            outputs[name] = b.retag(coding.encoded(b, y), **stated.fields)
        return outputs


def _options(operator: FileOperator) -> dict[str, Any]:
    """The options that the converter names. The rest do not change what an operator means."""
    if converter := converts.get(operator.name):
        return operator.options([*converter.parameters, *converter.only])
    return {}


def _as_given(result: FileTensor, operator: str, options: Mapping[str, Any]) -> FileTensor:
    """Some operators set the type of their results, whatever the file states."""
    if operator in ("DEQUANTIZE", "TFLite_Detection_PostProcess"):
        return replace(result, kind="FLOAT32")
    if operator in _TYPE_OPTIONS and (code := options.get(_TYPE_OPTIONS[operator])):
        return replace(result, kind=type_name(code))
    return result


def _spec(tensor: FileTensor, shape: tuple[int | None, ...] | None) -> InputSpec:
    return InputSpec.parse({"shape": shape} | Coding.stated(tensor).fields, shorten(tensor.name))


def _entering(coding: Coding, b: Builder, x: Value) -> Value:
    return b.retag(b.plain(x), layout="NHWC" if x.info.rank == 4 else "UNKNOWN", **coding.fields)
