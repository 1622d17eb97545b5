"""Inputs that travel as JSON arrays of records. The engine sees a matrix with a row per record."""

from abc import abstractmethod
from functools import cache
from typing import Any, ClassVar

import numpy as np
from pydantic import TypeAdapter, ValidationError

from schemas.base import Count, Schema
from schemas.data_type import DataType
from schemas.errors import InvalidRequestError
from schemas.image import Rectangle
from schemas.tensor import Tensor


class Record(Schema):
    data_type: ClassVar[DataType]
    columns: ClassVar[tuple[str, ...]]

    @abstractmethod
    def row(self) -> tuple[float, ...]: ...

    @classmethod
    def matrix(cls, records: Any) -> Tensor:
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
