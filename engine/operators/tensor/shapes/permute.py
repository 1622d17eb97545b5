from collections.abc import Mapping
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from engine.operators.common.checks import axis_of
from engine.operators.common.results import rearranged
from engine.operators.tensor.shapes.examples import MAPS, SIX
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    DataLayout,
    DataType,
    InvalidRequestError,
    PermuteDescriptor,
    Tensor,
    TensorInfo,
)


class Permute(Operator[PermuteDescriptor]):
    """Reorders the axes, as NumPy's `transpose` does. The layout and a quantization axis follow."""

    name = "permute"
    traits = (Trait.MOVES_ONLY,)
    descriptor = PermuteDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {"inputs": SIX, "descriptor": {"permutation": [1, 0]}}
    workloads = ((MAPS, {"permutation": [0, 2, 3, 1]}),)

    def infer(self, inputs: Infos, descriptor: PermuteDescriptor) -> Infos:
        x, order = inputs["input"], _order(inputs["input"], descriptor)
        axes = list(range(x.rank))
        if sorted(order) != axes:
            raise InvalidRequestError(f"expected each of {x.rank} axes once, got {order}", "descriptor.permutation")
        layout = x.layout if order == axes else DataLayout.UNKNOWN
        if x.rank > 2 and x.layout is DataLayout.NCHW and order == [0, *axes[2:], 1]:
            layout = DataLayout.NHWC
        if x.rank > 2 and x.layout is DataLayout.NHWC and order == [0, axes[-1], *axes[1:-1]]:
            layout = DataLayout.NCHW
        channels = None if x.quantization_axis is None else order.index(x.quantization_axis)
        return {"output": rearranged(x, [x.shape[axis] for axis in order], channels, layout=layout)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: PermuteDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": inputs["input"].array.transpose(_order(inputs["input"].info, descriptor))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: PermuteDescriptor, outputs: Values) -> None:
        x = schedule.strided(inputs["input"])
        schedule.copy(View.of(x).permuted(_order(x.info, descriptor)), outputs["output"])


def _order(x: TensorInfo, descriptor: PermuteDescriptor) -> list[int]:
    return [axis_of(x, axis, "permutation") for axis in descriptor.permutation]
