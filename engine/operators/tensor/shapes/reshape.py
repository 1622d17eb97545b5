import math
from collections.abc import Mapping
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from engine.operators.common.checks import require_one_scale
from engine.operators.common.results import rearranged
from engine.operators.tensor.shapes.examples import MAPS, SIX
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from schemas import (
    DataType,
    InvalidRequestError,
    ReshapeDescriptor,
    Tensor,
)


class Reshape(Operator[ReshapeDescriptor]):
    """The same elements in the same order, with another shape. An axis with a scale per channel must stay whole."""

    name = "reshape"
    descriptor = ReshapeDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {"inputs": SIX, "descriptor": {"shape": [3, -1]}}
    workloads = ((MAPS, {"shape": [64, -1]}),)

    def infer(self, inputs: Infos, descriptor: ReshapeDescriptor) -> Infos:
        x, stated = inputs["input"], math.prod(size for size in descriptor.shape if size != -1)
        if descriptor.shape.count(-1) > (stated > 0):
            raise InvalidRequestError("only one size may be −1, and not beside a 0", "descriptor.shape")
        shape = [x.size // stated if size == -1 else size for size in descriptor.shape]
        if math.prod(shape) != x.size:
            raise InvalidRequestError(
                f"expected a shape of {x.size} elements, got {list(descriptor.shape)}", "descriptor.shape"
            )
        channels = None
        if (old := x.quantization_axis) is not None:
            place = math.prod(x.shape[:old]), x.shape[old]
            channels = next((new for new in range(len(shape)) if (math.prod(shape[:new]), shape[new]) == place), None)
            if channels is None:
                require_one_scale("input", x)
        return {"output": rearranged(x, shape, channels)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ReshapeDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": inputs["input"].array}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ReshapeDescriptor, outputs: Values) -> None:
        schedule.copy(View.of(schedule.strided(inputs["input"])), outputs["output"])
