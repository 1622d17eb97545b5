from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import axis_of
from engine.operators.common.results import rearranged
from engine.primitives import Accumulate, Along, Cast
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from schemas import CumulativeSumDescriptor, DataType, Tensor
from schemas.data_type import ALL_INTEGERS, FLOATS


class CumulativeSum(Operator[CumulativeSumDescriptor]):
    """The running sums along one axis.

    Floats are summed in order, in F32, so every back end gives the same bits. Integers wrap.
    """

    name = "cumulative_sum"
    axis_fields = ("axis",)
    descriptor = CumulativeSumDescriptor
    data_types = FLOATS + ALL_INTEGERS
    example: ClassVar[dict[str, Any]] = {"inputs": {"input": {"data_type": "S32", "data": [1, 2, 3, 4]}}}
    workloads = (({"data_type": "F32", "shape": [512, 512]}, {"axis": 0}),)

    def infer(self, inputs: Infos, descriptor: CumulativeSumDescriptor) -> Infos:
        x = inputs["input"]
        axis_of(x, descriptor.axis)
        return {"output": rearranged(x, x.shape)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: CumulativeSumDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, axis, step = inputs["input"], axis_of(inputs["input"].info, descriptor.axis), -1 if descriptor.reverse else 1
        terms = np.moveaxis(x.array, axis, 0)[::step].astype(
            np.float32 if x.data_type is DataType.F16 else x.array.dtype
        )
        sums = np.concatenate([np.zeros_like(terms[:1]), terms]).cumsum(0, terms.dtype)
        return {"output": np.moveaxis((sums[:-1] if descriptor.exclusive else sums[1:])[::step], 0, axis)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: CumulativeSumDescriptor, outputs: Values) -> None:
        x, y = inputs["input"], outputs["output"]
        along = Along.of(x.info.shape, axis_of(x.info, descriptor.axis))
        wide = DataType.F32 if x.info.data_type in FLOATS else DataType.S64
        sums = y if y.info.data_type is wide else schedule.temporary(wide, y.info.shape)
        schedule.add(
            Accumulate(schedule.cast(x, wide, wrap=True), sums, along, descriptor.exclusive, descriptor.reverse)
        )
        if sums is not y:
            schedule.add(Cast(sums, y, wrap=True))
