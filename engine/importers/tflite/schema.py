"""What a TFLite file states of its graphs. The slots are those of TFLite's `schema.fbs`."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tflite
from flatbuffers import flexbuffers

from engine.importers.tflite.flatbuffer import DamageError, Table, read_by_library
from schemas import UnsupportedError
from schemas.errors import quote, shorten
from schemas.values import Array


def _names(enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(enum).items() if isinstance(code, int)}


_OPERATORS, _OPTIONS, _TYPES = _names(tflite.BuiltinOperator), _names(tflite.BuiltinOptions), _names(tflite.TensorType)
_LEFT_OUT = -1


class Scales(NamedTuple):
    """real = scale × (stored − offset), for a whole tensor or along an axis. A tensor may state none."""

    scales: Array
    offsets: Array
    axis: int = 0


class Buffer(NamedTuple):
    start: int
    size: int


@dataclass(frozen=True)
class FileTensor:
    name: str
    kind: str
    """Its type, in TFLite's words."""
    shape: tuple[int, ...]
    signature: tuple[int | None, ...]
    """The shape, with None for a free size."""
    has_rank: bool
    """Without it, an empty shape may be a scalar's or an unknown one."""
    quantization: Scales
    buffer: Buffer
    is_variable: bool = False
    """Whether it is the state of a recurrent layer."""
    sparsity: Table | None = None

    @property
    def dtype(self) -> np.dtype:
        if self.kind == "COMPLEX64":  # Both parts move as one element.
            return np.dtype(np.uint64)
        if not re.fullmatch(r"BOOL|(U?INT|FLOAT)(8|16|32|64)", self.kind):
            raise UnsupportedError(
                f"expected a tensor of booleans, integers or floats, got {self.kind}", shorten(self.name)
            )
        return np.dtype(self.kind.lower())

    def values(self, contents: bytes) -> Array:
        """A constant's, as a view of the file."""
        if min(self.shape, default=0) < 0 or math.prod(self.shape) * self.dtype.itemsize > self.buffer.size:
            raise DamageError(f"{quote(self.name)} lacks values, and no earlier operator gives it")
        return np.frombuffer(contents, self.dtype, math.prod(self.shape), self.buffer.start).reshape(self.shape)


@dataclass(frozen=True)
class FileOperator:
    name: str
    inputs: dict[int, int]
    """Tensors by position, since optional ones may be left out."""
    outputs: list[int]
    table: Table

    def options(self, wanted: Iterable[str]) -> dict[str, Any]:
        """The options in `wanted` that the operator has."""
        if (custom := self.table.array(5, np.uint8)).size and self.name not in _OPERATORS.values():
            stated = read_by_library(partial(flexbuffers.Loads, custom.tobytes()))
            if not isinstance(stated, dict):
                raise DamageError(f"the options of {shorten(self.name)} have no names")
            return {name: stated[name] for name in wanted if name in stated}
        kind, table = self.table.integer(3, "B"), self.table.table(4)
        if not kind or kind not in _OPTIONS or not table:
            return {}
        options, found = getattr(tflite, _OPTIONS[kind])(), {}
        options.Init(table.contents, table.position)
        for name in wanted:
            field = name.title().replace("_", "")
            if read_vector := getattr(options, f"{field}AsNumpy", None):
                is_left_out = read_by_library(getattr(options, f"{field}IsNone"))
                found[name] = [] if is_left_out else read_by_library(read_vector).tolist()
            elif read_number := getattr(options, field, None):
                found[name] = read_by_library(read_number)
        return found


class FileGraph(NamedTuple):
    tensors: list[FileTensor]
    operators: list[FileOperator]
    inputs: list[int]
    outputs: list[int]


class Signature(NamedTuple):
    """A way into a file. It has names of its own for the tensors of one graph."""

    graph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


def signatures_of(contents: bytes) -> dict[str, Signature]:
    def named(tensors: list[Table]) -> dict[str, int]:
        return {tensor.text(0): tensor.integer(1, "I") for tensor in tensors}

    return {
        table.text(2): Signature(table.integer(4, "I"), named(table.tables(0)), named(table.tables(1)))
        for table in Table.root(contents).tables(7)
    }


def named_buffers(contents: bytes) -> dict[str, Buffer]:
    model = Table.root(contents)
    buffers, numbers = model.tables(4), {table.text(0): table.integer(1, "I") for table in model.tables(6)}
    return {name: _buffer(buffers[number]) for name, number in numbers.items() if number < len(buffers)}


