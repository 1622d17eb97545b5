"""Refusals that several operators share."""

from collections.abc import Sequence

from schemas import DataLayout, DataType, InvalidRequestError, TensorInfo, UnsupportedError
from schemas.base import Schema
from schemas.errors import one_of


def require_rank(name: str, info: TensorInfo, ranks: Sequence[int]) -> None:
    if info.rank not in ranks:
        raise InvalidRequestError(f"expected rank {one_of(ranks)}, got {list(info.shape)}", f"inputs.{name}.shape")


def require_elements(name: str, info: TensorInfo) -> None:
    if not info.size:
        raise InvalidRequestError(f"expected at least one element, got {list(info.shape)}", f"inputs.{name}.shape")


def require_operand(
    name: str, info: TensorInfo, data_types: Sequence[DataType], shape: tuple[int, ...], why: str
) -> None:
    if info.data_type not in data_types:
        raise UnsupportedError(f"expected {one_of(data_types)}, got {info.data_type}", f"inputs.{name}.data_type")
    if info.shape != shape:
        raise InvalidRequestError(f"expected {list(shape)}, {why}, got {list(info.shape)}", f"inputs.{name}.shape")


def stated_layout(info: TensorInfo, descriptor: Schema) -> DataLayout:
    """The tensor's layout, or else a `data_layout` that the descriptor writes out. UNKNOWN means channels first."""
    written = dict(descriptor)["data_layout"] if "data_layout" in descriptor.model_fields_set else DataLayout.UNKNOWN
    if info.layout is DataLayout.UNKNOWN:
        return DataLayout(written)
    if written not in (info.layout, DataLayout.UNKNOWN):
        raise InvalidRequestError(
            f"expected {info.layout}, the input's layout, got {written}", "descriptor.data_layout"
        )
    return info.layout
