from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_one_per_axis, require_one_scale
from engine.operators.common.results import rearranged
from engine.operators.tensor.shapes.examples import SIX
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import DataType, Tensor, TileDescriptor


class Tile(Operator[TileDescriptor]):
    """Repeats the whole tensor along each axis, as NumPy's `tile` does."""

    name = "tile"
    traits = (Trait.MOVES_ONLY,)
    per_axis_fields = ("multiples",)
    descriptor = TileDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {"inputs": SIX, "descriptor": {"multiples": [1, 2]}}
    workloads = (({"data_type": "F32", "shape": [1, 300, 80]}, {"multiples": [8, 1, 4]}),)

    def infer(self, inputs: Infos, descriptor: TileDescriptor) -> Infos:
        x = inputs["input"]
        require_one_per_axis("multiples", descriptor.multiples, x)
        require_one_scale("input", x, but_along=[axis for axis, count in enumerate(descriptor.multiples) if count == 1])
        return {
            "output": rearranged(x, [size * count for size, count in zip(x.shape, descriptor.multiples, strict=True)])
        }

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: TileDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": np.tile(inputs["input"].array, descriptor.multiples)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: TileDescriptor, outputs: Values) -> None:
        x = inputs["input"]
        view, shape = View.of(schedule.strided(x)), list[int]()
        for axis, (size, count) in enumerate(zip(x.info.shape, descriptor.multiples, strict=True)):
            view = view.split(2 * axis, 1, size)
            shape += count, size
        schedule.copy(view.broadcast(shape), outputs["output"])
