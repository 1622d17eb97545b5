"""Operators that only importers and passes make. They have no routes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine.images import Plane
from engine.operator import Infos, Operator, Values
from engine.operators.activation import activated
from engine.operators.checks import broadcast_shape, require_data_type, require_elements, require_one_scale
from engine.operators.elementwise import OPERATIONS, Elementwise
from engine.operators.results import exact_values, rearranged
from engine.operators.vision.pictures import require_addressable, rounded
from engine.primitives import Lookup, Resize, Sampling
from engine.primitives.pointwise import MOST_OPERANDS
from engine.schedule import Schedule
from engine.taps import Taps, resized
from engine.views import View
from schemas import (
    ActivationLayerInfo,
    DataType,
    ElementwiseDescriptor,
    ElementwiseOperation,
    InvalidRequestError,
    Tensor,
    TensorInfo,
)
from schemas.base import Schema
from schemas.data_type import AFFINE, INTEGERS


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
        if schedule.is_output(y):
            source, target = (View(value, (y.info.nbytes // y.info.itemsize,), (y.info.itemsize,)) for value in (x, y))
            schedule.copy(source, target)
        else:
            schedule.aliases[y] = schedule.storage(x)

    def work(self, inputs: Infos, descriptor: TensorInfo, outputs: Infos) -> int:
        return 0


class Stages(Schema):
    stages: tuple[ActivationLayerInfo | ElementwiseOperation, ...]


class Chain(Operator[Stages]):
    """Activations and arithmetic in F32, in one pass. Each operation takes the next input, and `x0` may be bytes."""

    name = "chain"
    descriptor = Stages
    data_types = (DataType.F32, *AFFINE)
    inputs = ("x0",)
    optional_inputs = tuple(f"x{index}" for index in range(1, MOST_OPERANDS))

    def infer(self, inputs: Infos, descriptor: Stages) -> Infos:
        x = inputs["x0"]
        return {"output": TensorInfo(data_type=DataType.F32, shape=x.shape, layout=x.layout)}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: Stages, outputs: Infos) -> dict[str, ArrayLike]:
        operands = map(exact_values, inputs.values())
        y = next(operands)
        for stage in descriptor.stages:
            y = OPERATIONS[stage](y, next(operands)) if isinstance(stage, str) else activated(y, stage)
            y = y.astype(np.float32).astype(np.float64)  # Each stage rounds, as the node that it stands for did.
        return {"output": y}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: Stages, outputs: Values) -> None:
        schedule.pointwise(outputs["output"], list(inputs.values()), *descriptor.stages)


class Truncate(Elementwise):
    """DIV and POWER of plain integers, as in C: the fraction is dropped, and a result that is too large wraps.

    A division by zero gives 0.
    """

    name = "truncate"
    data_types = INTEGERS

    def infer(self, inputs: Infos, descriptor: ElementwiseDescriptor) -> Infos:
        a, b = inputs["a"], inputs["b"]
        require_data_type("b", b, [a.data_type])
        return {"output": rearranged(a, broadcast_shape("b", b.shape, a.shape))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ElementwiseDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        a, b = (inputs[name].array.astype(np.int64) for name in self.inputs)
        if descriptor.operation is ElementwiseOperation.DIV:
            return {"output": np.sign(a) * np.sign(b) * (abs(a) // np.maximum(abs(b), 1))}
        return {"output": np.where((b < 0) & (abs(a) != 1), 0, a ** abs(b))}


class LookUp(Operator[Schema]):
    """Each byte's entry in a table of 256, which is stored as the result is to be."""

    name = "lookup"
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
        sampling = Sampling(source, (target.height, target.width), lambda: descriptor.taps)
        schedule.add(Resize(x, y, sampling, target, x.info.shape[0]))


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


RETAG, CHAIN, LOOKUP, TRUNCATE, RESAMPLE, KEEP_ROWS = Retag(), Chain(), LookUp(), Truncate(), Resample(), KeepRows()
