from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import axis_of, require_broadcast_to, require_data_type
from engine.operators.common.results import exact_values, rearranged
from engine.primitives import NormalizeRows, Value
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import DataType, LayerNormalizationDescriptor, Tensor
from schemas.data_type import FLOATS

Descriptor = LayerNormalizationDescriptor


class LayerNormalization(Operator[Descriptor]):
    """gamma·(x − mean)/√(variance + epsilon) + beta, over the axes from `axis` on.

    The variance is the population's. `gamma` and `beta` broadcast to the shape of those axes, and are 1 and 0 if they
    are left out.
    """

    name = "layer_normalization"
    traits = (Trait.COMPUTES_IN_FLOATS,)
    descriptor = Descriptor
    data_types = FLOATS
    optional_inputs = ("gamma", "beta")
    weights = ("gamma", "beta")
    example: ClassVar[dict[str, Any]] = {"inputs": {"input": {"data_type": "F32", "data": [[1, 3], [10, 50]]}}}
    workloads = (({"data_type": "F32", "shape": [197, 768]}, {}, {"data_type": "F32", "shape": [768]}),)

    def infer(self, inputs: Infos, descriptor: Descriptor) -> Infos:
        x = inputs["input"]
        row = x.shape[axis_of(x, descriptor.axis) :]
        for name in inputs.keys() & self.optional_inputs:
            require_data_type(name, inputs[name], FLOATS)
            require_broadcast_to(name, inputs[name], row)
        return {"output": rearranged(x, x.shape)}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: Descriptor, outputs: Infos) -> dict[str, ArrayLike]:
        x = exact_values(inputs["input"])
        axes = tuple(range(axis_of(inputs["input"].info, descriptor.axis), x.ndim))
        if not x.size:
            return {"output": x}
        if descriptor.subtract_mean:
            x = x - x.mean(axes, keepdims=True)
        gamma = inputs["gamma"].array if "gamma" in inputs else 1
        beta = inputs["beta"].array if "beta" in inputs else 0
        return {"output": gamma * x / np.sqrt((x * x).mean(axes, keepdims=True) + descriptor.epsilon) + beta}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: Descriptor, outputs: Values) -> None:
        x = inputs["input"]
        row = x.info.shape[axis_of(x.info, descriptor.axis) :]

        def whole_row(name: str, default: float) -> Value:
            term = schedule.as_f32(inputs[name]) if name in inputs else schedule.constant(default, DataType.F32)
            return term if term.info.shape == row else schedule.gathered(View.of(term).broadcast(row))

        gamma, beta = whole_row("gamma", 1), whole_row("beta", 0)
        with schedule.f32_for(outputs["output"]) as y:
            schedule.add(
                NormalizeRows(schedule.as_f32(x), gamma, beta, y, descriptor.epsilon, descriptor.subtract_mean)
            )
