"""A tensor: metadata, and the values that it describes."""

from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from schemas.data_type import DataType
from schemas.errors import InvalidRequestError
from schemas.image import Format, ValidRegion
from schemas.layout import DataLayout
from schemas.quantization import QuantizationInfo
from schemas.tensor_info import TensorInfo
from schemas.values import Array, stored_as


class Tensor:
    """An array with the fields of `TensorInfo`, given as keywords and read as attributes.

    `data_type` and `shape` default to the array's. With `row_stride`, `data` is either the padded
    buffer (give `shape` too) or the image alone. A contiguous array of the right type is not copied.
    """

    __slots__ = ("info", "storage")

    info: TensorInfo
    storage: Array
    """Contiguous memory of `info.nbytes` bytes: what a kernel reads and the wire carries."""

    def __init__(self, data: ArrayLike, **fields: Any) -> None:
        try:
            values = np.asarray(data)
        except ValueError:
            raise InvalidRequestError("expected nested lists of equal lengths", "data") from None
        if fields:
            if "data_type" not in fields:
                fields["data_type"] = DataType.of(values.dtype)
            self.info = TensorInfo.parse({"shape": values.shape} | fields)
        else:
            self.info = plain_info(DataType.of(values.dtype), values.shape)
        self.storage = storage_for(stored_as(values, self.info.data_type), self.info)

    @classmethod
    def wrap(cls, info: TensorInfo, storage: Array) -> Self:
        """Join metadata to storage that is known to match it."""
        tensor = cls.__new__(cls)
        tensor.info = info
        tensor.storage = storage
        return tensor

    @property
    def array(self) -> Array:
        """The stored values in the tensor's shape, without any padding of rows."""
        info = self.info
        if info.row_stride is None:
            return self.storage if self.storage.shape == info.shape else self.storage.reshape(info.shape)
        parts = _without_padding(self.storage, info)
        if len(parts) == 1:
            return parts[0].reshape(info.shape)
        return np.concatenate([part.ravel() for part in parts]).reshape(info.shape)

    @property
    def data_type(self) -> DataType:
        return self.info.data_type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.info.shape

    @property
    def layout(self) -> DataLayout:
        return self.info.layout

    @property
    def quantization(self) -> QuantizationInfo | None:
        return self.info.quantization

    @property
    def fixed_point_position(self) -> int | None:
        return self.info.fixed_point_position

    @property
    def format(self) -> Format | None:
        return self.info.format

    @property
    def row_stride(self) -> int | tuple[int, ...] | None:
        return self.info.row_stride

    @property
    def valid_region(self) -> ValidRegion | None:
        return self.info.valid_region

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        """The stored values, so that NumPy's functions take a tensor."""
        return np.array(self.array, dtype) if copy else np.asarray(self.array, dtype)

    def __repr__(self) -> str:
        return f"Tensor({', '.join(f'{name}={value}' for name, value in self.info.to_json().items())})"


@lru_cache(maxsize=256)
def plain_info(data_type: DataType, shape: tuple[int, ...]) -> TensorInfo:
    """The same few come again and again, and checking one takes longer than finding it."""
    return TensorInfo.parse({"data_type": data_type, "shape": shape})


def storage_for(values: Array, info: TensorInfo) -> Array:
    """`values` as contiguous storage, with padding added to rows that lack it."""
    if values.nbytes == info.nbytes:
        return np.asarray(values, order="C")
    if values.size != info.size:
        raise InvalidRequestError(
            f"expected {info.nbytes // info.itemsize} elements for the shape {list(info.shape)}, got {values.size}",
            "data",
        )
    padded = np.zeros(info.nbytes // info.itemsize, values.dtype)
    rest = values.ravel()
    for part in _without_padding(padded, info):
        part[...] = rest[: part.size].reshape(part.shape)
        rest = rest[part.size :]
    return padded


def _without_padding(storage: Array, info: TensorInfo) -> list[Array]:
    """Views of the values in `storage`: one, or else one for each plane."""
    flat = storage.reshape(-1)
    if info.is_strided:
        count, length = info.rows
        return [flat.reshape(count, info.row_pitch // info.itemsize)[:, :length]]
    return [
        flat[plane.offset : plane.end].reshape(plane.height, plane.stride)[:, : plane.length] for plane in info.planes
    ]
