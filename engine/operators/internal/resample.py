from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from engine.numerics.images import Plane
from engine.numerics.taps import Filter, Taps, resized
from engine.operators.common.checks import require_elements, require_one_scale
from engine.operators.common.pictures import require_addressable, rounded_to
from engine.operators.common.results import rearranged
from engine.primitives import Resize, Sampling
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    DataType,
    Tensor,
    TensorInfo,
)
from schemas.base import Schema


class Positions(Schema):
    rows: tuple[float, ...]
    columns: tuple[float, ...]

    filters: tuple[Filter, Filter] = (Filter(), Filter())
    """Down the rows and along the columns. Positions may lie just outside the maps, unless their filter is plain."""

    def taps(self, x: TensorInfo) -> tuple[Taps, Taps]:
        rows, columns = (
            Taps.at(np.array(positions)) if how.is_plain else Taps.filtered(np.array(positions), size, how)
            for positions, size, how in zip((self.rows, self.columns), x.shape[1:3], self.filters, strict=True)
        )
        return rows, columns


class Resample(Operator[Positions]):
    """Reads the maps of [N, H, W, C] at any positions within them, blending neighbours."""

    name = "resample"
    is_internal = True
    traits = (Trait.FIXED_POINT, Trait.KEEPS_RANGE)
    descriptor = Positions
    data_types = tuple(kind for kind in DataType if kind.dtype.name in ("uint8", "int8", "float16", "float32"))

    def infer(self, inputs: Infos, descriptor: Positions) -> Infos:
        x = inputs["input"]
        require_elements("input", x)
        require_one_scale("input", x)
        require_addressable("input", x, x.shape[1:3])
        return {"output": rearranged(x, (x.shape[0], len(descriptor.rows), len(descriptor.columns), x.shape[3]))}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: Positions, outputs: Infos) -> dict[str, ArrayLike]:
        x = inputs["input"]
        y = resized(x.array, *descriptor.taps(x.info))
        return {"output": y if x.data_type.dtype.kind == "f" else rounded_to(x.data_type, y)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: Positions, outputs: Values) -> None:
        x, y = schedule.packed(inputs["input"]), outputs["output"]
        plain = DataType.of(x.info.data_type.dtype)
        source, target = (Plane.of(TensorInfo(data_type=plain, shape=value.info.shape[1:])) for value in (x, y))
        is_wide = not all(how.is_plain for how in descriptor.filters)
        sampling = Sampling(source, (target.height, target.width), partial(descriptor.taps, x.info), is_wide)
        schedule.add(Resize(x, y, sampling, target, x.info.shape[0], precision=schedule.precision))
