from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.results import exact_values
from engine.operators.nn.pointwise.activation import activated
from engine.operators.nn.pointwise.elementwise import OPERATIONS
from engine.primitives.pointwise import MOST_OPERANDS
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    ActivationLayerInfo,
    DataType,
    ElementwiseOperation,
    Tensor,
    TensorInfo,
)
from schemas.base import Schema
from schemas.data_type import AFFINE, FLOATS


class Stages(Schema):
    stages: tuple[ActivationLayerInfo | ElementwiseOperation, ...]
    output_data_type: DataType = DataType.F32


class Chain(Operator[Stages]):
    """Activations and arithmetic in one pass. Each operation takes the next input.

    Inputs and the output may be stored as F16, and `x0` may be bytes.
    """

    name = "chain"
    is_internal = True
    traits = (Trait.KEEPS_RANGE,)
    descriptor = Stages
    data_types = (*FLOATS, *AFFINE)
    inputs = ("x0",)
    optional_inputs = tuple(f"x{index}" for index in range(1, MOST_OPERANDS))

    def infer(self, inputs: Infos, descriptor: Stages) -> Infos:
        x = inputs["x0"]
        return {"output": TensorInfo(data_type=descriptor.output_data_type, shape=x.shape, layout=x.layout)}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: Stages, outputs: Infos) -> dict[str, ArrayLike]:
        operands = map(exact_values, inputs.values())
        y = next(operands)
        for stage in descriptor.stages:
            y = OPERATIONS[stage](y, next(operands)) if isinstance(stage, str) else activated(y, stage)
            y = y.astype(np.float32).astype(np.float64)  # Each stage rounds, as the node that it stands for did.
        return {"output": y}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: Stages, outputs: Values) -> None:
        schedule.pointwise(outputs["output"], list(inputs.values()), *descriptor.stages)
