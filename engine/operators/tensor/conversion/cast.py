from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.primitives import Cast as CastValues
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import CastDescriptor, ConvertPolicy, DataType, Tensor, TensorInfo, UnsupportedError
from schemas.data_type import QUANTIZED


class Cast(Operator[CastDescriptor]):
    """Stored values as another type.

    A float becomes an integer by dropping its fraction; it saturates, and NaN gives 0. Casts to a float round to
    nearest even. BOOL is whether a value differs from zero.
    """

    name = "cast"
    traits = (Trait.POINTWISE,)
    descriptor = CastDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "F32", "data": [-1.5, 2.9, 300]}},
        "descriptor": {"data_type": "U8"},
    }
    workloads = (({"data_type": "U8", "shape": [1080, 1920]}, {"data_type": "F32"}),)

    def infer(self, inputs: Infos, descriptor: CastDescriptor) -> Infos:
        if descriptor.data_type in QUANTIZED:
            raise UnsupportedError(f"{descriptor.data_type} needs a scale; use quantize", "descriptor.data_type")
        x = inputs["input"]
        return {"output": TensorInfo(data_type=descriptor.data_type, shape=x.shape, layout=x.layout)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: CastDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, dtype = inputs["input"].array, descriptor.data_type.dtype
        if dtype.kind not in "iu" or x.dtype.kind == "b":
            return {"output": x.astype(dtype)}
        limits = np.iinfo(dtype)
        if x.dtype.kind == "f":
            x = np.trunc(np.nan_to_num(x.astype(np.float64)))
            # F64 cannot hold the greatest 64-bit integers, but it can hold the next one.
            inside = np.clip(x, limits.min, np.nextafter(limits.max + 1.0, 0)).astype(dtype)
            return {"output": np.where(x >= limits.max + 1.0, dtype.type(limits.max), inside)}
        if descriptor.convert_policy is ConvertPolicy.SATURATE:
            x = x.clip(max(limits.min, np.iinfo(x.dtype).min), min(limits.max, np.iinfo(x.dtype).max))
        return {"output": x.astype(dtype)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: CastDescriptor, outputs: Values) -> None:
        x, y = inputs["input"], outputs["output"]
        if x.info.data_type.dtype == y.info.data_type.dtype:
            schedule.copy(View.of(schedule.strided(x)), y)
        else:
            schedule.add(CastValues(schedule.packed(x), y, descriptor.convert_policy is ConvertPolicy.WRAP))
