from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from engine.operators.common.results import of_any_length, without_padding
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from schemas import DataType, Tensor
from schemas.base import Schema


class Kept(Schema):
    """It has no fields."""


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
        return {"output": Tensor(without_padding(outputs["output"].array))}

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return {"output": of_any_length(outputs["output"])}


class KeepColumns(KeepRows):
    """The same, for a matrix that is stored transposed."""

    name = "keep_columns"

    def finish(self, outputs: Mapping[str, Tensor], descriptor: Kept) -> dict[str, Tensor]:
        return {"output": Tensor(without_padding(outputs["output"].array.T).T)}

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return {"output": outputs["output"].to_json() | {"shape": [outputs["output"].shape[0], None]}}
