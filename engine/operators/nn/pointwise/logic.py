"""Comparisons, and work on truth values and on bits."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from engine import primitives
from engine.operators.common.checks import broadcast_shape, require_same_type, require_stored_alike
from engine.operators.common.quantization import real_values
from engine.operators.common.results import is_set, plain_info_like, rearranged, same_picture
from engine.primitives import Broadcast, Compare, IntegerPointwise
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    ActivationFunction,
    ActivationLayerInfo,
    BitwiseDescriptor,
    BitwiseOperation,
    ComparisonDescriptor,
    ComparisonOperation,
    DataType,
    InvalidRequestError,
    LogicalDescriptor,
    LogicalOperation,
    SelectDescriptor,
    Tensor,
)
from schemas.data_type import ALL_INTEGERS, QUANTIZED, REAL
from schemas.values import Array

T = TypeVar("T")

_COMPARISONS: dict[str, Callable[..., Any]] = {
    "EQUAL": np.equal,
    "NOT_EQUAL": np.not_equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "IS_NAN": np.isnan,
    "IS_INF": np.isinf,
}
_ON_BITS: dict[str, Callable[..., Any]] = {
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "NOT": np.invert,
    "LEFT_SHIFT": np.left_shift,
    "RIGHT_SHIFT": np.right_shift,
}
_MIRRORED = {"GREATER": ComparisonOperation.LESS, "GREATER_EQUAL": ComparisonOperation.LESS_EQUAL}
_OF_ONE = ("NOT", "IS_NAN", "IS_INF")
_MAPS = [1, 64, 56, 56]


class Comparison(Operator[ComparisonDescriptor]):
    """Compares the real values of two tensors of one type, which broadcast as in NumPy, and gives BOOL.

    NaN is only ever NOT_EQUAL. IS_NAN and IS_INF take no `b`.
    """

    name = "comparison"
    traits = (Trait.POINTWISE,)
    descriptor = ComparisonDescriptor
    data_types = (*REAL, *ALL_INTEGERS, DataType.BOOL)
    inputs = ("a",)
    optional_inputs = ("b",)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"a": {"data_type": "F32", "data": [0.2, 0.5, 0.9]}, "b": {"data_type": "F32", "data": [0.5]}},
        "descriptor": {"operation": "GREATER"},
    }
    workloads = (({"data_type": "F32", "shape": _MAPS}, {"operation": "LESS"}, {"data_type": "F32", "shape": _MAPS}),)

    def infer(self, inputs: Infos, descriptor: ComparisonDescriptor) -> Infos:
        return {"output": plain_info_like(inputs["a"], DataType.BOOL, _shape_of(inputs, descriptor.operation))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ComparisonDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": _COMPARISONS[descriptor.operation](*map(_compared, _in_order(inputs)))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ComparisonDescriptor, outputs: Values) -> None:
        y, operation, data_type = outputs["output"], descriptor.operation, inputs["a"].info.data_type
        if data_type in REAL or operation in _OF_ONE:
            operands = list(map(schedule.as_f32, _in_order(inputs)))
        else:
            operands = [
                schedule.cast(x, DataType.U8 if data_type is DataType.BOOL else data_type) for x in _in_order(inputs)
            ]
        a, b = operands[0], operands[-1]
        if operation is ComparisonOperation.IS_NAN:
            operation = ComparisonOperation.NOT_EQUAL
        elif operation is ComparisonOperation.IS_INF:
            magnitude = ActivationLayerInfo(function=ActivationFunction.ABS)
            a = schedule.pointwise(schedule.temporary(DataType.F32, a.info.shape, a), [a], magnitude)
            b, operation = schedule.constant(np.inf, DataType.F32), ComparisonOperation.EQUAL
        elif operation in _MIRRORED:
            a, b, operation = b, a, _MIRRORED[operation]
        schedule.add(Compare(y, a, b, Broadcast.between(y, a, b), operation))


class Logical(Operator[LogicalDescriptor]):
    """AND, OR or XOR of two tensors of one type, which broadcast as in NumPy, or NOT of `a` alone.

    Any byte but 0 is true, and the result is 1 or 0.
    """

    name = "logical"
    traits = (Trait.POINTWISE,)
    descriptor = LogicalDescriptor
    data_types = (DataType.BOOL, DataType.U8)
    inputs = ("a",)
    optional_inputs = ("b",)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"a": {"data_type": "U8", "data": [0, 1, 7]}, "b": {"data_type": "U8", "data": [1, 0, 8]}},
        "descriptor": {"operation": "AND"},
    }
    workloads = (({"data_type": "U8", "shape": _MAPS}, {"operation": "AND"}, {"data_type": "U8", "shape": _MAPS}),)

    def infer(self, inputs: Infos, descriptor: LogicalDescriptor) -> Infos:
        return {"output": plain_info_like(inputs["a"], inputs["a"].data_type, _shape_of(inputs, descriptor.operation))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: LogicalDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": _ON_BITS[descriptor.operation](*map(is_set, _in_order(inputs)))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: LogicalDescriptor, outputs: Values) -> None:
        a, y, operation = schedule.packed(inputs["a"]), outputs["output"], descriptor.operation
        if operation is LogicalOperation.NOT:
            b, operation = schedule.constant(1, DataType.U8), LogicalOperation.XOR
        else:
            b = schedule.packed(inputs["b"])
        schedule.add(Compare(y, a, b, Broadcast.between(y, a, b), operation))


class Bitwise(Operator[BitwiseDescriptor]):
    """Work on the bits of two integer tensors of one type, which broadcast as in NumPy. NOT takes `a` alone.

    RIGHT_SHIFT repeats a sign bit. A shift by less than 0, or by the type's width or more, moves all bits out.
    """

    name = "bitwise"
    traits = (Trait.POINTWISE,)
    descriptor = BitwiseDescriptor
    data_types = ALL_INTEGERS
    inputs = ("a",)
    optional_inputs = ("b",)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"a": {"data_type": "U8", "data": [3, 100, 255]}, "b": {"data_type": "U8", "data": [15]}},
        "descriptor": {"operation": "AND"},
    }
    workloads = (({"data_type": "U8", "shape": _MAPS}, {"operation": "XOR"}, {"data_type": "U8", "shape": _MAPS}),)

    def infer(self, inputs: Infos, descriptor: BitwiseDescriptor) -> Infos:
        a = inputs["a"]
        return {"output": same_picture(a, plain_info_like(a, a.data_type, _shape_of(inputs, descriptor.operation)))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: BitwiseDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": _ON_BITS[descriptor.operation](*(x.array for x in _in_order(inputs)))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: BitwiseDescriptor, outputs: Values) -> None:
        a, y, operation = schedule.packed(inputs["a"]), outputs["output"], descriptor.operation
        if operation is BitwiseOperation.NOT:
            ones = np.invert(np.zeros((), a.info.data_type.dtype))
            b, operation = schedule.constant(ones, a.info.data_type), BitwiseOperation.XOR
        else:
            b = schedule.packed(inputs["b"])
        schedule.add(IntegerPointwise(y, a, b, Broadcast.between(y, a, b), operation, wrap=True))


class Select(Operator[SelectDescriptor]):
    """`x` where `condition` is not 0, and else `y`. All three broadcast as in NumPy.

    `x` and `y` may have any type, and must be stored alike.
    """

    name = "select"
    traits = (Trait.POINTWISE,)
    descriptor = SelectDescriptor
    data_types = (DataType.BOOL, DataType.U8)
    inputs = ("condition", "x", "y")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "condition": {"data_type": "U8", "data": [1, 0, 1]},
            "x": {"data_type": "F32", "data": [1, 2, 3]},
            "y": {"data_type": "F32", "data": [-1]},
        }
    }
    workloads = (
        (
            {"data_type": "U8", "shape": _MAPS, "values": (0, 2)},
            {},
            {"data_type": "F32", "shape": _MAPS},
            {"data_type": "F32", "shape": _MAPS},
        ),
    )

    def infer(self, inputs: Infos, descriptor: SelectDescriptor) -> Infos:
        x, y = inputs["x"], inputs["y"]
        require_stored_alike("y", y, "x", x)
        shape = broadcast_shape("condition", inputs["condition"].shape, broadcast_shape("y", y.shape, x.shape))
        return {"output": rearranged(x, shape)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: SelectDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": np.where(is_set(inputs["condition"]), inputs["x"].array, inputs["y"].array)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: SelectDescriptor, outputs: Values) -> None:
        condition, x, y = (schedule.packed(inputs[name]) for name in self.inputs)
        target = outputs["output"]
        schedule.add(primitives.Select(target, condition, x, y, Broadcast.between(target, condition, x, y)))


def _shape_of(inputs: Infos, operation: str) -> tuple[int, ...]:
    """Checks that `b` came if and only if the operation takes it."""
    a, b = inputs["a"], inputs.get("b")
    if operation in _OF_ONE:
        if b:
            raise InvalidRequestError(f"{operation} takes a alone, so leave this out", "inputs.b")
        return a.shape
    if not b:
        raise InvalidRequestError(f"{operation} needs this input, and none came", "inputs.b")
    require_same_type("b", b, "a", a)
    return broadcast_shape("b", b.shape, a.shape)


def _in_order(inputs: Mapping[str, T]) -> list[T]:
    return [inputs[name] for name in sorted(inputs)]


def _compared(x: Tensor) -> Array:
    if x.data_type is DataType.BOOL:
        return is_set(x)
    return real_values(x) if x.data_type in QUANTIZED else x.array
