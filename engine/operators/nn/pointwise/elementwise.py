from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import broadcast_shape, require_same_type
from engine.operators.common.results import exact_values, is_set, result, same_picture, stored
from engine.primitives import Broadcast, Compare, IntegerPointwise
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    ConvertPolicy,
    DataType,
    ElementwiseDescriptor,
    LogicalOperation,
    Tensor,
    UnsupportedError,
)
from schemas.data_type import ALL_INTEGERS, REAL
from schemas.errors import one_of
from schemas.values import Array

OPERATIONS: dict[str, Callable[[Array, Array], Any]] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": np.divide,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "POWER": lambda a, b: np.power(a, b + np.zeros_like(a)),  # A lone ½ would mean sqrt.
    "ABS_DIFF": lambda a, b: abs(a - b),
    "PRELU": lambda a, b: np.where(a > 0, a, a * b),
    "SQUARED_DIFF": lambda a, b: (a - b) * (a - b),
    "FLOOR_DIV": lambda a, b: np.floor(a / b),
    "MOD": np.mod,
    "FMOD": np.fmod,
}

_DIVIDING: dict[str, Callable[[Array, Array], Any]] = {
    "FLOOR_DIV": lambda a, b: a // b,
    "MOD": lambda a, b: a % b,
    "FMOD": lambda a, b: np.sign(a) * (abs(a) % abs(b)),
    "DIV": lambda a, b: np.sign(a) * np.sign(b) * (abs(a) // abs(b)),
}
_ON_FLAGS = {
    "ADD": LogicalOperation.OR,
    "MAX": LogicalOperation.OR,
    "MUL": LogicalOperation.AND,
    "MIN": LogicalOperation.AND,
}


class Elementwise(Operator[ElementwiseDescriptor]):
    """Arithmetic on two tensors of one type, which broadcast as in NumPy.

    PRELU is a if a > 0, and else a·b. MIN and MAX pass NaN on. FLOOR_DIV is ⌊a / b⌋, and MOD is its remainder, which
    has the sign of b. FMOD's has that of a. Results on plain integers are exact, and then clamped or wrapped, and a
    division by zero gives 0; DIV and POWER do not take them. On BOOL, ADD and MAX mean or, and MUL and MIN mean and.
    """

    name = "elementwise"
    traits: ClassVar[tuple[Trait, ...]] = (
        Trait.POINTWISE,
        Trait.ANY_STORAGE,
        Trait.COMPUTES_IN_FLOATS,
        Trait.SCALES_CHANNELS,
        Trait.KEEPS_RANGE,
    )
    descriptor = ElementwiseDescriptor
    data_types: ClassVar[tuple[DataType, ...]] = (*REAL, *ALL_INTEGERS, DataType.BOOL)
    inputs = ("a", "b")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"a": {"data_type": "F32", "data": [[1, 2], [3, 4]]}, "b": {"data_type": "F32", "data": [10, 20]}},
        "descriptor": {"operation": "ADD"},
    }
    workloads = (
        (
            {"data_type": "F32", "shape": [1, 256, 56, 56]},
            {"operation": "ADD"},
            {"data_type": "F32", "shape": [1, 256, 56, 56]},
        ),
    )

    def infer(self, inputs: Infos, descriptor: ElementwiseDescriptor) -> Infos:
        a, b = inputs["a"], inputs["b"]
        require_same_type("b", b, "a", a)
        if a.data_type is DataType.BOOL and descriptor.operation not in _ON_FLAGS:
            raise UnsupportedError(
                f"BOOL takes {one_of(_ON_FLAGS)}, got {descriptor.operation}", "descriptor.operation"
            )
        if a.data_type in ALL_INTEGERS and descriptor.operation in ("DIV", "POWER"):
            raise UnsupportedError(
                f"{descriptor.operation} has no exact result in {a.data_type}; cast to F32", "descriptor.operation"
            )
        return {"output": same_picture(a, result(a, descriptor, broadcast_shape("b", b.shape, a.shape)))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ElementwiseDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        a, b, operation = inputs["a"], inputs["b"], OPERATIONS[descriptor.operation]
        if a.data_type is DataType.BOOL:
            return {"output": operation(is_set(a), is_set(b))}
        if a.data_type in ALL_INTEGERS:
            return {"output": _on_integers(a.array, b.array, descriptor)}
        return {"output": stored(operation(exact_values(a), exact_values(b)), outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ElementwiseDescriptor, outputs: Values) -> None:
        a, b, y = inputs["a"], inputs["b"], outputs["output"]
        operation, wrap = descriptor.operation, descriptor.convert_policy is ConvertPolicy.WRAP
        if a.info.data_type is DataType.BOOL:
            schedule.add(
                Compare(y, schedule.packed(a), schedule.packed(b), Broadcast.between(y, a, b), _ON_FLAGS[operation])
            )
        elif a.info.data_type in ALL_INTEGERS:
            schedule.add(
                IntegerPointwise(y, schedule.packed(a), schedule.packed(b), Broadcast.between(y, a, b), operation, wrap)
            )
        else:
            schedule.pointwise(y, [a, b], operation)


def _on_integers(a: Array, b: Array, descriptor: ElementwiseDescriptor) -> Array:
    """Python's own integers hold the results that 64 bits cannot."""
    name, limits = descriptor.operation, np.iinfo(a.dtype)
    is_narrow = all(int(x.min(initial=0)) > -(2**30) and int(x.max(initial=0)) < 2**30 for x in (a, b))
    first, second = (np.atleast_1d(x).astype(np.int64 if is_narrow else object) for x in (a, b))
    if name in _DIVIDING:
        exact = np.where(second == 0, 0, _DIVIDING[name](first, np.where(second == 0, 1, second)))
    else:
        exact = OPERATIONS[name](first, second)
    if descriptor.convert_policy is ConvertPolicy.SATURATE:
        return np.asarray(exact.clip(limits.min, min(limits.max, 2**62) if is_narrow else limits.max))
    return np.asarray(exact if is_narrow else (exact % 2**64).astype(np.uint64))
