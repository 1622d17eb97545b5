from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.results import rearranged
from engine.primitives import Lookup
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    DataType,
    Tensor,
)
from schemas.base import Schema


class LookUp(Operator[Schema]):
    """Each byte's entry in a table of 256, which is stored as the result is to be."""

    name = "lookup"
    is_internal = True
    traits = (Trait.FOLLOWS_LAYOUT,)
    descriptor = Schema
    data_types = tuple(kind for kind in DataType if kind.dtype.itemsize == 1)
    inputs = ("input", "table")

    def infer(self, inputs: Infos, descriptor: Schema) -> Infos:
        x = inputs["input"]
        return {"output": rearranged(inputs["table"], x.shape, layout=x.layout)}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: Schema, outputs: Infos) -> dict[str, ArrayLike]:
        return {"output": inputs["table"].array.ravel()[inputs["input"].array.view(np.uint8)]}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: Schema, outputs: Values) -> None:
        schedule.add(Lookup(schedule.packed(inputs["input"]), inputs["table"], outputs["output"]))
