from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_one_per_axis, require_one_scale
from engine.operators.common.quantization import quantized
from engine.operators.common.results import rearranged
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    DataType,
    InvalidRequestError,
    PadDescriptor,
    PaddingMode,
    RoundingPolicy,
    Tensor,
    TensorInfo,
)
from schemas.data_type import QUANTIZED
from schemas.values import Array, stored_as


class Pad(Operator[PadDescriptor]):
    """Adds a constant, or the tensor's mirror image, before and after each axis."""

    name = "pad"
    traits = (Trait.MOVES_ONLY,)
    per_axis_fields = ("pad_list",)
    descriptor = PadDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "U8", "data": [1, 2, 3]}},
        "descriptor": {"pad_list": [[2, 1]], "mode": "REFLECT"},
    }
    workloads = (({"data_type": "F32", "shape": [1, 64, 112, 112]}, {"pad_list": [[0, 0], [0, 0], [1, 1], [1, 1]]}),)

    def infer(self, inputs: Infos, descriptor: PadDescriptor) -> Infos:
        x, pads = inputs["input"], descriptor.pad_list
        require_one_per_axis("pad_list", pads, x)
        require_one_scale("input", x, but_along=[axis for axis, pad in enumerate(pads) if pad == (0, 0)])
        if descriptor.mode is PaddingMode.CONSTANT:
            _filler(x, descriptor.value)
        for size, pad in zip(x.shape, pads, strict=True):
            most = max(0, size - (descriptor.mode is PaddingMode.REFLECT))
            if descriptor.mode is not PaddingMode.CONSTANT and max(pad) > most:
                raise InvalidRequestError(
                    f"{descriptor.mode} can add at most {most} to an axis of {size}, got {max(pad)}",
                    "descriptor.pad_list",
                )
        return {"output": rearranged(x, [size + sum(pad) for size, pad in zip(x.shape, pads, strict=True)])}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: PadDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x = inputs["input"]
        if descriptor.mode is not PaddingMode.CONSTANT and x.shape:
            return {
                "output": np.pad(
                    x.array, descriptor.pad_list, "reflect" if descriptor.mode == "REFLECT" else "symmetric"
                )
            }
        y = np.full(outputs["output"].shape, _filler(x.info, descriptor.value) if x.shape else x.array)
        y[
            tuple(slice(before, before + size) for size, (before, _) in zip(x.shape, descriptor.pad_list, strict=True))
        ] = x.array
        return {"output": y}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: PadDescriptor, outputs: Values) -> None:
        x, pads = schedule.strided(inputs["input"]), descriptor.pad_list
        # grown[n] is the part of the output that is whole along the axes from n on.
        grown = [View.of(outputs["output"])]
        for axis, (size, (before, _)) in enumerate(zip(x.info.shape, pads, strict=True)):
            grown.append(grown[-1].sliced(axis, range(before, before + size)))
        schedule.copy(View.of(x), grown[-1])
        for axis in reversed(range(x.info.rank)):
            start, end = pads[axis][0], pads[axis][0] + x.info.shape[axis]
            skip = descriptor.mode is PaddingMode.REFLECT
            for rim, mirror in (range(start), 2 * start - 1 + skip), (range(end, end + pads[axis][1]), end - 1 - skip):
                target = grown[axis].sliced(axis, rim)
                if descriptor.mode is not PaddingMode.CONSTANT:
                    schedule.copy(grown[axis].sliced(axis, range(mirror, mirror - len(rim), -1)), target)
                elif rim:
                    filler = _filler(x.info, descriptor.value)
                    schedule.copy(
                        View.of(schedule.constant(filler, DataType.of(filler.dtype))).broadcast(target.shape), target
                    )


def _filler(x: TensorInfo, value: float) -> Array:
    """The stored values for the real `value`, shaped to broadcast over `x`."""
    if x.data_type in QUANTIZED:
        with np.errstate(over="ignore"):
            return quantized(np.array(value, np.float32), x, RoundingPolicy.TO_NEAREST_EVEN).astype(x.data_type.dtype)
    try:
        return stored_as(np.array(value), x.data_type)
    except InvalidRequestError:
        raise InvalidRequestError(
            f"expected a value that {x.data_type} can hold, got {value:g}", "descriptor.value"
        ) from None
