from collections.abc import Mapping
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from engine.operators.common.checks import axis_of, require_one_scale
from engine.operators.common.results import rearranged
from engine.operators.tensor.shapes.examples import MAPS
from engine.primitives import Along
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import ChannelShuffleDescriptor, DataType, InvalidRequestError, Tensor, TensorInfo


class ChannelShuffle(Operator[ChannelShuffleDescriptor]):
    """Cuts the channels into `num_groups` equal groups, and takes one from each group in turn."""

    name = "channel_shuffle"
    traits = (Trait.MOVES_ONLY,)
    axis_fields = ("axis",)
    descriptor = ChannelShuffleDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "U8", "data": [[1, 2, 3, 4, 5, 6]]}},
        "descriptor": {"num_groups": 2},
    }
    workloads = ((MAPS, {"num_groups": 2}),)

    def infer(self, inputs: Infos, descriptor: ChannelShuffleDescriptor) -> Infos:
        x, axis = inputs["input"], axis_of(inputs["input"], descriptor.axis)
        require_one_scale("input", x, but_along={*range(x.rank)} - {axis})
        if x.shape[axis] % descriptor.num_groups:
            raise InvalidRequestError(
                f"expected a divisor of the {x.shape[axis]} channels, got {descriptor.num_groups}",
                "descriptor.num_groups",
            )
        return {"output": rearranged(x, x.shape)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ChannelShuffleDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x = inputs["input"]
        return {"output": x.array.reshape(_grouped(x.info, descriptor)).swapaxes(1, 2)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ChannelShuffleDescriptor, outputs: Values) -> None:
        x = schedule.packed(inputs["input"])
        schedule.copy(
            View.reshaped(x, _grouped(inputs["input"].info, descriptor)).permuted([0, 2, 1, 3]), outputs["output"]
        )


def _grouped(x: TensorInfo, descriptor: ChannelShuffleDescriptor) -> tuple[int, ...]:
    outer, channels, inner = Along.of(x.shape, axis_of(x, descriptor.axis))
    return outer, descriptor.num_groups, channels // descriptor.num_groups, inner
