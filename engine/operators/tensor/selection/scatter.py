from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_data_type, require_operand, require_stored_alike
from engine.operators.common.results import rearranged
from engine.operators.tensor.selection.addressing import Addressing, stored_zero
from engine.operators.tensor.selection.top_k import require_indexable
from engine.primitives import Cast, Scatter
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from schemas import DataType, ScatterFunction, ScatterInfo, Tensor
from schemas.data_type import FLOATS, INTEGERS

_FUNCTIONS: dict[str, np.ufunc] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "MIN": np.minimum,
    "MAX": np.maximum,
}


class ScatterNd(Operator[ScatterInfo]):
    """`input`, with `updates` applied to the entries that tuples of coordinates name.

    `indices` is as for `gather_nd`, and `updates` has the shape that it would give. They are applied in order, so the
    last of two in one place holds, and one outside is dropped. Functions other than UPDATE take floats, on which they
    compute in F32, and plain integers up to S64, which wrap.
    """

    name = "scatter_nd"
    descriptor = ScatterInfo
    data_types = tuple(DataType)
    inputs = ("input", "indices", "updates")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "input": {"data_type": "F32", "data": [1, 2, 3, 4]},
            "indices": {"data_type": "S32", "data": [[3], [0], [3]]},
            "updates": {"data_type": "F32", "data": [10, 20, 30]},
        },
        "descriptor": {"func": "ADD"},
    }
    workloads = (
        (
            {"data_type": "F32", "shape": [256, 512]},
            {"func": "ADD"},
            {"data_type": "S32", "shape": [300, 1]},
            {"data_type": "F32", "shape": [300, 512]},
        ),
    )

    def infer(self, inputs: Infos, descriptor: ScatterInfo) -> Infos:
        x, updates = inputs["input"], inputs["updates"]
        shape = Addressing.of_tuples(x, inputs["indices"]).shape
        require_stored_alike("updates", updates, "input", x)
        require_operand("updates", updates, [x.data_type], shape, "an entry for each tuple of indices")
        require_indexable("indices", inputs["indices"].size)
        if descriptor.func is not ScatterFunction.UPDATE:
            require_data_type("input", x, (*FLOATS, *INTEGERS, DataType.S64))
        return {"output": rearranged(x, x.shape)}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: ScatterInfo, outputs: Infos) -> dict[str, ArrayLike]:
        x, indices = inputs["input"], inputs["indices"]
        addressing = Addressing.of_tuples(x.info, indices.info)
        places = addressing.places(indices.array)
        updates = inputs["updates"].array.reshape(len(places), addressing.run)[places >= 0]
        y = np.full_like(x.array, stored_zero(x.info)) if descriptor.zero_initialization else x.array.copy()
        y = y.reshape(addressing.length, addressing.run).astype(_computed_as(x.data_type, descriptor).dtype)
        if descriptor.func is ScatterFunction.UPDATE:
            y[places[places >= 0]] = updates
        else:
            _FUNCTIONS[descriptor.func].at(y, places[places >= 0], updates.astype(y.dtype))
        return {"output": y}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ScatterInfo, outputs: Values) -> None:
        x, y = inputs["input"], outputs["output"]
        wide = _computed_as(x.info.data_type, descriptor)
        target = y if y.info.data_type is wide else schedule.temporary(wide, y.info.shape)
        if descriptor.zero_initialization:
            start = schedule.constant(np.array(stored_zero(x.info), wide.dtype), DataType.of(wide.dtype))
        else:
            start = schedule.cast(x, wide)
        schedule.copy(View.of(start).broadcast(y.info.shape), target)
        if inputs["updates"].info.size:
            places = Addressing.of_tuples(x.info, inputs["indices"].info).locate(schedule, inputs["indices"])
            schedule.add(Scatter(places, schedule.cast(inputs["updates"], wide), target, descriptor.func))
        if target is not y:
            schedule.add(Cast(target, y, wrap=True))


def _computed_as(data_type: DataType, descriptor: ScatterInfo) -> DataType:
    if descriptor.func is ScatterFunction.UPDATE or data_type is DataType.F64:
        return data_type
    return DataType.F32 if data_type in FLOATS else DataType.S64
