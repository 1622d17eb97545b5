from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine import primitives
from engine.operators.common.checks import axis_of, require_data_type, require_one_scale
from engine.operators.common.results import rearranged
from engine.primitives import Along, Cast
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import DataType, GatherDescriptor, InvalidRequestError, Tensor, TensorInfo


class Gather(Operator[GatherDescriptor]):
    """The entries along one axis that `indices` names, as NumPy's `take` gives them.

    `indices` is S32 or S64, of any shape. A negative one counts from the end, and one outside gives real zeros.
    """

    name = "gather"
    traits = (Trait.MOVES_ONLY,)
    descriptor = GatherDescriptor
    data_types = tuple(DataType)
    inputs = ("input", "indices")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "input": {"data_type": "F32", "data": [[1, 2], [3, 4], [5, 6]]},
            "indices": {"data_type": "S32", "data": [2, 0]},
        }
    }
    workloads = (({"data_type": "F32", "shape": [8400, 84]}, {}, {"data_type": "S32", "shape": [300]}),)

    def infer(self, inputs: Infos, descriptor: GatherDescriptor) -> Infos:
        x, indices, axis = inputs["input"], inputs["indices"], axis_of(inputs["input"], descriptor.axis)
        require_data_type("indices", indices, (DataType.S32, DataType.S64))
        require_one_scale("input", x)
        if x.shape[axis] >= 2**31:
            raise InvalidRequestError(f"expected an axis under 2^31, got {x.shape[axis]}", "inputs.input.shape")
        shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        return {"output": rearranged(x, shape)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: GatherDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, indices, axis = inputs["input"], inputs["indices"].array, axis_of(inputs["input"].info, descriptor.axis)
        size, zero = x.shape[axis], _zero(x.info)
        if not size:
            return {"output": np.full(outputs["output"].shape, zero)}
        is_inside = ((indices >= -size) & (indices < size)).reshape(indices.shape + (1,) * (x.info.rank - axis - 1))
        return {"output": np.where(is_inside, x.array.take(indices % size, axis), x.data_type.dtype.type(zero))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: GatherDescriptor, outputs: Values) -> None:
        x, indices = schedule.packed(inputs["input"]), schedule.packed(inputs["indices"])
        if indices.info.data_type is DataType.S64:
            schedule.add(Cast(indices, indices := schedule.temporary(DataType.S32, indices.info.shape, indices)))
        along = Along.of((*x.info.shape, x.info.itemsize), axis_of(x.info, descriptor.axis))
        schedule.add(primitives.Gather(x, indices, outputs["output"], along, _zero(x.info) % 256))


def _zero(x: TensorInfo) -> int:
    """A real zero as it is stored. Only types of one byte have offsets."""
    return x.quantization.offset[0] if x.quantization else 0
