from collections.abc import Mapping
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from engine.operators.common.checks import require_one_per_axis
from engine.operators.common.results import rearranged
from engine.operators.tensor.shapes.examples import MAPS, SIX
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    DataType,
    InvalidRequestError,
    SliceDescriptor,
    Tensor,
)


class Slice(Operator[SliceDescriptor]):
    """NumPy's `start:end:stride` on each axis, with negative and out-of-range values."""

    name = "slice"
    traits = (Trait.MOVES_ONLY,)
    per_axis_fields = ("starts", "ends", "strides")
    descriptor = SliceDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {"inputs": SIX, "descriptor": {"starts": [0, 1], "ends": [2, 3]}}
    workloads = ((MAPS, {"starts": [0, 0, 8, 8], "ends": [1, 64, -8, -8]}),)

    def infer(self, inputs: Infos, descriptor: SliceDescriptor) -> Infos:
        x = inputs["input"]
        for field, entries in descriptor:
            if entries is not None:
                require_one_per_axis(field, entries, x)
        if 0 in (descriptor.strides or ()):
            raise InvalidRequestError("a stride may not be 0", "descriptor.strides")
        parts = _slices(descriptor)
        shape = [len(range(size)[part]) for size, part in zip(x.shape, parts, strict=True)]
        if x.quantization is None or (axis := x.quantization_axis) is None:
            return {"output": rearranged(x, shape)}
        lists = {name: getattr(x.quantization, name) for name in ("scale", "offset")}
        quantization = {name: values[parts[axis]] or values[:1] for name, values in lists.items()}
        return {"output": rearranged(x, shape, quantization=quantization | {"axis": axis})}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: SliceDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": inputs["input"].array[_slices(descriptor)]}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: SliceDescriptor, outputs: Values) -> None:
        view = View.of(schedule.strided(inputs["input"]))
        for axis, part in enumerate(_slices(descriptor)):
            view = view.sliced(axis, range(view.shape[axis])[part])
        schedule.copy(view, outputs["output"])


def _slices(descriptor: SliceDescriptor) -> tuple[slice, ...]:
    return tuple(map(slice, descriptor.starts, descriptor.ends, descriptor.strides or [1] * len(descriptor.starts)))
