from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from engine.operators.common.results import without_padding
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from schemas import (
    DataType,
    Tensor,
)
from schemas.base import Schema


class Kept(Schema):
    transposed: bool = False
    """Whether the rows are stored as columns."""


class KeepRows(Operator[Kept]):
    """Drops, on the host, the rows of a matrix that end in a negative number."""

    name = "keep_rows"
    is_internal = True
    descriptor = Kept
    data_types = (DataType.S64,)
    hosted = ("output",)

    def infer(self, inputs: Infos, descriptor: Kept) -> Infos:
        return {"output": inputs["input"]}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: Kept, outputs: Infos) -> dict[str, ArrayLike]:
        return {"output": inputs["input"].array}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: Kept, outputs: Values) -> None:
        schedule.copy(View.of(inputs["input"]), outputs["output"])

    def finish(self, outputs: Mapping[str, Tensor], descriptor: Kept) -> dict[str, Tensor]:
        matrix = outputs["output"].array
        return {"output": Tensor(without_padding(matrix.T).T if descriptor.transposed else without_padding(matrix))}

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return {"output": outputs["output"].to_json() | {"shape": [None, None]}}
