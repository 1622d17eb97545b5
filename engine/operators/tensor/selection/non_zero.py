from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_rank
from engine.operators.common.quantization import real_values
from engine.operators.common.results import of_any_length, without_padding
from engine.operators.tensor.selection.top_k import require_indexable
from engine.primitives import ListNonZero
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from schemas import DataType, NonZeroDescriptor, Tensor, TensorInfo
from schemas.data_type import QUANTIZED
from schemas.tensor_info import MAX_RANK


class NonZero(Operator[NonZeroDescriptor]):
    """The S32 `indices` of the elements whose real value is not 0: a row of coordinates for each, in stored order."""

    name = "non_zero"
    descriptor = NonZeroDescriptor
    data_types = tuple(DataType)
    hosted = ("indices",)
    on_host = "cutting the list to its length"
    example: ClassVar[dict[str, Any]] = {"inputs": {"input": {"data_type": "U8", "data": [[0, 7, 0], [3, 0, 1]]}}}
    workloads = (({"data_type": "U8", "shape": [480, 640], "values": (0, 1.1)}, {}),)

    def infer(self, inputs: Infos, descriptor: NonZeroDescriptor) -> Infos:
        x = inputs["input"]
        require_rank("input", x, range(1, MAX_RANK + 1))
        require_indexable("input", x.size * x.rank)
        return {"indices": TensorInfo(data_type=DataType.S32, shape=(x.size, x.rank))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: NonZeroDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, rows = inputs["input"], np.full(outputs["indices"].shape, -1)
        found = np.argwhere(real_values(x) if x.data_type in QUANTIZED else x.array)
        rows[: len(found)] = found
        return {"indices": rows}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: NonZeroDescriptor, outputs: Values) -> None:
        x = schedule.as_f32(inputs["input"]) if inputs["input"].info.data_type in QUANTIZED else inputs["input"]
        flags = schedule.packed(x) if x.info.itemsize == 1 else schedule.cast(x, DataType.BOOL)
        schedule.add(ListNonZero(flags, outputs["indices"]))

    def finish(self, outputs: Mapping[str, Tensor], descriptor: NonZeroDescriptor) -> dict[str, Tensor]:
        return {"indices": Tensor(without_padding(outputs["indices"].array))}

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return {"indices": of_any_length(outputs["indices"])}
