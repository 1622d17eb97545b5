"""The choices that a request makes, and the same request with other ones.

A choice is an enum or a boolean anywhere in the descriptor, an input's data type or format, or the first input's
layout. Each is named by the path that a refusal would name, so nothing here knows any one operator.
"""

import copy
from enum import Enum
from functools import cache
from typing import get_args

import numpy as np

from schemas import DataLayout, DataType, InvalidRequestError, Tensor, TensorInfo
from schemas.base import Schema
from schemas.data_type import AFFINE, FIXED_POINT, FLOATS, SYMMETRIC
from schemas.image import CHANNEL_NAMES, INTERLEAVED, image_shape
from tests.kernels.strategies.pictures import even_for
from tests.kernels.strategies.tensors import padded


def descriptor_choices(schema, path="descriptor"):
    """The values of each, by its path."""
    choices = {}
    for name, field in schema.model_fields.items():
        kinds = _classes_in(field.annotation)
        for kind in kinds:
            if kind is bool:
                choices[f"{path}.{name}"] = [False, True]
            elif issubclass(kind, Enum) and int not in kinds:  # An axis's name is only a way to write its number.
                choices[f"{path}.{name}"] = list(kind)
            elif issubclass(kind, Schema):
                choices |= descriptor_choices(kind, f"{path}.{name}")
    return choices


def _classes_in(annotation):
    if isinstance(annotation, type):
        return [annotation]
    return [kind for argument in get_args(annotation) for kind in _classes_in(argument)]


def input_choices(operator, names):
    """A format implies its data type, so the two are one choice. Inputs that only repeat an earlier one have none."""
    first, *others = [name for name in operator.inputs + operator.optional_inputs if name in names][:4]
    formats = list(CHANNEL_NAMES) if DataType.U8 in operator.data_types else []
    choices = {f"inputs.{first}": [*operator.data_types, *formats], f"inputs.{first}.layout": list(DataLayout)}
    return choices | {f"inputs.{name}": list(DataType) for name in others}


class Draft:
    """A request that may not be valid. Its values are made only once it is known to be."""

    def __init__(self, originals, infos, descriptor):
        self.originals, self.infos, self.descriptor = originals, infos, descriptor

    @classmethod
    def of(cls, inputs, descriptor):
        tensors = {name: x if isinstance(x, Tensor) else Tensor(x) for name, x in inputs.items()}
        return cls(tensors, {name: x.info for name, x in tensors.items()}, descriptor)

    def changed(self, path, value):
        """Raises an OpserveError if no tensor can be so."""
        part, *names = path.split(".")
        if part == "descriptor":
            return Draft(self.originals, self.infos, _with_field(self.descriptor, names, value))
        name, *layout = names
        if name not in self.infos:
            raise InvalidRequestError("this request has no such input", path)
        info = self.infos[name].replace(layout=value) if layout else _stored_as(self.infos[name], value)
        return Draft(self.originals, self.infos | {name: info}, self.descriptor)

    def check(self, operator, paths):
        """Its value for each of the `paths` that it has, or the operator's refusal."""
        descriptor = operator.read_descriptor(self.descriptor)
        operator.validate(self.infos, descriptor)
        values = {path: self._value(path, descriptor) for path in paths}
        return {path: value for path, value in values.items() if value is not None}

    def _value(self, path, descriptor):
        part, *names = path.split(".")
        if part == "descriptor":
            for name in names:
                descriptor = None if descriptor is None else getattr(descriptor, name)
            return descriptor
        name, *layout = names
        if (info := self.infos.get(name)) is None:
            return None
        if layout:
            return info.layout
        return info.format if info.format in CHANNEL_NAMES else info.data_type

    def request(self, rng):
        inputs = {name: _tensor(info, self.originals[name], rng) for name, info in self.infos.items()}
        return inputs, self.descriptor


def _with_field(fields, names, value):
    name, *deeper = names
    fields = copy.copy(fields or {})
    fields[name] = _with_field(fields.get(name), deeper, value) if deeper else value
    if isinstance(value, DataType) and not deeper:
        prefix = name.removesuffix("data_type")
        for parameter in "quantization", "fixed_point_position":
            fields.pop(prefix + parameter, None)
        fields |= {prefix + parameter: given for parameter, given in _parameters(value).items()}
    return fields


def _parameters(data_type):
    """They make real values lie within about ±4."""
    bits = 8 * data_type.dtype.itemsize
    if data_type in FIXED_POINT:
        return {"fixed_point_position": bits - 3}
    if data_type not in AFFINE:
        return {}
    offset = 0 if data_type in SYMMETRIC else 9 + np.iinfo(data_type.dtype).min + 2 ** (bits - 1)
    return {"quantization": {"scale": 7 / 2**bits, "offset": offset}}


def _stored_as(info, storage):
    if isinstance(storage, DataType):
        return _plain(storage, info.image_size if info.format else info.shape, info.layout)
    if info.rank not in (2, 3) or not info.size:
        raise InvalidRequestError("this tensor is no image")
    return _image(storage, info.image_size)


@cache
def _plain(data_type, shape, layout):
    return TensorInfo(data_type=data_type, shape=shape, layout=layout, **_parameters(data_type))


@cache
def _image(format, size):
    height, width = even_for(format, *size)
    if format not in INTERLEAVED:  # So that the chroma has more than one row.
        height = max(height, 4)
    return TensorInfo(data_type=DataType.U8, shape=image_shape(format, height, width, ""), format=format)


def _tensor(info, original, rng):
    """It keeps the original's values where it can, since they may have to be indices or variances."""
    dtype, types = info.data_type.dtype, {info.data_type, original.data_type}
    if info.replace(layout=original.layout) == original.info:
        return Tensor.wrap(info, original.storage)
    if info.shape == original.shape and types <= set(FLOATS):
        values = original.array.clip(-1000, 1000).astype(dtype)
    elif dtype.kind == "f":
        values = rng.normal(0, 1, info.shape).astype(dtype)
    elif dtype.kind == "b":
        values = rng.random(info.shape) < 0.5
    elif info.shape == original.shape and types == {DataType.S32, DataType.S64}:
        values = original.array.astype(dtype)
    else:
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, info.shape, dtype, endpoint=True)
    x = Tensor.wrap(info, np.asarray(values, order="C"))
    return padded(x, rng.integers(0, 10, 3).tolist()) if info.format and rng.random() < 0.5 else x
