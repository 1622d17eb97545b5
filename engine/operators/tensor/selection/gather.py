from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine import primitives
from engine.operators.common.checks import axis_of, require_data_type, require_one_scale
from engine.operators.common.results import rearranged
from engine.operators.tensor.selection.addressing import Addressing, stored_zero
from engine.primitives import Along
from engine.primitives.schedule import Schedule
from engine.program.operator import D, Infos, Operator, Values
from engine.program.traits import Trait
from schemas import DataType, GatherDescriptor, GatherNdDescriptor, InvalidRequestError, Tensor, TensorInfo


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
        size, zero = x.shape[axis], stored_zero(x.info)
        if not size:
            return {"output": np.full(outputs["output"].shape, zero)}
        is_inside = ((indices >= -size) & (indices < size)).reshape(indices.shape + (1,) * (x.info.rank - axis - 1))
        return {"output": np.where(is_inside, x.array.take(indices % size, axis), x.data_type.dtype.type(zero))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: GatherDescriptor, outputs: Values) -> None:
        x, indices = schedule.packed(inputs["input"]), schedule.cast(inputs["indices"], DataType.S32)
        along = Along.of((*x.info.shape, x.info.itemsize), axis_of(x.info, descriptor.axis))
        schedule.add(primitives.Gather(x, indices, outputs["output"], along, stored_zero(x.info) % 256))


class _GatherRuns(Operator[D]):
    """Takes one run of elements from each place that an `Addressing` finds."""

    @abstractmethod
    def addressing(self, x: TensorInfo, indices: TensorInfo, descriptor: D) -> Addressing: ...

    def infer(self, inputs: Infos, descriptor: D) -> Infos:
        x = inputs["input"]
        return {"output": rearranged(x, self.addressing(x, inputs["indices"], descriptor).shape)}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: D, outputs: Infos) -> dict[str, ArrayLike]:
        x, indices = inputs["input"], inputs["indices"]
        addressing = self.addressing(x.info, indices.info, descriptor)
        places = addressing.places(indices.array)
        runs = np.full((len(places), addressing.run), stored_zero(x.info), x.array.dtype)
        runs[places >= 0] = x.array.reshape(addressing.length, addressing.run)[places[places >= 0]]
        return {"output": runs}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: D, outputs: Values) -> None:
        addressing = self.addressing(inputs["input"].info, inputs["indices"].info, descriptor)
        x, places = schedule.packed(inputs["input"]), addressing.locate(schedule, inputs["indices"])
        along = Along(1, addressing.length, addressing.run * x.info.itemsize)
        schedule.add(primitives.Gather(x, places, outputs["output"], along, stored_zero(x.info) % 256))


class GatherNd(_GatherRuns[GatherNdDescriptor]):
    """The entries that tuples of coordinates name. The last axis of `indices` holds each tuple.

    A tuple of k counts along the first k axes after the `batch_dims`. The result has the shape of `indices` but for its
    last axis, and then the rest of the input's. Indices are as for `gather`.
    """

    name = "gather_nd"
    traits = (Trait.MOVES_ONLY,)
    descriptor = GatherNdDescriptor
    data_types = tuple(DataType)
    inputs = ("input", "indices")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "input": {"data_type": "F32", "data": [[1, 2], [3, 4], [5, 6]]},
            "indices": {"data_type": "S32", "data": [[2, 1], [0, 0]]},
        }
    }
    workloads = (({"data_type": "F32", "shape": [256, 256, 17]}, {}, {"data_type": "S32", "shape": [1000, 2]}),)

    def addressing(self, x: TensorInfo, indices: TensorInfo, descriptor: GatherNdDescriptor) -> Addressing:
        return Addressing.of_tuples(x, indices, descriptor.batch_dims)


class GatherElements(_GatherRuns[GatherDescriptor]):
    """For each of `indices`, the element at its own position but along one axis, where it lies at the index.

    That is NumPy's `take_along_axis`. `indices` has the input's rank, is no larger along the other axes, and is else as
    for `gather`.
    """

    name = "gather_elements"
    traits = (Trait.MOVES_ONLY,)
    descriptor = GatherDescriptor
    data_types = tuple(DataType)
    inputs = ("input", "indices")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "input": {"data_type": "F32", "data": [[1, 2], [3, 4], [5, 6]]},
            "indices": {"data_type": "S32", "data": [[2, 0]]},
        }
    }
    workloads = (({"data_type": "F32", "shape": [8400, 80]}, {}, {"data_type": "S32", "shape": [300, 80]}),)

    def addressing(self, x: TensorInfo, indices: TensorInfo, descriptor: GatherDescriptor) -> Addressing:
        return Addressing.of_elements(x, indices, descriptor.axis)
