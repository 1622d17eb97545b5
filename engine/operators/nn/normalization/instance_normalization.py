from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import channel_axis, require_elements, require_per_channel, require_rank
from engine.primitives import Normalize
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import DataLayout, DataType, InstanceNormalizationDescriptor, Tensor, TensorInfo
from schemas.data_type import FLOATS

Descriptor = InstanceNormalizationDescriptor


class InstanceNormalization(Operator[Descriptor]):
    """gamma·(x − mean)/√(variance + epsilon) + beta, over each channel of each batch item.

    Takes rank 3 to 5 in either layout. The variance is the population's. The inputs `gamma` and `beta` have one value
    per channel, and replace the descriptor's.
    """

    name = "instance_normalization"
    traits = (Trait.FOLLOWS_LAYOUT, Trait.COMPUTES_IN_FLOATS)
    descriptor = Descriptor
    data_types = FLOATS
    optional_inputs = ("gamma", "beta")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "F32", "shape": [1, 1, 2, 2], "data": [1, 3, 1, 3]}},
        "descriptor": {"gamma": 2, "epsilon": 1e-5},
    }
    workloads = (
        ({"data_type": "F32", "shape": [1, 64, 128, 128], "layout": "NCHW"}, {}),
        ({"data_type": "F32", "shape": [1, 128, 128, 64], "layout": "NHWC"}, {}),
        ({"data_type": "F16", "shape": [1, 64, 128, 128], "layout": "NCHW"}, {}),
    )

    def infer(self, inputs: Infos, descriptor: Descriptor) -> Infos:
        x = inputs["input"]
        require_rank("input", x, (3, 4, 5))
        require_elements("input", x)
        require_per_channel(inputs, self.optional_inputs, FLOATS)
        return {"output": TensorInfo(data_type=x.data_type, shape=x.shape, layout=x.layout)}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: Descriptor, outputs: Infos) -> dict[str, ArrayLike]:
        axis = channel_axis(inputs["input"].info)
        x = np.moveaxis(inputs["input"].array.astype(np.float64), axis, -1)
        gamma = inputs["gamma"].array if "gamma" in inputs else descriptor.gamma
        beta = inputs["beta"].array if "beta" in inputs else descriptor.beta
        pixels = tuple(range(1, x.ndim - 1))
        normalized = (x - x.mean(pixels, keepdims=True)) / np.sqrt(x.var(pixels, keepdims=True) + descriptor.epsilon)
        return {"output": np.moveaxis(gamma * normalized + beta, -1, axis)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: Descriptor, outputs: Values) -> None:
        x = inputs["input"].info
        items, channels = x.shape[0], x.shape[channel_axis(x)]
        gamma, beta = (
            schedule.as_f32(inputs[name]) if name in inputs else schedule.constant([value], DataType.F32)
            for name, value in (("gamma", descriptor.gamma), ("beta", descriptor.beta))
        )
        primitive = Normalize(
            schedule.packed(inputs["input"]),
            gamma,
            beta,
            outputs["output"],
            items=items,
            channels=channels,
            pixels=x.size // (items * channels),
            channels_last=x.layout is DataLayout.NHWC and channels > 1,
            epsilon=descriptor.epsilon,
        )
        schedule.add(primitive)
