from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import channel_axis, require_per_channel, require_rank
from engine.operators.common.results import exact_values, result, stored
from engine.operators.nn.pointwise.activation import SQRT, activated, linear
from engine.primitives import STANDARDIZE
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import BatchNormalizationDescriptor, DataType, ElementwiseOperation, Tensor, TensorInfo
from schemas.data_type import REAL

Descriptor = BatchNormalizationDescriptor


class BatchNormalization(Operator[Descriptor]):
    """gamma·(x − mean)/√(variance + epsilon) + beta, and then the activation.

    Takes rank 2 to 5 in either layout. The other inputs have one value per channel.
    """

    name = "batch_normalization"
    traits = (Trait.FOLLOWS_LAYOUT, Trait.COMPUTES_IN_FLOATS, Trait.SCALES_CHANNELS, Trait.KEEPS_RANGE)
    descriptor = Descriptor
    data_types = REAL
    inputs = ("input", "mean", "variance")
    optional_inputs = ("gamma", "beta")
    weights = ("mean", "variance", "gamma", "beta")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "input": {"data_type": "F32", "shape": [1, 2, 1, 2], "data": [1, 3, 10, 30]},
            "mean": {"data_type": "F32", "data": [2, 20]},
            "variance": {"data_type": "F32", "data": [1, 100]},
        }
    }
    workloads = (({"data_type": "F32", "shape": [1, 64, 112, 112]}, {}, *[{"data_type": "F32", "shape": [64]}] * 2),)

    def infer(self, inputs: Infos, descriptor: Descriptor) -> Infos:
        x = inputs["input"]
        require_rank("input", x, (2, 3, 4, 5))
        require_per_channel(inputs, self.weights, REAL)
        return {"output": result(x, descriptor, x.shape)}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: Descriptor, outputs: Infos) -> dict[str, ArrayLike]:
        x = inputs["input"]
        mean, variance, gamma, beta = (
            exact_values(inputs[name]).reshape(_per_channel(x.info)) if name in inputs else float(name == "gamma")
            for name in self.weights
        )
        y = (exact_values(x) - mean) * (gamma / np.sqrt(variance + descriptor.epsilon)) + beta
        return {"output": stored(activated(y, descriptor.activation), outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: Descriptor, outputs: Values) -> None:
        x, shape = inputs["input"], inputs["mean"].info.shape
        mean, variance, gamma, beta = (
            inputs.get(name) or schedule.constant([name == "gamma"], DataType.F32) for name in self.weights
        )
        spread = schedule.temporary(DataType.F32, shape, variance)
        scale = schedule.temporary(DataType.F32, shape, spread, gamma)
        schedule.pointwise(spread, [variance], linear(1, descriptor.epsilon), SQRT)
        schedule.pointwise(scale, [gamma, spread], ElementwiseOperation.DIV)
        terms = [
            term if term.info.size == 1 else View.reshaped(term, _per_channel(x.info)) for term in (mean, scale, beta)
        ]
        schedule.pointwise(outputs["output"], [x, *terms], STANDARDIZE, *filter(None, [descriptor.activation]))


def _per_channel(x: TensorInfo) -> list[int]:
    return [size if axis == channel_axis(x) else 1 for axis, size in enumerate(x.shape)]
