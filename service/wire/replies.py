"""Tensors as the bytes of a reply. A reply is a list of parts, so that large ones are never joined."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import orjson
import pybase64

from engine import Outputs
from engine.program.estimate import Estimate
from schemas import Records, Tensor, TensorInfo, UnsupportedError
from schemas.options import Encoding
from schemas.values import Array
from service.core.invocation import Encoder
from service.wire.npy import write_npy

JSON = "application/json"
JSON_LENGTH = "inference-header-content-length"

Part: TypeAlias = bytes | memoryview

# orjson holds the GIL, so it is given a millisecond of work at a time.
_NUMBERS_AT_ONCE = 32768
_RECORDS_AT_ONCE = 1024
# The longest text of an element, with its comma, by the kind and size of its storage.
_TEXT_BYTES = {"b1": 6, "u1": 4, "i1": 5, "u2": 6, "i2": 7, "u4": 11, "i4": 12, "f2": 17, "f4": 17, "f8": 26}
_NON_FINITE = np.array([b'"NaN"', b'"Infinity"', b'"-Infinity"'], object)


class FileType(StrEnum):
    PNG = "image/png"
    NPY = "application/x-npy"


Form: TypeAlias = Encoding | FileType


@dataclass(slots=True)
class Reply:
    parts: list[Part]
    media_type: str = JSON
    headers: dict[str, str] = field(default_factory=dict)
    status: int = 200

    @classmethod
    def json(cls, value: Any) -> "Reply":
        return cls([orjson.dumps(value)])

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.parts))


def encoder_for(form: Form, write: Callable[[Outputs, dict[str, Any]], Reply] | None = None) -> Encoder[Reply]:
    """By default the reply is all outputs in `form`. With `write`, it is one that takes no more than that."""

    def size(estimate: Estimate) -> int:
        if isinstance(form, FileType) and None in estimate.described.values():
            raise UnsupportedError(f"{form} holds a tensor, and this gives a list or a text")
        return reply_bytes(estimate.tensors, form)

    return Encoder(form, size, write or partial(write_outputs, form=form), copies_for(form), form is not FileType.PNG)


def copies_for(form: Form) -> int:
    """How many times its size a reply allocates. Raw values are sent without a copy, and Pillow makes two more."""
    if form in (Encoding.BINARY, FileType.NPY):
        return 0
    return 3 if form is FileType.PNG else 1


def reply_bytes(infos: Mapping[str, TensorInfo], form: Form) -> int:
    """The most that the values can take in `form`. Refuses tensors that a file cannot hold."""
    if isinstance(form, FileType) and len(infos) != 1:
        raise UnsupportedError(f"{form} holds one output, and there are {len(infos)}: {', '.join(infos)}")
    total = 0
    for info in infos.values():
        if form is FileType.PNG:
            from service.wire.pictures import picture_shape

            picture_shape(info)
        if form is Encoding.JSON:
            total += info.nbytes // info.itemsize * _TEXT_BYTES.get(info.data_type.dtype.str[1:], 21)
        else:
            total += info.nbytes * 4 // 3 if form is Encoding.BASE64 else info.nbytes
    return total


def write_outputs(outputs: Mapping[str, Any], about: dict[str, Any], form: Form) -> Reply:
    """`about` holds the reply's other fields. An output that is no tensor is JSON in every form."""
    if isinstance(form, FileType):
        return write_tensor(next(iter(outputs.values())), form)
    outputs = {name: _records(y) if isinstance(y, Records) else y for name, y in outputs.items()}
    if form is Encoding.BINARY:
        tensors = {name: output for name, output in outputs.items() if isinstance(output, Tensor)}
        described, offset = dict(outputs), 0
        for name, tensor in tensors.items():
            described[name] = _placed(tensor.info, offset)
            offset += tensor.info.nbytes
        return _framed({"outputs": described} | about, *tensors.values())
    parts: list[Part] = [b'{"outputs":{']
    for index, (name, output) in enumerate(outputs.items()):
        parts.append((b"," if index else b"") + orjson.dumps(name) + b":")
        parts += _inline(output, form) if isinstance(output, Tensor) else [orjson.dumps(output)]
    return Reply([*parts, b"}," + orjson.dumps(about)[1:]])


def write_tensor(tensor: Tensor, form: Form) -> Reply:
    if form is FileType.PNG:
        from service.wire.pictures import write_png

        return Reply([write_png(tensor)], form)
    if form is FileType.NPY:
        return Reply(write_npy(tensor), form)
    return _framed(_placed(tensor.info, 0), tensor) if form is Encoding.BINARY else Reply(list(_inline(tensor, form)))


def _records(records: Records) -> orjson.Fragment:
    starts = range(0, len(records), _RECORDS_AT_ONCE)
    pieces = (orjson.dumps(records[start : start + _RECORDS_AT_ONCE].tolist())[1:-1] for start in starts)
    return orjson.Fragment(b"[%b]" % b",".join(pieces))


def _placed(info: TensorInfo, offset: int) -> dict[str, Any]:
    return info.to_json() | {"binary_data_size": info.nbytes, "binary_data_offset": offset}


def _framed(description: dict[str, Any], *tensors: Tensor) -> Reply:
    text = orjson.dumps(description)
    text += b" " * (-len(text) % 16)  # So that a client can view the values where they lie.
    return Reply([text, *map(bytes_of, tensors)], "application/octet-stream", {JSON_LENGTH: str(len(text))})


def bytes_of(tensor: Tensor) -> memoryview:
    return tensor.storage.reshape(-1).view(np.uint8).data


def _inline(tensor: Tensor, encoding: Encoding) -> Iterator[Part]:
    opening = orjson.dumps(tensor.info.to_json())[:-1]
    if encoding is Encoding.BASE64:
        yield from (opening + b',"base64":"', pybase64.b64encode(bytes_of(tensor)), b'"}')
        return
    yield from with_numbers(opening, tensor.storage)


def with_numbers(opening: bytes, stored: Array) -> Iterator[Part]:
    """The rest of a JSON object, whose last field is `data`."""
    yield opening + b',"data":['
    values = stored.reshape(-1)
    for start in range(0, len(values), _NUMBERS_AT_ONCE):
        if start:
            yield b","
        yield _numbers(values[start : start + _NUMBERS_AT_ONCE])
    yield b"]}"


def _numbers(values: Array) -> bytes:
    text = orjson.dumps(np.require(values, requirements="A"), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    if values.dtype.kind != "f" or b"n" not in text:
        return text
    special = values[~np.isfinite(values)]  # orjson wrote null for each.
    return text.replace(b"null", b"%b") % tuple(_NON_FINITE[(special > 0) + 2 * (special < 0)])
