"""Tensors as the client holds them. The server checks their metadata."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from opserve_client._errors import InvalidRequestError, UnsupportedError

# The plain type for a storage comes first.
_STORAGE = {
    name: np.dtype(dtype)
    for dtype, names in {
        "?": "BOOL",
        "u1": "U8 QASYMM8",
        "i1": "S8 QASYMM8_SIGNED QSYMM8 QS8",
        "<u2": "U16",
        "<i2": "S16 QSYMM16 QS16",
        "<u4": "U32",
        "<i4": "S32 QS32",
        "<u8": "U64 SIZET",
        "<i8": "S64",
        "<f2": "F16",
        "<f4": "F32",
        "<f8": "F64",
    }.items()
    for name in names.split()
}
_OPTIONAL = ("quantization", "fixed_point_position", "format", "row_stride", "valid_region")


class Tensor:
    """An array with the contract's fields, given as keywords and read as attributes.

    `data_type` and `shape` default to the array's. With `row_stride`, `data` is the padded buffer.
    """

    def __init__(self, data: ArrayLike, **fields: Any) -> None:
        values = np.asarray(data)
        data_type = str(fields.get("data_type") or _plain_type(values)).upper()
        self.metadata: dict[str, Any] = {"shape": values.shape, **fields, "data_type": data_type}
        self.array = _stored(values, data_type)

    @classmethod
    def from_bytes(cls, values: memoryview, metadata: dict[str, Any]) -> Tensor:
        array = np.frombuffer(values, _STORAGE[metadata["data_type"]])
        return cls(array if "row_stride" in metadata else array.reshape(metadata["shape"]), **metadata)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.metadata["shape"])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """The stored values, so that NumPy's functions take a tensor."""
        return np.array(self.array, dtype) if copy else np.asarray(self.array, dtype)

    def __getattr__(self, name: str) -> Any:
        if name not in ("data_type", "layout", *_OPTIONAL):
            raise AttributeError(name)
        return self.metadata.get(name, "UNKNOWN" if name == "layout" else None)

    def __repr__(self) -> str:
        return f"Tensor({', '.join(f'{name}={value}' for name, value in self.metadata.items())})"


class Kept:
    """A tensor that a server holds. Requests send only its `ref`, and send it again to a server that has lost it."""

    def __init__(self, tensor: Tensor, ref: str) -> None:
        self.tensor = tensor
        self.ref = ref


class Outputs(dict[str, Any]):
    """Outputs by name, each a Tensor, a list of records or a text, and what computed them."""

    backend: str
    device: str
    precision: str
    """F16 if any kernel computed in it, and else F32."""
    fallback: str | None
    """Why the server turned to the CPU, if its GPU failed on this run."""


def _plain_type(values: NDArray[Any]) -> str:
    for name, dtype in _STORAGE.items():
        if (dtype.kind, dtype.itemsize) == (values.dtype.kind, values.dtype.itemsize):
            return name
    raise UnsupportedError(f"expected booleans, integers or floats, got NumPy's {values.dtype.name}", "data_type")


def _stored(values: NDArray[Any], data_type: str) -> NDArray[Any]:
    """Floats are rounded, and nothing is wrapped or cut."""
    if data_type not in _STORAGE:
        raise InvalidRequestError(f"expected one of {', '.join(_STORAGE)}, got {data_type!r}", "data_type", "invalid")
    with np.errstate(all="ignore"):
        stored = np.asarray(values, _STORAGE[data_type], order="C")
    if stored.dtype != values.dtype:
        lost = np.isinf(stored) & np.isfinite(values) if stored.dtype.kind == "f" else stored != values
        if lost.any():
            raise InvalidRequestError(f"element {lost.argmax()} does not fit {data_type}", "data", "invalid")
    return stored
