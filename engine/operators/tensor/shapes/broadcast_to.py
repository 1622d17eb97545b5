from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_one_scale
from engine.operators.common.results import rearranged
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import BroadcastToDescriptor, DataType, InvalidRequestError, Tensor


class BroadcastTo(Operator[BroadcastToDescriptor]):
    """Repeats each axis of size 1, and adds axes in front, to give `shape`."""

    name = "broadcast_to"
    traits = (Trait.MOVES_ONLY,)
    descriptor = BroadcastToDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "U8", "data": [1, 2, 3]}},
        "descriptor": {"shape": [2, 3]},
    }
    workloads = (({"data_type": "F32", "shape": [1, 64, 1, 1]}, {"shape": [1, 64, 112, 112]}),)

    def infer(self, inputs: Infos, descriptor: BroadcastToDescriptor) -> Infos:
        x, shape = inputs["input"], descriptor.shape
        require_one_scale("input", x)
        if x.rank > len(shape) or any(
            old not in (1, new) for old, new in zip(x.shape[::-1], shape[::-1], strict=False)
        ):
            raise InvalidRequestError(f"{list(x.shape)} does not broadcast to {list(shape)}", "descriptor.shape")
        return {"output": rearranged(x, shape)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: BroadcastToDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": np.broadcast_to(inputs["input"].array, descriptor.shape)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: BroadcastToDescriptor, outputs: Values) -> None:
        schedule.copy(View.of(schedule.packed(inputs["input"])).broadcast(descriptor.shape), outputs["output"])
