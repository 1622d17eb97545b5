from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from schemas import (
    DataType,
    Tensor,
)
from schemas.base import Schema


class KeepRows(Operator[Schema]):
    """Drops, on the host, the rows of a matrix that end in a negative number."""

    name = "keep_rows"
    is_internal = True
    descriptor = Schema
    data_types = (DataType.S64,)
    hosted = ("output",)

    def infer(self, inputs: Infos, descriptor: Schema) -> Infos:
        return {"output": inputs["input"]}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: Schema, outputs: Infos) -> dict[str, ArrayLike]:
        return {"output": inputs["input"].array}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: Schema, outputs: Values) -> None:
        schedule.copy(View.of(inputs["input"]), outputs["output"])

    def finish(self, outputs: Mapping[str, Tensor], descriptor: Schema) -> dict[str, Tensor]:
        rows = outputs["output"].array
        return {"output": Tensor(rows[rows[:, -1] >= 0])}

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return {"output": outputs["output"].to_json() | {"shape": [None, outputs["output"].shape[1]]}}
