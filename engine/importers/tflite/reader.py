"""Reads a TFLite file, and names all that it holds and opserve lacks."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from engine.graph.builder import Builder
from engine.graph.network import FileNotes, Network, NetworkNode, Port
from engine.importers.converters import Converter, refuse_unsupported
from engine.importers.files import ModelFile
from engine.importers.tflite import arithmetic, converts, detection, layers, logic, sequences, tensors  # noqa: F401
from engine.importers.tflite.attachments import attachments_of
from engine.importers.tflite.flatbuffer import DamageError
from engine.importers.tflite.quantization import Coding, codings
from engine.importers.tflite.schema import FileOperator, FileTensor, Signature, graph_of, signatures_of, type_name
from engine.importers.tflite.sparsity import densified
from engine.importers.trial import tried
from engine.operators.tensor.selection.addressing import stored_zero
from engine.primitives import Constant, Value
from engine.program.operator import Values
from schemas import InputSpec, InvalidRequestError, ModelUnavailableError, OpserveError, TensorInfo, UnsupportedError
from schemas.errors import quote, shorten

_TYPE_OPTIONS = {"ARG_MIN": "output_type", "ARG_MAX": "output_type", "SHAPE": "out_type"}
"""The option that overrules the type that the result states."""


_MOVING_COMPLEX = (
    "RESHAPE",
    "SQUEEZE",
    "EXPAND_DIMS",
    "TRANSPOSE",
    "SLICE",
    "STRIDED_SLICE",
    "GATHER",
    "CONCATENATION",
)
_TAKING_COMPLEX = (*_MOVING_COMPLEX, "SHAPE", "REAL", "IMAG", "COMPLEX_ABS")


def read_tflite(file: ModelFile, signature: str | None = None) -> Network:
    """Its main graph, or that of one signature."""
    contents = file.read()
    if contents[4:8] != b"TFL3":
        raise InvalidRequestError(f"{quote(file.name)} is not a TFLite file, or is damaged")
    try:
        signatures = signatures_of(contents)
        if signature is None:
            network = _Reader(contents, file).network(signatures.values())
            network.signatures = {name: partial(read_tflite, file, name) for name in signatures}
        elif signature in signatures:
            network = _Reader(contents, file, signatures[signature]).network()
        else:
            raise ModelUnavailableError(f"{quote(file.name)} has been overwritten since it was loaded; load it again")
    except DamageError as error:
        raise InvalidRequestError(f"{quote(file.name)} is damaged: {error}") from None
    network.is_from_file = True
    return tried(network)


class _Reader:
    def __init__(self, contents: bytes, file: ModelFile, signature: Signature | None = None) -> None:
        self._contents, self._file = contents, file
        self._graph = graph = graph_of(contents, signature.graph if signature else 0)
        self._tensors = list(graph.tensors)
        self._ports: dict[int, Port] = {}

        # A name need not be unique in a file. Inputs and outputs each keep theirs if they can, even one that both have.
        inputs, stated = list(dict.fromkeys(graph.inputs)), {tensor.name for tensor in graph.tensors}
        self._inputs, self._outputs = self._named(inputs, stated), self._named(graph.outputs, stated)
        if signature:
            if sorted(signature.inputs.values()) != sorted(inputs) or not {*signature.outputs.values()} <= {
                *graph.outputs
            }:
                raise DamageError("a signature does not name the inputs and outputs of its graph")
            self._inputs, self._outputs = signature.inputs, signature.outputs
        others = sorted(set(range(len(graph.tensors))) - {*inputs, *self._outputs.values()})
        ends = self._inputs | self._outputs
        self._indices = ends | self._named(others, stated, taken=ends)
        self._names = {index: name for name, index in reversed([*self._indices.items(), *self._inputs.items()])}

    def network(self, signatures: Iterable[Signature] = ()) -> Network:
        """The names that `signatures` have for the main graph's tensors serve too, where no tensor has them."""
        operators = [(operator, _options(operator)) for operator in self._graph.operators]
        unsupported: defaultdict[str, set[str]] = defaultdict(set)
        for operator, options in operators:
            if operator.name not in converts:
                unsupported[operator.name] = set()
            elif objections := list(
                converts[operator.name].objections(operator.inputs, options)
            ) + self._complex_objections(operator):
                unsupported[operator.name].update(objections)
        refuse_unsupported(unsupported, "TFLite")

        network = Network(notes=FileNotes(attachments=attachments_of(self._contents), is_tflite=True))
        for name, index in self._inputs.items():
            tensor = self._tensors[index]
            entering = partial(_entering, Coding.stated(tensor))
            self._ports[index] = network.add_input(name, _spec(tensor, tensor.signature), entering)
        for operator, options in operators:
            self._add(operator, options)
            if operator.name == "TFLite_Detection_PostProcess" and network.notes:
                network.notes.detections = tuple(self._names[index] for index in operator.outputs[:3])
        for name, index in self._outputs.items():
            tensor = self._tensors[index]
            network.outputs[name] = self._port(index)
            network.output_specs[name] = _spec(tensor, tensor.signature if tensor.has_rank else None)
        indices = self._indices
        for signature in (signature for signature in signatures if not signature.graph):
            indices = signature.outputs | indices
            for alias, index in signature.inputs.items():
                if alias not in self._inputs and index in self._inputs.values():
                    network.input_aliases[alias] = self._names[index]
        real = {index: port for index, port in self._ports.items() if self._tensors[index].kind != "COMPLEX64"}
        network.find = {name: real[index] for name, index in indices.items() if index in real}.get
        return network

    def _complex_objections(self, operator: FileOperator) -> list[str]:
        takes, gives = (
            any(self._tensors[index].kind == "COMPLEX64" for index in side)
            for side in (operator.inputs.values(), operator.outputs)
        )
        may_give = operator.name == "RFFT2D" or (takes and operator.name in _MOVING_COMPLEX)
        return ["COMPLEX64"] if (takes and operator.name not in _TAKING_COMPLEX) or (gives and not may_give) else []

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
        keywords = options | {
            "op": operator.name,
            "count": len(results),
            "result": stated[0],
            "stated_inputs": operands,
        }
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
            hosted=("0",) if converter.hosted else (),
            reads_values=operator.name not in ("SHAPE", "RANK"),
        )
        self._ports |= {index: Port(added, str(n)) for n, index in enumerate(operator.outputs)}

    def _port(self, index: int) -> Port:
        """A tensor that nothing has given by now is a constant."""
        if index not in self._ports:
            tensor = self._tensors[index]
            info = TensorInfo.parse({"shape": tensor.shape} | Coding.stated(tensor).fields, shorten(tensor.name))
            if tensor.sparsity:
                constant = densified(tensor, tensor.sparsity, self._contents)
            elif tensor.is_variable:  # Each run starts from real zeros, as LiteRT's first does.
                constant = Constant(partial(np.full, info.shape, stored_zero(info), tensor.dtype))
            else:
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
        if self.converter.hosted:  # Nothing may follow the node that the host finishes.
            return results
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
    if tensor.kind == "COMPLEX64":
        raise UnsupportedError("expected real numbers in inputs and outputs, got COMPLEX64", shorten(tensor.name))
    return InputSpec.parse({"shape": shape} | Coding.stated(tensor).fields, shorten(tensor.name))


def _entering(coding: Coding, b: Builder, x: Value) -> Value:
    return b.retag(b.plain(x), layout="NHWC" if x.info.rank == 4 else "UNKNOWN", **coding.fields)
