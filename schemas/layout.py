"""The meaning of a tensor's axes."""

from enum import auto
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from schemas.base import Choice, Integer
from schemas.errors import InvalidRequestError, one_of, quote


class DataLayout(Choice):
    """Channels first or channels last, at any rank. UNKNOWN is read as the descriptor's layout, or else NCHW."""

    NCHW = auto()
    NHWC = auto()
    UNKNOWN = auto()


class DataLayoutDimension(Choice):
    """An axis by name, resolved through the layout."""

    BATCHES = auto()
    CHANNEL = auto()
    HEIGHT = auto()
    WIDTH = auto()


_INTEGER: TypeAdapter[int] = TypeAdapter(Integer)


def _read_axis(value: Any) -> int | DataLayoutDimension:
    try:
        return DataLayoutDimension(value) if isinstance(value, str) else _INTEGER.validate_python(value)
    except ValueError:
        raise InvalidRequestError(f"expected an integer, {one_of(DataLayoutDimension)}, got {quote(value)}") from None


Axis = Annotated[
    int | DataLayoutDimension,
    PlainValidator(_read_axis, json_schema_input_type=int | DataLayoutDimension),
    # The validator's own serializer turns a name into text, and then warns that the text is no name.
    PlainSerializer(lambda axis: axis, return_type=int | DataLayoutDimension),
]


def resolve_axis(axis: int | DataLayoutDimension, rank: int, layout: DataLayout, field: str = "axis") -> int:
    """`axis` as an index from the front."""
    if isinstance(axis, int):
        if not -rank <= axis < rank:
            raise InvalidRequestError(f"a tensor of rank {rank} has no axis {axis}", field)
        return axis % rank
    batch, *rest = range(max(rank, 1))
    channel, spatial = (rest[-1:], rest[:-1]) if layout is DataLayout.NHWC else (rest[:1], rest[1:])
    found = {"BATCHES": [batch][:rank], "CHANNEL": channel, "HEIGHT": spatial[-2:-1], "WIDTH": spatial[-1:]}[axis]
    if not found:
        raise InvalidRequestError(f"a tensor of rank {rank} has no {axis} axis", field)
    return found[0]
