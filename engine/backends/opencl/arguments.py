"""Types, activations and windows, as the kernels take them."""

from collections.abc import Iterable, Sequence

import numpy as np

from engine.backends.opencl.recording import divisor
from engine.primitives import Slide, Value
from schemas import ActivationFunction, ActivationLayerInfo, DataType, UnsupportedError
from schemas.values import Array

FUNCTIONS = [
    "CLAMP",
    *(function for function in ActivationFunction if not ActivationLayerInfo(function=function).bounds),
]
"""The enum of functions.cl."""

_STORAGES = ["b1", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def type_code(value: Value) -> int:
    """The value's storage, as its number in the enum of stored.cl."""
    return _STORAGES.index(value.info.data_type.dtype.str[1:])


def halves_among(values: Iterable[Value]) -> int:
    """HALVES of fours.cl."""
    return int(any(value.info.data_type is DataType.F16 for value in values))


def activation(how: ActivationLayerInfo) -> Array:
    code = FUNCTIONS.index("CLAMP" if how.bounds else how.function)
    return np.array([code, *np.array(how.bounds or how.parameters, np.float32).view(np.int32), 0], np.int32)


def slide(axis: Slide) -> Array:
    reach = abs(axis.before) + abs(axis.after) + axis.size + axis.outputs * axis.stride + axis.taps * axis.dilation
    if reach >= 2**31:
        raise UnsupportedError("OpenCL counts in 32 bits, and the window reaches further", "backend")
    return np.array([*axis, 0], np.int32)


def extents(sizes: Sequence[int]) -> list[Array]:
    """EXTENTS of slide.cl, for the last three axes."""
    return list(map(divisor, sizes[-3:]))
