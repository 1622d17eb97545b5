"""NumPy's .npy files."""

import io
import tokenize

import numpy as np
from numpy.lib import format as npy

from schemas import DataType, Tensor, TensorInfo
from service.core.errors import UnreadableBodyError
from service.core.invocation import Input

_LONGEST_HEADER = 4096


def read_npy(body: memoryview) -> Input:
    """Values that are little-endian and row-major are not copied."""
    head = io.BytesIO(body[:_LONGEST_HEADER])
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(head)
    except (ValueError, SyntaxError, TypeError, IndexError, RecursionError, MemoryError, tokenize.TokenError):
        raise UnreadableBodyError("the header of the .npy file is damaged. With curl, use --data-binary") from None
    info = TensorInfo.parse({"data_type": DataType.of(dtype), "shape": shape})
    if (size := len(body) - head.tell()) != info.nbytes:
        raise UnreadableBodyError(f"expected {info.nbytes} bytes of {dtype.name} {list(shape)} in the file, got {size}")
    values = np.frombuffer(body[head.tell() :], dtype).reshape(shape, order="F" if fortran_order else "C")
    as_it_is = not fortran_order and dtype == info.data_type.dtype
    return Input(
        info, lambda _: Tensor.wrap(info, np.asarray(values, info.data_type.dtype, "C")), 0 if as_it_is else size
    )


def write_npy(tensor: Tensor) -> list[bytes | memoryview]:
    values = np.asarray(tensor.array, order="C")
    head = io.BytesIO()
    npy.write_array_header_1_0(head, npy.header_data_from_array_1_0(values))
    return [head.getvalue(), values.reshape(-1).view(np.uint8).data]