def graph_of(contents: bytes, number: int) -> FileGraph:
    """The first is the main one."""
    model = Table.root(contents)
    names, buffers = list(map(_operator_name, model.tables(1))), list(map(_buffer, model.tables(4)))
    model.text(3)  # The description is of no use, but damage shows in it too.
    if number >= len(graphs := model.tables(2)):
        raise DamageError(f"it has no graph {number}" if graphs else "it has no graph")
    main = graphs[number]
    tensors = [_tensor(table, index, buffers) for index, table in enumerate(main.tables(0))]
    operators = [_operator(table, names) for table in main.tables(3)]
    graph = FileGraph(tensors, operators, main.array(1, np.int32).tolist(), main.array(2, np.int32).tolist())
    _check_links(graph)
    return graph


def type_name(code: int) -> str:
    return _TYPES.get(code, f"the type number {code}")


def _operator_name(code: Table) -> str:
    """Old files number an operator in one byte, and new ones in four. Either field may be left at 0."""
    number = max(code.integer(0, "b"), code.integer(3, "i"))
    if number == tflite.BuiltinOperator.CUSTOM:
        return code.text(1) or "CUSTOM"
    return _OPERATORS.get(number, f"number {number}")


def _buffer(table: Table) -> Buffer:
    start, size = table.integer(1, "Q"), table.integer(2, "Q")
    if start <= 1:
        return Buffer(*table.span(0, 1))
    if start + size > len(table.contents):  # Past 2 GB, weights follow the flatbuffer.
        raise DamageError("it is too short for the weights that it should hold")
    return Buffer(start, size)


def _tensor(table: Table, index: int, buffers: list[Buffer]) -> FileTensor:
    name, kind = table.text(3) or str(index), type_name(table.integer(1, "b"))
    shape = tuple(table.array(0, np.int32).tolist())
    signature = tuple(None if size < 0 else size for size in table.array(7, np.int32).tolist() or shape)
    # Buffer 0 stands for no values, even in a file that lists no buffers.
    if (number := table.integer(2, "I")) and number >= len(buffers):
        raise DamageError(f"it has no buffer {number}")
    buffer = buffers[number] if buffers else Buffer(0, 0)

    quantization = Scales(np.zeros(0, np.float32), np.zeros(1, np.int64))
    if parameters := table.table(4):
        scales, offsets = parameters.array(2, np.float32), parameters.array(3, np.int64)
        # Old converters gave a bias the axis of its weights.
        axis = parameters.integer(6, "i") if len(shape) > 1 else 0
        if scales.size:
            quantization = Scales(scales.copy(), offsets.copy() if offsets.size else quantization.offsets, axis)
        if parameters.integer(4, "B") > tflite.QuantizationDetails.CustomQuantization:
            kind = f"{kind} quantized in blocks"
    has_rank, is_variable = bool(shape or table.integer(8, "B")), bool(table.integer(5, "B"))
    tensor = FileTensor(name, kind, shape, signature, has_rank, quantization, buffer, is_variable, table.table(6))
    _check_scales(tensor)
    return tensor


def _check_scales(tensor: FileTensor) -> None:
    scales, offsets, axis = tensor.quantization
    if scales.size > 1 and not (0 <= axis < len(tensor.shape) and tensor.shape[axis] == scales.size):
        raise DamageError(f"the {scales.size} scales of {quote(tensor.name)} do not fit its axis {axis}")
    if offsets.size not in (1, scales.size):
        raise DamageError(f"{quote(tensor.name)} has {scales.size} scales and {offsets.size} zero points")


def _operator(table: Table, names: list[str]) -> FileOperator:
    if (code := table.integer(0, "I")) >= len(names):
        raise DamageError(f"it has no operator code {code}")
    inputs = {n: index for n, index in enumerate(table.array(1, np.int32).tolist()) if index != _LEFT_OUT}
    return FileOperator(names[code], inputs, table.array(2, np.int32).tolist(), table)


def _check_links(graph: FileGraph) -> None:
    if not graph.outputs:
        raise DamageError("its graph has no outputs")
    named = graph.inputs + graph.outputs
    for operator in graph.operators:
        named += [*operator.inputs.values(), *operator.outputs]
    for index in named:
        if not 0 <= index < len(graph.tensors):
            raise DamageError(f"it has no tensor {index}")
