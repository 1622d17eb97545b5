"""Sums and extremes along axes, and the normalizations that are made of them."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine import primitives
from engine.operator import Infos, Operator, Values
from engine.operators.activation import SQRT, linear
from engine.operators.checks import axis_of
from engine.operators.results import exact_values, kept_layout, plain_result, result, stored
from engine.primitives import Along, Value
from engine.schedule import Schedule
from engine.views import View
from schemas import (
    DataType,
    ElementwiseOperation,
    InvalidRequestError,
    L2NormalizeDescriptor,
    QuantizationInfo,
    ReduceDescriptor,
    ReductionOperation,
    SoftmaxDescriptor,
    Tensor,
    TensorInfo,
)
from schemas.data_type import AFFINE, FIXED_POINT, INTEGERS, REAL, SYMMETRIC

# Shorter rows leave most of a vector idle, so they are turned into columns.
_SHORTEST_ROW = 8


class Reduce(Operator[ReduceDescriptor]):
    """A sum, mean or extreme along some axes.

    ARG_MIN and ARG_MAX take one axis, and give the first index of a tie, as S32. NaN is both the least and the greatest
    value. Sums of plain integers saturate, and their mean is rounded to nearest even.
    """

    name = "reduce"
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


class Softmax(Operator[SoftmaxDescriptor]):
    """e^(beta·x) over its sum along one axis, with no overflow.

    By default a quantized result spreads 0 to 1 over its type: QASYMM8 has a scale of 1/256.
    """

    name = "softmax"
    descriptor = SoftmaxDescriptor
    data_types = REAL
    example: ClassVar[dict[str, Any]] = {"inputs": {"input": {"data_type": "F32", "data": [[1, 2, 3]]}}}
    workloads = (({"data_type": "F32", "shape": [256, 1000]}, {}),)

    def infer(self, inputs: Infos, descriptor: SoftmaxDescriptor) -> Infos:
        x = inputs["input"]
        axis_of(x, descriptor.axis)
        data_type = descriptor.output_data_type or x.data_type
        defaults: dict[str, Any] = {}
        if data_type in AFFINE and descriptor.output_quantization is None:
            limits = np.iinfo(data_type.dtype)
            offset = 0 if data_type in SYMMETRIC else limits.min
            defaults["output_quantization"] = QuantizationInfo.parse(
                {"scale": 1 / (limits.max + 1 - offset), "offset": offset}
            )
        if data_type in FIXED_POINT and descriptor.output_fixed_point_position is None:
            defaults["output_fixed_point_position"] = 8 * data_type.dtype.itemsize - 1
        return {"output": result(x, descriptor.model_copy(update=defaults), x.shape)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: SoftmaxDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, axis = descriptor.beta * exact_values(inputs["input"]), axis_of(inputs["input"].info, descriptor.axis)
        powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
        return {"output": stored(powers / powers.sum(axis, keepdims=True), outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: SoftmaxDescriptor, outputs: Values) -> None:
        x = inputs["input"]
        along, beta = Along.of(x.info.shape, axis_of(x.info, descriptor.axis)), abs(descriptor.beta)
        if descriptor.beta < 0:
            x = schedule.pointwise(schedule.temporary(DataType.F32, x.info.shape), [x], linear(-1))
        x = schedule.as_f32(x)
        with schedule.f32_for(outputs["output"]) as y:
            if not _has_short_rows(along):
                return schedule.add(primitives.Softmax(x, y, along, beta))
            columns = schedule.gathered(View.reshaped(x, along[:2]).permuted([1, 0]))
            shares = schedule.temporary(DataType.F32, columns.info.shape)
            schedule.add(primitives.Softmax(columns, shares, Along.of(columns.info.shape, 0), beta))
            schedule.copy(View.of(shares).permuted([1, 0]), y)


class L2Normalize(Operator[L2NormalizeDescriptor]):
    """x / √max(Σx², epsilon) along one axis."""

    name = "l2_normalize"
    descriptor = L2NormalizeDescriptor
    data_types = REAL
    example: ClassVar[dict[str, Any]] = {"inputs": {"input": {"data_type": "F32", "data": [[3, 4]]}}}
    workloads = (({"data_type": "F32", "shape": [512, 512]}, {}),)

    def infer(self, inputs: Infos, descriptor: L2NormalizeDescriptor) -> Infos:
        axis_of(inputs["input"], descriptor.axis)
        return {"output": result(inputs["input"], descriptor, inputs["input"].shape)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: L2NormalizeDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, axis = exact_values(inputs["input"]), axis_of(inputs["input"].info, descriptor.axis)
        norm = np.sqrt(np.maximum((x * x).sum(axis, keepdims=True), descriptor.epsilon))
        return {"output": stored(x / norm, outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: L2NormalizeDescriptor, outputs: Values) -> None:
        x, axis = schedule.as_f32(inputs["input"]), axis_of(inputs["input"].info, descriptor.axis)
        shape = [1 if i == axis else size for i, size in enumerate(x.info.shape)]
        norm = schedule.temporary(DataType.F32, shape)
        add_reduction(schedule, x, (axis,), ReductionOperation.SUM_SQUARE, norm)
        least = schedule.constant(descriptor.epsilon, DataType.F32)
        schedule.pointwise(norm, [norm, least], ElementwiseOperation.MAX, SQRT)
        schedule.pointwise(outputs["output"], [x, norm], ElementwiseOperation.DIV)


def add_reduction(schedule: Schedule, x: Value, axes: tuple[int, ...], operation: ReductionOperation, y: Value) -> None:
    """`axes` are in order."""
    x = schedule.as_f32(x) if x.info.data_type in REAL else schedule.packed(x)
    along = Along.of(x.info.shape, axes[0], axes[-1])
    others = [axis for axis in range(x.info.rank) if axis not in axes]
    if along.outer * along.inner < y.info.size or _has_short_rows(along):
        x = schedule.gathered(View.of(x).permuted([*axes, *others]))
        along = Along.of(x.info.shape, 0, len(axes) - 1)
    if y.info.data_type not in REAL:
        return schedule.add(primitives.Reduce(x, y, along, operation))
    with schedule.f32_for(y) as real:
        schedule.add(primitives.Reduce(x, real, along, operation))


def _has_short_rows(along: Along) -> bool:
    return along.inner == 1 and along.length < _SHORTEST_ROW <= along.outer


def _axes(x: TensorInfo, descriptor: ReduceDescriptor) -> tuple[int, ...]:
    return tuple(sorted(axis_of(x, axis, "axes") for axis in descriptor.axes))
