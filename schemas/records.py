"""Inputs and outputs that travel as JSON arrays of records. A kernel sees a matrix with a row per record."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np
import orjson
from pydantic import Field, TypeAdapter, ValidationError

from schemas.base import Count, Integer, Real, Schema
from schemas.data_type import DataType
from schemas.errors import InvalidRequestError
from schemas.image import Rectangle
from schemas.tensor import Tensor
from schemas.values import Array


class Records(Sequence[dict[str, Any]]):
    """An output that reads as a list of dicts. `columns` holds it as an array per field, which is far quicker."""

    def __init__(self, **columns: Array) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, index: Any) -> Any:
        picked = Records(**{name: np.atleast_1d(column[index]) for name, column in self.columns.items()})
        return picked if isinstance(index, slice | np.ndarray) else picked.tolist()[0]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Records | list) and self.tolist() == list(other)

    def __repr__(self) -> str:
        return f"Records({len(self)} of {', '.join(self.columns)})"

    def tolist(self) -> list[dict[str, Any]]:
        # By way of its shortest text, the F32 nearest to 0.1 becomes 0.1 and not 0.10000000149.
        text = orjson.dumps(list(map(np.ascontiguousarray, self.columns.values())), option=orjson.OPT_SERIALIZE_NUMPY)
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*orjson.loads(text), strict=True)]


class Record(Schema):
    data_type: ClassVar[DataType]
    columns: ClassVar[tuple[str, ...]]

    @abstractmethod
    def row(self) -> tuple[float, ...]: ...

    @classmethod
    def matrix(cls, records: Any) -> Tensor:
        if isinstance(records, Records) and tuple(records.columns) == cls.columns:
            return Tensor(np.stack(list(records.columns.values()), 1).astype(cls.data_type.dtype))
        try:
            rows = [record.row() for record in _list_of(cls).validate_python(records)]
        except ValidationError as error:
            raise InvalidRequestError.from_pydantic(error) from None
        return Tensor(np.array(rows, cls.data_type.dtype).reshape(-1, len(cls.columns)))


@cache
def _list_of(record: type[Record]) -> TypeAdapter[list[Record]]:
    return TypeAdapter(list[record])  # type: ignore[valid-type]


class ROI(Record):
    """A region of interest in one batch item."""

    data_type = DataType.S32
    columns = ("batch_idx", "x", "y", "width", "height")

    rect: Rectangle
    batch_idx: Count = 0

    def row(self) -> tuple[int, ...]:
        return self.batch_idx, self.rect.x, self.rect.y, self.rect.width, self.rect.height


class KeyPoint(Record):
    """A point of an image. Pixel centres lie on whole numbers."""

    data_type = DataType.F32
    columns = ("x", "y", "strength", "scale", "orientation", "tracking_status", "error")

    x: Real
    y: Real
    strength: Real = 0
    scale: Real = 0
    orientation: Real = 0
    tracking_status: Integer = Field(1, description="0 for a point that is lost.")
    error: Real = 0

    def row(self) -> tuple[float, ...]:
        return tuple(getattr(self, name) for name in self.columns)

    @classmethod
    def listed(cls, **columns: Array) -> Records:
        """Records of all fields, with the default for each that is not given."""
        count = len(columns["x"])
        return Records(
            **{
                name: np.broadcast_to(
                    np.asarray(columns.get(name, field.default), np.int32 if name == "tracking_status" else np.float32),
                    count,
                )
                for name, field in cls.model_fields.items()
            }
        )


def record_type(given: Any) -> type[Record] | None:
    """What a list holds, where no operator says."""
    first = given[0] if isinstance(given, list | tuple | Records) and len(given) else None
    if isinstance(first, Record):
        return type(first)
    if isinstance(first, dict) or isinstance(given, Records):
        return ROI if "rect" in (first or ()) else KeyPoint
    return None
