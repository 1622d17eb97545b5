from collections.abc import Mapping

from numpy.typing import ArrayLike

from engine.primitives import Copy
from engine.primitives.moves import Move
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from schemas import (
    DataType,
    InvalidRequestError,
    Tensor,
    TensorInfo,
)


class Retag(Operator[TensorInfo]):
    """The same bytes under other metadata. It costs nothing, unless it is an output or drops padding."""

    name = "retag"
    is_internal = True
    descriptor = TensorInfo
    data_types = tuple(DataType)

    def infer(self, inputs: Infos, descriptor: TensorInfo) -> Infos:
        x, y = inputs["input"], descriptor
        if x.size * x.itemsize != y.size * y.itemsize or (y.row_stride and y.nbytes != x.nbytes):
            raise InvalidRequestError(f"{x.data_type} {list(x.shape)} cannot be seen as {y.data_type} {list(y.shape)}")
        return {"output": y}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: TensorInfo, outputs: Infos) -> dict[str, ArrayLike]:
        x = inputs["input"]
        return {"output": (x.storage if descriptor.row_stride else x.array).ravel().view(descriptor.data_type.dtype)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: TensorInfo, outputs: Values) -> None:
        x, y = inputs["input"], outputs["output"]
        x = x if descriptor.row_stride else schedule.packed(x)
        if schedule.is_output(y):
            schedule.add(Copy(x, y, Move(0, 0, (), y.info.nbytes)))
        else:
            schedule.aliases[y] = schedule.storage(x)

    def work(self, inputs: Infos, descriptor: TensorInfo, outputs: Infos) -> int:
        return 0
