import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine import primitives
from engine.operators.common.checks import require_elements
from engine.operators.common.pictures import (
    GREY_FRAME,
    clear_rims,
    example_of,
    inner_area,
    inner_region,
    neighbours,
    picture,
    require_addressable,
    require_alike,
    require_grey,
    require_pixels,
    rounded,
    with_rim,
)
from engine.operators.vision.filters.filters import correlated
from engine.primitives import Canny
from engine.primitives.filters import sobel
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    BorderMode,
    CannyEdgeDescriptor,
    DataType,
    MagnitudeDescriptor,
    MagnitudeType,
    PhaseDescriptor,
    PhaseType,
    Tensor,
    TensorInfo,
    ThresholdDescriptor,
    ThresholdType,
)
from schemas.values import Array

_GRADIENTS: dict[str, Any] = {
    "inputs": {"x": {"data_type": "S16", "data": [[3, 0, -5]]}, "y": {"data_type": "S16", "data": [[4, 2, 0]]}}
}
_GRADIENT_FRAME = GREY_FRAME | {"data_type": "S16", "values": (-1020, 1020)}


class Threshold(Operator[ThresholdDescriptor]):
    """Gives each byte one of two values."""

    name = "threshold"
    descriptor = ThresholdDescriptor
    data_types = (DataType.U8,)
    example: ClassVar[dict[str, Any]] = example_of([[10, 100, 101, 250]], {"threshold": 100})
    workloads = ((GREY_FRAME, {"threshold": 100}),)

    def infer(self, inputs: Infos, descriptor: ThresholdDescriptor) -> Infos:
        x = inputs["input"]
        require_pixels("input", x)
        return {"output": picture(x, region=x.valid_region)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ThresholdDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x = inputs["input"].array
        true = (
            x > descriptor.threshold
            if descriptor.type is ThresholdType.BINARY
            else (descriptor.threshold <= x) & (x <= (descriptor.upper or 0))
        )
        return {"output": with_rim(np.where(true, descriptor.true_value, descriptor.false_value), outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ThresholdDescriptor, outputs: Values) -> None:
        binary, y = descriptor.type is ThresholdType.BINARY, outputs["output"]
        low, high = descriptor.threshold + binary, 255 if binary else descriptor.upper or 0
        inside = (low, high, descriptor.true_value) if low <= high else (0, 255, descriptor.false_value)
        schedule.add(primitives.Threshold(schedule.packed(inputs["input"]), y, *inside, descriptor.false_value))
        clear_rims(schedule, y)


class Magnitude(Operator[MagnitudeDescriptor]):
    """|x| + |y|, or √(x² + y²) within 1 of the rounded root. It has the inputs' type, and saturates."""

    name = "magnitude"
    traits = (Trait.FIXED_POINT,)
    descriptor = MagnitudeDescriptor
    data_types = (DataType.S16, DataType.S32)
    inputs = ("x", "y")
    example: ClassVar[dict[str, Any]] = _GRADIENTS
    workloads = ((_GRADIENT_FRAME, {}, _GRADIENT_FRAME),)

    def infer(self, inputs: Infos, descriptor: MagnitudeDescriptor) -> Infos:
        return _of_gradients(inputs, inputs["x"].data_type)

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: MagnitudeDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        (x, y), info = (inputs[name].array.astype(np.float64) for name in "xy"), outputs["output"]
        length = rounded(np.hypot(x, y)) if descriptor.type is MagnitudeType.L2NORM else abs(x) + abs(y)
        return {"output": with_rim(length.clip(max=np.iinfo(info.data_type.dtype).max), info)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: MagnitudeDescriptor, outputs: Values) -> None:
        x, y = (schedule.packed(inputs[name]) for name in "xy")
        schedule.add(primitives.Magnitude(x, y, outputs["output"], descriptor.type is MagnitudeType.L2NORM))
        clear_rims(schedule, outputs["output"])


class Phase(Operator[PhaseDescriptor]):
    """The angle atan2(y, x) as U8, within 1 of the rounded one. It is 0 where both are."""

    name = "phase"
    traits = (Trait.FIXED_POINT,)
    descriptor = PhaseDescriptor
    data_types = (DataType.S16, DataType.S32)
    inputs = ("x", "y")
    example: ClassVar[dict[str, Any]] = _GRADIENTS
    workloads = ((_GRADIENT_FRAME, {}, _GRADIENT_FRAME),)

    def infer(self, inputs: Infos, descriptor: PhaseDescriptor) -> Infos:
        return _of_gradients(inputs, DataType.U8)

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: PhaseDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        degrees = np.degrees(np.arctan2(*(inputs[name].array.astype(np.float64) for name in "yx")))
        steps = rounded(degrees * 256 / 360) % 256 if descriptor.type is PhaseType.SIGNED else rounded(degrees) % 180
        return {"output": with_rim(steps, outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: PhaseDescriptor, outputs: Values) -> None:
        x, y = (schedule.packed(inputs[name]) for name in "xy")
        schedule.add(primitives.Phase(x, y, outputs["output"], descriptor.type is PhaseType.UNSIGNED))
        clear_rims(schedule, outputs["output"])


class CannyEdge(Operator[CannyEdgeDescriptor]):
    """255 on edges, and 0 elsewhere.

    A pixel is a candidate if the norm of its SOBEL gradient exceeds `lower_threshold`, and that of both neighbours in
    the gradient's direction, to the nearest 45°. It may equal its right or its lower one. Candidates above
    `upper_threshold` are edges, and so are all that touch an edge. The rim under UNDEFINED is `gradient_size` // 2 + 1.
    """

    name = "canny_edge"
    descriptor = CannyEdgeDescriptor
    data_types = (DataType.U8,)
    example: ClassVar[dict[str, Any]] = example_of(
        3 * [[0, 0, 90, 90]], {"upper_threshold": 200, "lower_threshold": 100, "border_mode": "REPLICATE"}
    )
    workloads = ((GREY_FRAME, {"upper_threshold": 900, "lower_threshold": 700}),)

    def infer(self, inputs: Infos, descriptor: CannyEdgeDescriptor) -> Infos:
        x = inputs["input"]
        require_grey("input", x)
        require_addressable("input", x)
        return {"output": picture(x, region=inner_region(x, 2 * [_reach(descriptor)], descriptor))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: CannyEdgeDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        gx, gy = (
            correlated(inputs["input"].array, matrix, descriptor.outside) for matrix in sobel(descriptor.gradient_size)
        )
        size = gx**2 + gy**2 if descriptor.norm_type is MagnitudeType.L2NORM else abs(gx) + abs(gy)
        direction, beside = rounded(np.arctan2(gy, gx) * 4 / np.pi) % 4, neighbours(size)
        peak = np.zeros(size.shape, bool)
        for eighths, (dy, dx) in enumerate([(0, 1), (1, 1), (1, 0), (1, -1)]):
            may_tie = not (dy and dx)
            peak |= (direction == eighths) & (size > beside[-dy, -dx]) & (size + may_tie > beside[dy, dx])
        lower, upper = _thresholds(descriptor)
        candidates = with_rim(peak & (size > lower), outputs["output"])
        return {"output": 255 * _connected(candidates, candidates & (size > upper))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: CannyEdgeDescriptor, outputs: Values) -> None:
        x, euclidean = inputs["input"], descriptor.norm_type is MagnitudeType.L2NORM
        area = inner_area(x.info, _reach(descriptor), descriptor.border_mode is BorderMode.UNDEFINED)
        schedule.add(
            Canny(
                x,
                outputs["output"],
                descriptor.gradient_size,
                euclidean,
                *_thresholds(descriptor),
                area,
                descriptor.outside,
            )
        )

    def work(self, inputs: Infos, descriptor: CannyEdgeDescriptor, outputs: Infos) -> int:
        return 12 * descriptor.gradient_size * inputs["input"].size


def _of_gradients(inputs: Infos, data_type: DataType) -> Infos:
    require_elements("x", inputs["x"])
    require_alike(inputs, "x", "y")
    region = inputs["x"].valid_region or inputs["y"].valid_region
    return {"output": TensorInfo(data_type=data_type, shape=inputs["x"].shape, valid_region=region)}


def _reach(descriptor: CannyEdgeDescriptor) -> int:
    return descriptor.gradient_size // 2 + 1


def _thresholds(descriptor: CannyEdgeDescriptor) -> tuple[int, int]:
    """Whole numbers that split the whole sizes, or their squares, alike."""
    power = 2 if descriptor.norm_type is MagnitudeType.L2NORM else 1
    lower, upper = (
        min(math.floor(Fraction(x) ** power), 2**52) for x in (descriptor.lower_threshold, descriptor.upper_threshold)
    )
    return lower, upper


def _connected(candidates: Array, seeds: Array) -> Array:
    waiting, stride = np.pad(candidates, 1), candidates.shape[1] + 2
    steps = np.add.outer([-stride, 0, stride], [-1, 0, 1]).ravel()
    front = np.flatnonzero(np.pad(seeds, 1))
    while front.size:
        waiting.flat[front] = False
        around = np.add.outer(front, steps).ravel()
        front = np.unique(around[waiting.flat[around]])
    return np.asarray(candidates & ~waiting[1:-1, 1:-1])
