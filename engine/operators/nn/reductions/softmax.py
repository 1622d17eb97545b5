from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine import primitives
from engine.operators.common.checks import axis_of
from engine.operators.common.results import exact_values, result, stored
from engine.operators.nn.pointwise.activation import linear
from engine.operators.nn.reductions.reduce import has_short_rows
from engine.primitives import Along
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    DataType,
    QuantizationInfo,
    SoftmaxDescriptor,
    Tensor,
)
from schemas.data_type import AFFINE, FIXED_POINT, REAL, SYMMETRIC


class Softmax(Operator[SoftmaxDescriptor]):
    """e^(beta·x) over its sum along one axis, with no overflow.

    By default a quantized result spreads 0 to 1 over its type: QASYMM8 has a scale of 1/256.
    """

    name = "softmax"
    traits = (
        Trait.ANY_STORAGE,
        Trait.COMPUTES_IN_FLOATS,
    )
    axis_fields = ("axis",)
    descriptor = SoftmaxDescriptor
    data_types = REAL
    example: ClassVar[dict[str, Any]] = {"inputs": {"input": {"data_type": "F32", "data": [[1, 2, 3]]}}}
    workloads = (({"data_type": "F32", "shape": [256, 1000]}, {}),)

    def infer(self, inputs: Infos, descriptor: SoftmaxDescriptor) -> Infos:
        x = inputs["input"]
        axis_of(x, descriptor.axis)
        data_type = descriptor.output_data_type or x.data_type
        defaults: dict[str, Any] = {}
        if data_type in AFFINE and descriptor.output_quantization is None:
            limits = np.iinfo(data_type.dtype)
            offset = 0 if data_type in SYMMETRIC else limits.min
            defaults["output_quantization"] = QuantizationInfo.parse(
                {"scale": 1 / (limits.max + 1 - offset), "offset": offset}
            )
        if data_type in FIXED_POINT and descriptor.output_fixed_point_position is None:
            defaults["output_fixed_point_position"] = 8 * data_type.dtype.itemsize - 1
        return {"output": result(x, descriptor.model_copy(update=defaults), x.shape)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: SoftmaxDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, axis = descriptor.beta * exact_values(inputs["input"]), axis_of(inputs["input"].info, descriptor.axis)
        powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
        return {"output": stored(powers / powers.sum(axis, keepdims=True), outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: SoftmaxDescriptor, outputs: Values) -> None:
        x = inputs["input"]
        along, beta = Along.of(x.info.shape, axis_of(x.info, descriptor.axis)), abs(descriptor.beta)
        if descriptor.beta < 0:
            x = schedule.pointwise(schedule.temporary(DataType.F32, x.info.shape), [x], linear(-1))
        x = schedule.as_f32(x)
        with schedule.f32_for(outputs["output"]) as y:
            if not has_short_rows(along):
                return schedule.add(primitives.Softmax(x, y, along, beta))
            columns = schedule.gathered(View.reshaped(x, along[:2]).permuted([1, 0]))
            shares = schedule.temporary(DataType.F32, columns.info.shape)
            schedule.add(primitives.Softmax(columns, shares, Along.of(columns.info.shape, 0), beta))
            schedule.copy(View.of(shares).permuted([1, 0]), y)
