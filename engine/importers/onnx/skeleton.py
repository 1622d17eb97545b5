"""An ONNX file without its weights. Protobuf would copy each of them, and does not tell where in the file it lay.

So the wire format is walked first, and each large tensor's values are swapped for their place in the file.
"""

import io
from typing import BinaryIO

import onnx
from google.protobuf.message import DecodeError

from engine.importers.files import LEAST_BYTES_LEFT

OWN_OFFSET = "own_offset"
"""The key of `external_data` that gives a place in the model's own file."""

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_RAW_DATA, _FLOAT_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER, onnx.TensorProto.FLOAT_DATA_FIELD_NUMBER
# For each kind of message, the fields that lead to weights, and the kind that each holds.
_WAYS = {
    "model": {onnx.ModelProto.GRAPH_FIELD_NUMBER: "graph"},
    "graph": {onnx.GraphProto.NODE_FIELD_NUMBER: "node", onnx.GraphProto.INITIALIZER_FIELD_NUMBER: "tensor"},
    "node": {onnx.NodeProto.ATTRIBUTE_FIELD_NUMBER: "attribute"},
    "attribute": {onnx.AttributeProto.T_FIELD_NUMBER: "tensor", onnx.AttributeProto.G_FIELD_NUMBER: "graph"},
    "tensor": {},
}


def skeleton(file: BinaryIO, size: int) -> bytes:
    """The serialized model. Raises DecodeError if the file breaks the wire format."""
    return _message(file, size, "model")


def _message(file: BinaryIO, end: int, kind: str) -> bytes:
    kept, left_out = bytearray(), list[tuple[int, int, int]]()
    while file.tell() < end:
        start, tag = file.tell(), _read_varint(file)
        number, wire_type = divmod(tag, 8)
        length = _value_length(file, wire_type)
        if (field_end := file.tell() + length) > end:
            raise DecodeError
        if length >= LEAST_BYTES_LEFT and number in _WAYS[kind]:
            inner = _message(file, field_end, _WAYS[kind][number])
            kept += _varint(tag) + _varint(len(inner)) + inner
        elif length >= LEAST_BYTES_LEFT and kind == "tensor" and number in (_RAW_DATA, _FLOAT_DATA):
            left_out.append((number, file.tell(), length))
            file.seek(length, io.SEEK_CUR)
        else:
            file.seek(start)
            kept += file.read(field_end - start)
    return _pointing_at(bytes(kept), left_out) if left_out else bytes(kept)


def _pointing_at(kept: bytes, left_out: list[tuple[int, int, int]]) -> bytes:
    """The tensor, with the place of the field that was left out. Packed floats lie just as raw ones do."""
    tensor = onnx.TensorProto.FromString(kept)
    (number, offset, length), *others = left_out
    if others or tensor.HasField("segment") or (number == _FLOAT_DATA and tensor.data_type != tensor.FLOAT):
        raise DecodeError
    tensor.data_location = tensor.EXTERNAL
    del tensor.external_data[:]
    tensor.external_data.add(key=OWN_OFFSET, value=str(offset))
    tensor.external_data.add(key="length", value=str(length))
    return bytes(tensor.SerializeToString())


def _value_length(file: BinaryIO, wire_type: int) -> int:
    """The length of the rest of a field, after its tag and any varint."""
    if wire_type == _LENGTH_DELIMITED:
        return _read_varint(file)
    if wire_type == _VARINT:
        _read_varint(file)
        return 0
    if wire_type not in _FIXED_BYTES:
        raise DecodeError
    return _FIXED_BYTES[wire_type]


def _read_varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number
    raise DecodeError


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
