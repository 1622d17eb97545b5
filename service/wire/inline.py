"""Tensors that JSON describes, with their values as numbers, as base64, as bytes after the JSON, or kept."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import msgspec
import numpy as np
import pybase64
from msgspec import Raw

from engine.backends.memory import allocate
from engine.runtime.cache import Cache
from schemas import DataType, InvalidRequestError, OpserveError, Tensor, TensorInfo
from schemas.base import Schema
from schemas.options import Encoding
from schemas.tensor import storage_for
from schemas.values import misfit
from service.core.errors import UnreadableBodyError
from service.core.invocation import Input
from service.core.settings import Settings
from service.wire import _json_numbers
from service.wire.body import Body
from service.wire.envelope import NULL, TensorJson, decode

S = TypeVar("S", bound=Schema)

_METADATA = tuple(TensorInfo.model_fields)


class InlineReader:
    def __init__(self, settings: Settings, find_kept: Callable[[str], Tensor]) -> None:
        self._settings = settings
        self._find_kept = find_kept
        # A camera sends the same metadata with every frame.
        self.metadata_cache: Cache[Any] = Cache(4 << 20)

    def schema(self, form: type[S], text: bytes) -> S:
        """The schema that the JSON `text` holds."""
        if (parsed := self.metadata_cache.get((form, text))) is None:
            self._settings.enforce("max_metadata_bytes", len(text), "the metadata has {} bytes")
            parsed = form.parse(decode(text, object))
            self.metadata_cache.put((form, text), parsed, 4096 + 32 * len(text))
        return parsed

    def inputs(self, tensors: Mapping[str, TensorJson], body: Body) -> dict[str, Input]:
        """Each tensor as an input, by the field that holds it."""
        framed = [tensor for tensor in tensors.values() if tensor.binary_data_size is not None]
        inputs = {}
        for field, tensor in tensors.items():
            try:
                if len(framed) > 1 and tensor.binary_data_size is not None and tensor.binary_data_offset is None:
                    raise InvalidRequestError("each of several binary tensors needs one", "binary_data_offset")
                inputs[field] = self._input(tensor, body)
                inputs[field].keep = bool(tensor.keep)
            except OpserveError as error:
                raise error.within(field) from None
        ends = [(tensor.binary_data_offset or 0) + (tensor.binary_data_size or 0) for tensor in framed]
        check_all_read(body, max(ends, default=0))
        return inputs

    def _input(self, tensor: TensorJson, body: Body) -> Input:
        sources = {
            "data": is_stated(tensor.data),
            "base64": is_stated(tensor.base64),
            "binary_data_size": tensor.binary_data_size is not None,
            "ref": tensor.ref is not None,
        }
        if len(given := [name for name, stated in sources.items() if stated]) > 1:
            raise InvalidRequestError(f"expected one source of values, got {' and '.join(given)}", given[1])
        if tensor.binary_data_offset is not None and tensor.binary_data_size is None:
            raise InvalidRequestError("an offset needs its size", "binary_data_size")
        if tensor.ref is not None:
            return self._kept(tensor, tensor.ref)
        if sources["data"]:
            return self.numbers(tensor.data, body, lambda nesting: self._info(tensor, shape=nesting))
        info = self._info(tensor)
        if sources["base64"]:
            return Input(info, lambda _: _from_base64(tensor.base64, info), 2 * len(tensor.base64), Encoding.BASE64)
        if tensor.binary_data_size is not None:
            return binary_input(info, body, tensor.binary_data_offset or 0, tensor.binary_data_size)
        return without_values(info)

    def _info(self, tensor: TensorJson, **defaults: Any) -> TensorInfo:
        stated = {name: text for name in _METADATA if is_stated(text := getattr(tensor, name))}
        return self.schema(TensorInfo, msgspec.json.encode(defaults | stated))

    def _kept(self, tensor: TensorJson, ref: str) -> Input:
        kept = self._find_kept(ref)
        described, stated = kept.info.to_json(), self._info(tensor, **kept.info.to_json()).to_json()
        for field in described | stated:
            if described.get(field) != stated.get(field):
                raise InvalidRequestError("differs from the kept tensor's, and may be left out", field)
        return Input(kept.info, lambda _: self._find_kept(ref), ref=ref)

    def numbers(self, data: Raw, body: Body, describe: Callable[[tuple[int, ...]], TensorInfo]) -> Input:
        """Values as JSON numbers. `describe` gives their metadata, from the shape in which their lists are nested."""
        written, most_rank = memoryview(data), self._settings.max_rank
        stand_in, text = bytes(written[:16]), written
        if stand_in in body.arrays:
            text, nesting = body.arrays[stand_in]
        elif measured := _json_numbers.measure(text, most_rank):
            nesting = tuple(measured[0])
        else:
            raise InvalidRequestError("expected nested lists of equal lengths", "data")
        if len(nesting) > most_rank:
            raise InvalidRequestError(f"expected lists nested at most {most_rank} deep", "data")
        info = describe(nesting)
        count, padded = math.prod(nesting), info.nbytes // info.itemsize
        if count not in (info.size, padded):
            decode(text, Raw)  # A syntax error is the likelier cause, if there is one.
            raise InvalidRequestError(
                f"expected {padded} elements for the shape {list(info.shape)}, got {count}", "data"
            )
        if len(nesting) > 1 and count == info.size and nesting != info.shape:
            raise InvalidRequestError(
                f"expected a flat list, or one nested as {list(info.shape)}, got {list(nesting)}", "data"
            )
        memory = info.nbytes if count == padded else 2 * info.nbytes

        def load(body: Body) -> Tensor:
            return _from_numbers(body.arrays[stand_in][0] if stand_in in body.arrays else written, count, info)

        return Input(info, load, memory, Encoding.JSON)


def is_stated(text: Raw) -> bool:
    """Generated clients write null for the fields that they leave out."""
    return len(text) > 0 and text != NULL


def without_values(info: TensorInfo) -> Input:
    """An input that serves to validate a request, and not to run one."""

    def refuse(body: Body) -> Tensor:
        raise InvalidRequestError("expected one of data, base64, binary_data_size or ref, got none", "data")

    return Input(info, refuse)


def check_all_read(body: Body, used: int) -> None:
    """Tensors have `used` so many of the bytes after the JSON."""
    if body.binary is not None and len(body.binary) > used:
        raise UnreadableBodyError(f"expected {used} bytes of tensors after the JSON, got {len(body.binary)}")


def binary_input(info: TensorInfo, body: Body, offset: int, size: int) -> Input:
    """Values as bytes after the JSON."""
    binary = body.binary
    if size != info.nbytes:
        raise _wrong_size(size, info, "binary_data_size")
    if offset < 0:
        raise InvalidRequestError(f"expected 0 or more, got {offset}", "binary_data_offset")
    if binary is not None and offset + size > len(binary):
        raise UnreadableBodyError(
            f"expected {offset + size} bytes after the JSON, got {len(binary)}", "binary_data_size"
        )
    return Input(info, partial(_from_binary, offset, info), 0, Encoding.BINARY)


def _from_binary(offset: int, info: TensorInfo, body: Body) -> Tensor:
    if body.binary is None:
        raise UnreadableBodyError("binary values need the header Inference-Header-Content-Length", "binary_data_size")
    return from_bytes(body.binary[offset : offset + info.nbytes], info)


def _from_numbers(text: memoryview, count: int, info: TensorInfo) -> Tensor:
    values = allocate((count,), info.data_type.dtype)
    if (index := _json_numbers.read(text, values)) is not None:
        decode(text, Raw)
        raise misfit(index, info.data_type)
    return Tensor.wrap(info, storage_for(values, info))


def _from_base64(text: Raw, info: TensorInfo) -> Tensor:
    try:
        values = pybase64.b64decode(decode(text, str), ignorechars=b"\r\n")
    except ValueError:
        raise InvalidRequestError("expected a string in the standard base64 alphabet, with padding", "base64") from None
    if len(values) != info.nbytes:
        raise _wrong_size(len(values), info, "base64")
    return from_bytes(memoryview(values), info)


def from_bytes(values: memoryview, info: TensorInfo) -> Tensor:
    storage = np.frombuffer(values, info.data_type.dtype)
    if info.data_type is DataType.BOOL and storage.view(np.uint8).max(initial=0) > 1:
        raise misfit(int(storage.view(np.uint8).argmax()), info.data_type)
    return Tensor.wrap(info, storage)


def _wrong_size(size: int, info: TensorInfo, field: str) -> OpserveError:
    return InvalidRequestError(
        f"expected {info.nbytes} bytes for {info.data_type} {list(info.shape)}, got {size}", field
    )
