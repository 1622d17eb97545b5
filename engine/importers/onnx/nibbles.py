"""Integers of 4 bits, which weights may be. They become bytes, since only `DequantizeLinear` reads them."""

import math
from collections.abc import Sequence

import onnx

from engine.graph.builder import Builder
from engine.program.operator import Values
from schemas import DataType

NIBBLES: dict[int, DataType] = {onnx.TensorProto.INT4: DataType.S8, onnx.TensorProto.UINT4: DataType.U8}


def as_pairs(tensor: onnx.TensorProto) -> onnx.TensorProto:
    """The same storage, as the bytes that each hold two."""
    pairs = onnx.TensorProto()
    pairs.CopyFrom(tensor)
    pairs.data_type, pairs.dims[:] = onnx.TensorProto.UINT8, [min(-(-math.prod(tensor.dims) // 2), 2**62)]
    return pairs


def unpacked(data_type: DataType, shape: Sequence[int], b: Builder, inputs: Values) -> Values:
    """Each goes to the top of a byte, so that the shift back repeats its sign."""
    pairs, four = b.retag(inputs[""], data_type=data_type), b.constant(4, data_type)
    tops = b.reshape(b("stack", b("bitwise", pairs, four, operation="LEFT_SHIFT"), pairs, axis=1), [-1])
    whole = b("bitwise", b.slice(tops, {0: slice(math.prod(shape))}), four, operation="RIGHT_SHIFT")
    return {"": b.reshape(whole, shape)}
