from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import axis_of
from engine.operators.common.results import exact_values, result, stored
from engine.operators.nn.pointwise.activation import SQRT
from engine.operators.nn.reductions.reduce import add_reduction
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    DataType,
    ElementwiseOperation,
    L2NormalizeDescriptor,
    ReductionOperation,
    Tensor,
)
from schemas.data_type import REAL


class L2Normalize(Operator[L2NormalizeDescriptor]):
    """x / √max(Σx², epsilon) along one axis."""

    name = "l2_normalize"
    traits = (
        Trait.ANY_STORAGE,
        Trait.COMPUTES_IN_FLOATS,
    )
    axis_fields = ("axis",)
    descriptor = L2NormalizeDescriptor
    data_types = REAL
    example: ClassVar[dict[str, Any]] = {"inputs": {"input": {"data_type": "F32", "data": [[3, 4]]}}}
    workloads = (({"data_type": "F32", "shape": [512, 512]}, {}),)

    def infer(self, inputs: Infos, descriptor: L2NormalizeDescriptor) -> Infos:
        axis_of(inputs["input"], descriptor.axis)
        return {"output": result(inputs["input"], descriptor, inputs["input"].shape)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: L2NormalizeDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, axis = exact_values(inputs["input"]), axis_of(inputs["input"].info, descriptor.axis)
        norm = np.sqrt(np.maximum((x * x).sum(axis, keepdims=True), descriptor.epsilon))
        return {"output": stored(x / norm, outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: L2NormalizeDescriptor, outputs: Values) -> None:
        x, axis = schedule.as_f32(inputs["input"]), axis_of(inputs["input"].info, descriptor.axis)
        shape = [1 if i == axis else size for i, size in enumerate(x.info.shape)]
        norm = schedule.temporary(DataType.F32, shape)
        add_reduction(schedule, x, (axis,), ReductionOperation.SUM_SQUARE, norm)
        least = schedule.constant(descriptor.epsilon, DataType.F32)
        schedule.pointwise(norm, [norm, least], ElementwiseOperation.MAX, SQRT)
        schedule.pointwise(outputs["output"], [x, norm], ElementwiseOperation.DIV)
