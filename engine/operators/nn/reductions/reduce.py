import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine import primitives
from engine.operators.common.checks import axis_of
from engine.operators.common.results import exact_values, is_set, kept_layout, plain_result, result, stored
from engine.primitives import Along, Broadcast, Cast, IntegerPointwise, Value
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    DataType,
    ElementwiseOperation,
    InvalidRequestError,
    ReduceDescriptor,
    ReductionOperation,
    Tensor,
    TensorInfo,
    UnsupportedError,
)
from schemas.data_type import ALL_INTEGERS, INTEGERS, REAL
from schemas.values import Array

# Shorter rows leave most of a vector idle, so they are turned into columns.
_SHORTEST_ROW = 8


class Reduce(Operator[ReduceDescriptor]):
    """A sum, product, mean or extreme along some axes.

    ARG_MIN and ARG_MAX take one axis, and give the first index of a tie, as S32. NaN is both the least and the greatest
    value. Sums and products of plain integers saturate, and their mean is rounded to nearest even; S64 has no MEAN.
    BOOL takes the extremes, so MIN means all and MAX any.
    """

    name = "reduce"
    traits = (
        Trait.ANY_STORAGE,
        Trait.COMPUTES_IN_FLOATS,
    )
    axis_fields = ("axes",)
    descriptor = ReduceDescriptor
    data_types = (*REAL, *INTEGERS, DataType.S64, DataType.BOOL)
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
        is_extreme = descriptor.operation.endswith(("MIN", "MAX"))
        if (x.data_type is DataType.BOOL and not is_extreme) or (x.data_type, descriptor.operation) == ("S64", "MEAN"):
            raise UnsupportedError(f"{x.data_type} has no {descriptor.operation}; cast to F32", "descriptor.operation")
        shape = [1 if i in axes else n for i, n in enumerate(x.shape) if descriptor.keep_dims or i not in axes]
        if not descriptor.operation.startswith("ARG"):
            return {"output": result(x, descriptor, shape)}
        if len(axes) > 1:
            raise InvalidRequestError(f"{descriptor.operation} takes one axis, got {len(axes)}", "descriptor.axes")
        return {"output": plain_result(DataType.S32, descriptor, shape, layout=kept_layout(x, shape))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ReduceDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        given, y = inputs["input"], outputs["output"]
        axes = _axes(given.info, descriptor)
        if given.data_type is DataType.S64:
            x = given.array.astype(object)  # Python's own integers hold any result.
        else:
            x = is_set(given) if given.data_type is DataType.BOOL else exact_values(given)
        match descriptor.operation:
            case ReductionOperation.ARG_MIN:
                return {"output": x.argmin(axes[0])}
            case ReductionOperation.ARG_MAX:
                return {"output": x.argmax(axes[0])}
            case ReductionOperation.SUM_SQUARE:
                real = (x * x).sum(axes)
            case ReductionOperation.PROD if y.data_type in ALL_INTEGERS:
                real = _saturated_product(given.array, axes)
            case operation:
                real = getattr(x, operation.lower())(axes)
        if y.data_type in ALL_INTEGERS:
            limits = np.iinfo(y.data_type.dtype)
            whole = np.array(real, object, ndmin=1) if y.data_type is DataType.S64 else np.rint(real)
            real = whole.clip(limits.min, limits.max)
        return {"output": stored(real, y)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ReduceDescriptor, outputs: Values) -> None:
        x, axes = inputs["input"], _axes(inputs["input"].info, descriptor)
        add_reduction(schedule, x, axes, descriptor.operation, outputs["output"])


def add_reduction(schedule: Schedule, x: Value, axes: tuple[int, ...], operation: ReductionOperation, y: Value) -> None:
    """`axes` are in order."""
    data_type = x.info.data_type
    if operation is ReductionOperation.PROD and data_type in INTEGERS:
        wide = schedule.temporary(DataType.S64, y.info.shape)
        add_reduction(schedule, schedule.cast(x, DataType.S64), axes, operation, wide)
        return schedule.add(Cast(wide, y))
    if data_type in REAL:
        x = schedule.as_f32(x)
    else:
        x = schedule.cast(x, DataType.U8 if data_type is DataType.BOOL else data_type)
    if operation is ReductionOperation.SUM_SQUARE and data_type is DataType.S64:
        squares = schedule.temporary(data_type, x.info.shape)
        schedule.add(IntegerPointwise(squares, x, x, Broadcast.between(x, x, x), ElementwiseOperation.MUL, wrap=False))
        x, operation = squares, ReductionOperation.SUM
    along = Along.of(x.info.shape, axes[0], axes[-1])
    others = [axis for axis in range(x.info.rank) if axis not in axes]
    if along.outer * along.inner < y.info.size or has_short_rows(along):
        x = schedule.gathered(View.of(x).permuted([*axes, *others]))
        along = Along.of(x.info.shape, 0, len(axes) - 1)
    if y.info.data_type not in REAL:
        return schedule.add(primitives.Reduce(x, y, along, operation))
    with schedule.f32_for(y) as real:
        schedule.add(primitives.Reduce(x, real, along, operation))


def _saturated_product(x: Array, axes: tuple[int, ...]) -> Array:
    """In S64. A product in F64 tells whether the one that wraps is right."""
    wrapped = x.prod(axes, np.int64, keepdims=True)
    rough = np.nan_to_num(x.prod(axes, np.float64, keepdims=True))
    fits = abs(rough - wrapped) < 2.0**62
    return np.where(fits, wrapped, np.where(rough < 0, -(2**63), 2**63 - 1))


def _axes(x: TensorInfo, descriptor: ReduceDescriptor) -> tuple[int, ...]:
    return tuple(sorted(axis_of(x, axis, "axes") for axis in descriptor.axes))


def has_short_rows(along: Along) -> bool:
    return along.inner == 1 and along.length < _SHORTEST_ROW <= along.outer
