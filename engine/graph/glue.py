"""Operators that only importers and passes make. They have no routes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine.images import Plane
from engine.operator import Infos, Operator, Values
from engine.operators.activation import activated
from engine.operators.checks import require_elements, require_one_scale
from engine.operators.elementwise import OPERATIONS
from engine.operators.results import rearranged
from engine.operators.vision.pictures import require_addressable, rounded
from engine.primitives import Resize, Sampling
from engine.primitives.pointwise import MOST_OPERANDS
from engine.schedule import Schedule
from engine.taps import Taps, resized
from engine.views import View
from schemas import ActivationLayerInfo, DataType, ElementwiseOperation, InvalidRequestError, Tensor, TensorInfo
from schemas.base import Schema


class Retag(Operator[TensorInfo]):
    """The same stored values under other metadata. It costs nothing, unless it is an output or drops padding."""

    name = "retag"
    descriptor = TensorInfo
    data_types = tuple(DataType)

    def infer(self, inputs: Infos, descriptor: TensorInfo) -> Infos:
        x, y = inputs["input"], descriptor
        if (x.size, x.itemsize) != (y.size, y.itemsize) or (y.row_stride and y.nbytes != x.nbytes):
            raise InvalidRequestError(f"{x.data_type} {list(x.shape)} cannot be seen as {y.data_type} {list(y.shape)}")
        return {"output": y}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: TensorInfo, outputs: Infos) -> dict[str, ArrayLike]:
        x = inputs["input"]
        return {"output": (x.storage if descriptor.row_stride else x.array).view(descriptor.data_type.dtype)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: TensorInfo, outputs: Values) -> None:
        x, y = inputs["input"], outputs["output"]
        x = x if descriptor.row_stride else schedule.packed(x)
        if y in schedule.outputs:
            source, target = (View(value, (y.info.nbytes // y.info.itemsize,), (y.info.itemsize,)) for value in (x, y))
            schedule.copy(source, target)
        else:
            schedule.aliases[y] = schedule.storage(x)

    def work(self, inputs: Infos, descriptor: TensorInfo, outputs: Infos) -> int:
        return 0


class Stages(Schema):
    stages: tuple[ActivationLayerInfo | ElementwiseOperation, ...]


class Chain(Operator[Stages]):
    """Activations and arithmetic on F32, in one pass. Each operation takes the next input."""

    name = "chain"
    descriptor = Stages
    data_types = (DataType.F32,)
    inputs = ("x0",)
    optional_inputs = tuple(f"x{index}" for index in range(1, MOST_OPERANDS))

    def infer(self, inputs: Infos, descriptor: Stages) -> Infos:
        return {"output": rearranged(inputs["x0"], inputs["x0"].shape)}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: Stages, outputs: Infos) -> dict[str, ArrayLike]:
        operands = (x.array.astype(np.float64) for x in inputs.values())
        y = next(operands)
        for stage in descriptor.stages:
            y = OPERATIONS[stage](y, next(operands)) if isinstance(stage, str) else activated(y, stage)
        return {"output": y}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: Stages, outputs: Values) -> None:
        schedule.pointwise(outputs["output"], list(inputs.values()), *descriptor.stages)


class Positions(Schema):
    rows: tuple[float, ...]
    columns: tuple[float, ...]

    @property
    def taps(self) -> tuple[Taps, Taps]:
        return Taps.at(np.array(self.rows)), Taps.at(np.array(self.columns))


class Resample(Operator[Positions]):
    """Reads the maps of [N, H, W, C] at any positions within them, blending neighbours."""

    name = "resample"
    descriptor = Positions
    data_types = tuple(kind for kind in DataType if kind.dtype.name in ("uint8", "int8", "float16", "float32"))

    def infer(self, inputs: Infos, descriptor: Positions) -> Infos:
        x = inputs["input"]
        require_elements("input", x)
        require_one_scale("input", x)
        require_addressable("input", x, x.shape[1:3])
        return {"output": rearranged(x, (x.shape[0], len(descriptor.rows), len(descriptor.columns), x.shape[3]))}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: Positions, outputs: Infos) -> dict[str, ArrayLike]:
        y = resized(inputs["input"].array, *descriptor.taps)
        return {"output": y if outputs["output"].data_type.dtype.kind == "f" else rounded(y)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: Positions, outputs: Values) -> None:
        x, y = schedule.packed(inputs["input"]), outputs["output"]
        plain = DataType.of(x.info.data_type.dtype)
        source, target = (Plane.of(TensorInfo(data_type=plain, shape=value.info.shape[1:])) for value in (x, y))
        schedule.add(Resize(x, y, Sampling(source, *descriptor.taps), target, x.info.shape[0]))


class KeepRows(Operator[Schema]):
    """Drops, on the host, the rows of a matrix that end in a negative number."""

    name = "keep_rows"
    descriptor = Schema
    data_types = (DataType.S64,)
    hosted = ("output",)

    def infer(self, inputs: Infos, descriptor: Schema) -> Infos:
        return {"output": inputs["input"]}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: Schema, outputs: Infos) -> dict[str, ArrayLike]:
        return {"output": inputs["input"].array}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: Schema, outputs: Values) -> None:
        schedule.copy(View.of(inputs["input"]), outputs["output"])

    def finish(self, outputs: Mapping[str, Tensor], descriptor: Schema) -> dict[str, Tensor]:
        rows = outputs["output"].array
        return {"output": Tensor(rows[rows[:, -1] >= 0])}

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return {"output": outputs["output"].to_json() | {"shape": [None, outputs["output"].shape[1]]}}


RETAG, CHAIN, RESAMPLE, KEEP_ROWS = Retag(), Chain(), Resample(), KeepRows()
