"""Element types, and how each is stored."""

from enum import auto
from functools import cached_property
from typing import Any

import numpy as np

from schemas.base import Choice
from schemas.errors import UnsupportedError


class DataType(Choice):
    """The type of a tensor's elements."""

    BOOL = auto()
    U8 = auto()
    S8 = auto()
    U16 = auto()
    S16 = auto()
    U32 = auto()
    S32 = auto()
    U64 = auto()
    S64 = auto()
    SIZET = auto()
    F16 = auto()
    F32 = auto()
    F64 = auto()
    QASYMM8 = auto()
    QASYMM8_SIGNED = auto()
    QSYMM8 = auto()
    QSYMM16 = auto()
    QS8 = auto()
    QS16 = auto()
    QS32 = auto()

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the stored values."""
        return _STORAGE[self]

    @cached_property
    def dtype_name(self) -> str:
        """NumPy works its own out anew each time, which would be a tenth of all planning."""
        return self.dtype.name

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> "DataType":
        """The plain type that is stored as `dtype`, in either byte order."""
        if (data_type := _PLAIN.get((dtype.kind, dtype.itemsize))) is None:
            raise UnsupportedError(f"expected booleans, integers or floats, got NumPy's {dtype.name}", "data_type")
        return data_type


_STORAGE: dict[DataType, np.dtype[Any]] = {
    DataType.BOOL: np.dtype(np.bool_),
    DataType.U8: np.dtype(np.uint8),
    DataType.S8: np.dtype(np.int8),
    DataType.U16: np.dtype(np.uint16),
    DataType.S16: np.dtype(np.int16),
    DataType.U32: np.dtype(np.uint32),
    DataType.S32: np.dtype(np.int32),
    DataType.U64: np.dtype(np.uint64),
    DataType.S64: np.dtype(np.int64),
    DataType.SIZET: np.dtype(np.uint64),
    DataType.F16: np.dtype(np.float16),
    DataType.F32: np.dtype(np.float32),
    DataType.F64: np.dtype(np.float64),
    DataType.QASYMM8: np.dtype(np.uint8),
    DataType.QASYMM8_SIGNED: np.dtype(np.int8),
    DataType.QSYMM8: np.dtype(np.int8),
    DataType.QSYMM16: np.dtype(np.int16),
    DataType.QS8: np.dtype(np.int8),
    DataType.QS16: np.dtype(np.int16),
    DataType.QS32: np.dtype(np.int32),
}
# Reversed, so that the first type listed for a storage wins.
_PLAIN = {(dtype.kind, dtype.itemsize): data_type for data_type, dtype in reversed(_STORAGE.items())}

FLOATS = (DataType.F16, DataType.F32)
SYMMETRIC = (DataType.QSYMM8, DataType.QSYMM16)
AFFINE = (DataType.QASYMM8, DataType.QASYMM8_SIGNED, *SYMMETRIC)
FIXED_POINT = (DataType.QS8, DataType.QS16, DataType.QS32)
QUANTIZED = AFFINE + FIXED_POINT
NUMERIC = tuple(data_type for data_type in DataType if data_type is not DataType.BOOL)
REAL = FLOATS + QUANTIZED
"""The types that arithmetic on real values takes."""
INTEGERS = (DataType.U8, DataType.S8, DataType.U16, DataType.S16, DataType.U32, DataType.S32)
"""The plain integers of up to 32 bits."""
ALL_INTEGERS = (*INTEGERS, DataType.U64, DataType.S64)
