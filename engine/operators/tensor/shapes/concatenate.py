from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import axis_of, require_operand, require_same_type, require_stored_alike
from engine.operators.common.results import exact_values, rearranged, result, stored, stored_alike
from engine.operators.tensor.shapes.examples import MAPS
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    ConcatenateDescriptor,
    DataLayout,
    DataType,
    InvalidRequestError,
    StackDescriptor,
    Tensor,
    TensorInfo,
    UnsupportedError,
)
from schemas.data_type import QUANTIZED
from schemas.descriptors.shapes import MAX_PARTS
from schemas.layout import resolve_axis


class Concatenate(Operator[ConcatenateDescriptor]):
    """Joins `input0`, `input1` and so on, which share a type, along one axis. Those that need it are requantized."""

    name = "concatenate"
    traits = (Trait.ANY_STORAGE, Trait.KEEPS_RANGE)
    axis_fields = ("axis",)
    descriptor = ConcatenateDescriptor
    data_types = tuple(DataType)
    inputs = ("input0",)
    optional_inputs = tuple(f"input{index}" for index in range(1, MAX_PARTS))
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input0": {"data_type": "U8", "data": [1, 2]}, "input1": {"data_type": "U8", "data": [3]}},
        "descriptor": {"axis": 0},
    }
    workloads = (
        ({"data_type": "F32", "shape": [1, 64, 80, 80]}, {"axis": 1}, {"data_type": "F32", "shape": [1, 64, 80, 80]}),
    )

    def infer(self, inputs: Infos, descriptor: ConcatenateDescriptor) -> Infos:
        first, axis = inputs["input0"], axis_of(inputs["input0"], descriptor.axis)
        for name in _names(inputs):
            require_same_type(name, x := inputs[name], "input0", first)
            if x.rank != first.rank or _resized(x, axis, 0) != _resized(first, axis, 0):
                raise InvalidRequestError(
                    f"expected {list(first.shape)} but for axis {axis}, got {list(x.shape)}", f"inputs.{name}.shape"
                )
        y = result(first, descriptor, _resized(first, axis, sum(x.shape[axis] for x in inputs.values())))
        if y.quantization_axis == axis:
            raise UnsupportedError(
                "the scale and offset may not vary along the joined axis", "descriptor.output_quantization"
            )
        return {"output": y}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ConcatenateDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        y, parts = outputs["output"], []
        for x in (inputs[name] for name in _names(inputs)):
            if x.data_type is y.data_type and y.data_type not in QUANTIZED:
                parts.append(x.array)
                continue
            part = rearranged(y, x.shape)
            parts.append(x.array if stored_alike(x.info, part) else stored(exact_values(x), part))
        return {"output": np.concatenate(parts, axis_of(inputs["input0"].info, descriptor.axis))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ConcatenateDescriptor, outputs: Values) -> None:
        y, axis, start = outputs["output"], axis_of(inputs["input0"].info, descriptor.axis), 0
        for x in (schedule.strided(inputs[name]) for name in _names(inputs)):
            part = rearranged(y.info, x.info.shape)
            if x.info.size and not stored_alike(x.info, part):
                x = schedule.pointwise(schedule.temporary_of(part, x), [x])
            schedule.copy(View.of(x), View.of(y).sliced(axis, range(start, start := start + part.shape[axis])))


class Stack(Operator[StackDescriptor]):
    """Joins `input0`, `input1` and so on along a new axis. They share a shape, and are stored alike."""

    name = "stack"
    descriptor = StackDescriptor
    data_types = tuple(DataType)
    inputs = Concatenate.inputs
    optional_inputs = Concatenate.optional_inputs
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input0": {"data_type": "U8", "data": [1, 2]}, "input1": {"data_type": "U8", "data": [3, 4]}},
        "descriptor": {"axis": 1},
    }
    workloads = ((MAPS, {}, MAPS),)

    def infer(self, inputs: Infos, descriptor: StackDescriptor) -> Infos:
        first = inputs["input0"]
        for name in _names(inputs):
            require_stored_alike(name, inputs[name], "input0", first)
            require_operand(name, inputs[name], [first.data_type], first.shape, "as input0 is")
        axis = resolve_axis(descriptor.axis, first.rank + 1, DataLayout.UNKNOWN, "descriptor.axis")
        return {"output": rearranged(first, (*first.shape[:axis], len(inputs), *first.shape[axis:]))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: StackDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": np.stack([inputs[name].array for name in _names(inputs)], descriptor.axis)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: StackDescriptor, outputs: Values) -> None:
        y = outputs["output"]
        for index, name in enumerate(_names(inputs)):
            part = View.of(y).sliced(descriptor.axis, range(index, index + 1))
            schedule.copy(View.reshaped(schedule.packed(inputs[name]), part.shape), part)


def _names(inputs: Mapping[str, Any]) -> list[str]:
    names = [f"input{index}" for index in range(len(inputs))]
    if missing := [name for name in names if name not in inputs]:
        raise InvalidRequestError("a later input came, and this one did not", f"inputs.{missing[0]}")
    return names


def _resized(x: TensorInfo, axis: int, size: int) -> tuple[int, ...]:
    return (*x.shape[:axis], size, *x.shape[axis + 1 :])
