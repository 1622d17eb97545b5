from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine import primitives
from engine.operators.common.checks import axis_of, require_one_scale
from engine.operators.common.results import rearranged
from engine.primitives import Along
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from schemas import DataType, InvalidRequestError, Tensor, TensorInfo, TopKDescriptor
from schemas.data_type import INTEGERS, REAL
from schemas.values import Array


class TopK(Operator[TopKDescriptor]):
    """The k greatest `values` along an axis, greatest first, and their S32 `indices`.

    Among equals the lower index comes first. NaN counts as the greatest.
    """

    name = "top_k"
    descriptor = TopKDescriptor
    data_types = REAL + INTEGERS
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "F32", "data": [0.1, 0.6, 0.05, 0.25]}},
        "descriptor": {"k": 2},
    }
    workloads = (({"data_type": "F32", "shape": [64, 1000]}, {"k": 5}),)

    def infer(self, inputs: Infos, descriptor: TopKDescriptor) -> Infos:
        x, axis = inputs["input"], axis_of(inputs["input"], descriptor.axis)
        require_one_scale("input", x, but_along={*range(x.rank)} - {axis})
        require_indexable("input", x.shape[axis])
        if descriptor.k > x.shape[axis]:
            raise InvalidRequestError(
                f"expected at most {x.shape[axis]}, the axis's size, got {descriptor.k}", "descriptor.k"
            )
        shape = (*x.shape[:axis], descriptor.k, *x.shape[axis + 1 :])
        return {
            "values": rearranged(x, shape),
            "indices": TensorInfo(data_type=DataType.S32, shape=shape, layout=x.layout),
        }

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: TopKDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, axis = inputs["input"].array, axis_of(inputs["input"].info, descriptor.axis)
        indices = best_first(x, axis).take(range(descriptor.k), axis)
        return {"values": np.take_along_axis(x, indices, axis), "indices": indices}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: TopKDescriptor, outputs: Values) -> None:
        x, ends = schedule.packed(inputs["input"]), (outputs["values"], outputs["indices"])
        outer, length, inner = along = Along.of(x.info.shape, axis_of(x.info, descriptor.axis))
        if inner == 1:
            return schedule.add(primitives.TopK(x, *ends, outer, length, descriptor.k))
        rows = schedule.gathered(View.reshaped(x, along).permuted([0, 2, 1]))
        values, indices = (schedule.temporary(y.info.data_type, (outer, inner, descriptor.k)) for y in (rows, ends[1]))
        schedule.add(primitives.TopK(rows, values, indices, outer * inner, length, descriptor.k))
        for picked, y in zip((values, indices), ends, strict=True):
            schedule.copy(View.of(picked).permuted([0, 2, 1]), y)

    def work(self, inputs: Infos, descriptor: TopKDescriptor, outputs: Infos) -> int:
        return inputs["input"].size * 2 * descriptor.k.bit_length()


def best_first(x: Array, axis: int) -> Array:
    real = x.astype(np.float64)
    return np.lexsort((-real, ~np.isnan(real)), axis)


def require_indexable(name: str, count: int) -> None:
    if count >= 2**31:
        raise InvalidRequestError(f"S32 indices cannot count to {count}", f"inputs.{name}.shape")
