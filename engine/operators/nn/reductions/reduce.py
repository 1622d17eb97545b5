import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine import primitives
from engine.operators.common.checks import axis_of
from engine.operators.common.results import exact_values, kept_layout, plain_result, result, stored
from engine.primitives import Along, Value
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    DataType,
    InvalidRequestError,
    ReduceDescriptor,
    ReductionOperation,
    Tensor,
    TensorInfo,
)
from schemas.data_type import INTEGERS, REAL

# Shorter rows leave most of a vector idle, so they are turned into columns.
_SHORTEST_ROW = 8


class Reduce(Operator[ReduceDescriptor]):
    """A sum, mean or extreme along some axes.

    ARG_MIN and ARG_MAX take one axis, and give the first index of a tie, as S32. NaN is both the least and the greatest
    value. Sums of plain integers saturate, and their mean is rounded to nearest even.
    """

    name = "reduce"
    traits = (
        Trait.ANY_STORAGE,
        Trait.COMPUTES_IN_FLOATS,
    )
    axis_fields = ("axes",)
    descriptor = ReduceDescriptor
    data_types = REAL + INTEGERS
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "F32", "data": [[1, 5, 2], [7, 3, 4]]}},
        "descriptor": {"operation": "ARG_MAX", "axes": [-1], "keep_dims": False},
    }
    workloads = (({"data_type": "F32", "shape": [1, 21, 256, 256]}, {"operation": "ARG_MAX", "axes": [1]}),)

    def infer(self, inputs: Infos, descriptor: ReduceDescriptor) -> Infos:
        x, axes = inputs["input"], _axes(inputs["input"], descriptor)
        if len(set(axes)) < len(axes):
            raise InvalidRequestError(f"expected each axis once, got {list(axes)}", "descriptor.axes")
        if not 0 < math.prod(x.shape[axis] for axis in axes) < 2**31:
            raise InvalidRequestError(
                f"expected 1 to 2^31 − 1 elements along the axes, got {list(x.shape)}", "inputs.input.shape"
            )
        shape = [1 if i in axes else n for i, n in enumerate(x.shape) if descriptor.keep_dims or i not in axes]
        if not descriptor.operation.startswith("ARG"):
            return {"output": result(x, descriptor, shape)}
        if len(axes) > 1:
            raise InvalidRequestError(f"{descriptor.operation} takes one axis, got {len(axes)}", "descriptor.axes")
        return {"output": plain_result(DataType.S32, descriptor, shape, layout=kept_layout(x, shape))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ReduceDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, axes, y = exact_values(inputs["input"]), _axes(inputs["input"].info, descriptor), outputs["output"]
        match descriptor.operation:
            case ReductionOperation.ARG_MIN:
                return {"output": x.argmin(axes[0])}
            case ReductionOperation.ARG_MAX:
                return {"output": x.argmax(axes[0])}
            case ReductionOperation.SUM_SQUARE:
                real = (x * x).sum(axes)
            case operation:
                real = getattr(x, operation.lower())(axes)
        if y.data_type in INTEGERS:
            real = np.rint(real).clip(np.iinfo(y.data_type.dtype).min, np.iinfo(y.data_type.dtype).max)
        return {"output": stored(real, y)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ReduceDescriptor, outputs: Values) -> None:
        x, axes = inputs["input"], _axes(inputs["input"].info, descriptor)
        add_reduction(schedule, x, axes, descriptor.operation, outputs["output"])


def add_reduction(schedule: Schedule, x: Value, axes: tuple[int, ...], operation: ReductionOperation, y: Value) -> None:
    """`axes` are in order."""
    x = schedule.as_f32(x) if x.info.data_type in REAL else schedule.packed(x)
    along = Along.of(x.info.shape, axes[0], axes[-1])
    others = [axis for axis in range(x.info.rank) if axis not in axes]
    if along.outer * along.inner < y.info.size or has_short_rows(along):
        x = schedule.gathered(View.of(x).permuted([*axes, *others]))
        along = Along.of(x.info.shape, 0, len(axes) - 1)
    if y.info.data_type not in REAL:
        return schedule.add(primitives.Reduce(x, y, along, operation))
    with schedule.f32_for(y) as real:
        schedule.add(primitives.Reduce(x, real, along, operation))


def _axes(x: TensorInfo, descriptor: ReduceDescriptor) -> tuple[int, ...]:
    return tuple(sorted(axis_of(x, axis, "axes") for axis in descriptor.axes))


def has_short_rows(along: Along) -> bool:
    return along.inner == 1 and along.length < _SHORTEST_ROW <= along.outer
