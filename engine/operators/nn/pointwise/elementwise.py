from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import broadcast_shape
from engine.operators.common.results import exact_values, result, same_picture, stored
from engine.primitives import Broadcast, IntegerPointwise
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import ConvertPolicy, DataType, ElementwiseDescriptor, InvalidRequestError, Tensor, UnsupportedError
from schemas.data_type import INTEGERS, REAL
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
}


class Elementwise(Operator[ElementwiseDescriptor]):
    """Arithmetic on two tensors of one type, which broadcast as in NumPy.

    PRELU is a if a > 0, and else a·b. MIN and MAX pass NaN on. Results on plain integers are exact, and then clamped or
    wrapped; DIV and POWER do not take them.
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
    data_types: ClassVar[tuple[DataType, ...]] = REAL + INTEGERS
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
        if b.data_type is not a.data_type:
            raise InvalidRequestError(f"expected {a.data_type}, as a is, got {b.data_type}", "inputs.b.data_type")
        if a.data_type in INTEGERS and descriptor.operation in ("DIV", "POWER"):
            raise UnsupportedError(
                f"{descriptor.operation} has no exact result in {a.data_type}; cast to F32", "descriptor.operation"
            )
        return {"output": same_picture(a, result(a, descriptor, broadcast_shape("b", b.shape, a.shape)))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ElementwiseDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        a, b, operation = inputs["a"], inputs["b"], OPERATIONS[descriptor.operation]
        if a.data_type in REAL:
            return {"output": stored(operation(exact_values(a), exact_values(b)), outputs["output"])}
        wide = np.uint64 if a.data_type == "U32" and descriptor.operation in ("MUL", "PRELU") else np.int64
        exact, limits = np.asarray(operation(a.array.astype(wide), b.array.astype(wide))), np.iinfo(a.array.dtype)
        return {
            "output": exact if descriptor.convert_policy is ConvertPolicy.WRAP else exact.clip(limits.min, limits.max)
        }

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ElementwiseDescriptor, outputs: Values) -> None:
        a, b, y = inputs["a"], inputs["b"], outputs["output"]
        if a.info.data_type in REAL:
            schedule.pointwise(y, [a, b], descriptor.operation)
            return
        broadcast = Broadcast.of(y.info.shape, [a.info.shape, b.info.shape])
        wrap = descriptor.convert_policy is ConvertPolicy.WRAP
        schedule.add(IntegerPointwise(y, schedule.packed(a), schedule.packed(b), broadcast, descriptor.operation, wrap))
