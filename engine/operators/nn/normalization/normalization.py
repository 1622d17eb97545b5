import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_rank
from engine.operators.common.results import exact_values, result, stored
from engine.operators.common.sliding import nhwc_order, over_windows
from engine.operators.nn.pointwise.activation import linear
from engine.primitives import Along, Pool, Slide
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from engine.program.traits import Trait
from schemas import (
    DataType,
    ElementwiseOperation,
    NormalizationDescriptor,
    NormType,
    ReductionOperation,
    Tensor,
    TensorInfo,
)
from schemas.data_type import REAL


class Normalization(Operator[NormalizationDescriptor]):
    """x / (kappa + c·Σx²)^beta over a centred window, on rank 4: local response normalization.

    c is `alpha`, divided by the elements of a whole window if `is_scaled`.
    """

    name = "normalization"
    traits = (Trait.FOLLOWS_LAYOUT, Trait.COMPUTES_IN_FLOATS)
    descriptor = NormalizationDescriptor
    data_types = REAL
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "F32", "shape": [1, 3, 1, 1], "data": [1, 2, 3]}},
        "descriptor": {"type": "CROSS_MAP", "norm_size": 3, "alpha": 0.3},
    }
    workloads = (({"data_type": "F32", "shape": [1, 96, 55, 55]}, {"type": "CROSS_MAP", "beta": 0.75}),)

    def infer(self, inputs: Infos, descriptor: NormalizationDescriptor) -> Infos:
        require_rank("input", inputs["input"], [4])
        return {"output": result(inputs["input"], descriptor, inputs["input"].shape)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: NormalizationDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x = exact_values(inputs["input"])
        sums = x * x
        for axis, slide in _neighbourhood(inputs["input"].info, descriptor).items() if x.size else ():
            sums = over_windows(sums, axis, slide, maximum=False)
        y = x * (descriptor.kappa + _coefficient(descriptor) * sums) ** np.full(x.shape, -descriptor.beta)
        return {"output": stored(y, outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: NormalizationDescriptor, outputs: Values) -> None:
        x, windows = schedule.as_f32(inputs["input"]), _neighbourhood(inputs["input"].info, descriptor)
        outer, _, inner = Along.of(x.info.shape, min(windows), max(windows))
        first, *second = windows.values()
        if second:
            geometry = outer, first, second[0], inner
        else:  # Whichever of the two axes leaves the longer rows.
            geometry = (outer, first, Slide.still(inner), 1) if inner > 1 else (1, Slide.still(outer), first, 1)
        sums = schedule.f32_beside(outputs["output"])
        schedule.add(Pool(x, sums, *geometry, ReductionOperation.SUM_SQUARE))
        stages = (
            linear(_coefficient(descriptor), descriptor.kappa),
            ElementwiseOperation.POWER,
            ElementwiseOperation.MUL,
        )
        schedule.pointwise(outputs["output"], [sums, schedule.constant(-descriptor.beta, DataType.F32), x], *stages)

    def work(self, inputs: Infos, descriptor: NormalizationDescriptor, outputs: Infos) -> int:
        elements = math.prod(slide.taps for slide in _neighbourhood(inputs["input"], descriptor).values())
        return inputs["input"].size * (8 + elements)

    def reference_cost(self, inputs: Infos, descriptor: NormalizationDescriptor, outputs: Infos) -> ReferenceCost:
        return ReferenceCost(turns=sum(slide.taps for slide in _neighbourhood(inputs["input"], descriptor).values()))


def _neighbourhood(x: TensorInfo, descriptor: NormalizationDescriptor) -> dict[int, Slide]:
    _, height, width, channel = nhwc_order(x.layout)
    axes = {NormType.IN_MAP_1D: [width], NormType.IN_MAP_2D: [height, width], NormType.CROSS_MAP: [channel]}
    reaches = {axis: min(descriptor.norm_size // 2, x.shape[axis]) for axis in axes[descriptor.type]}
    return {
        axis: Slide(x.shape[axis], x.shape[axis], 2 * reach + 1, 1, reach, reach) for axis, reach in reaches.items()
    }


def _coefficient(descriptor: NormalizationDescriptor) -> float:
    elements = descriptor.norm_size ** (2 if descriptor.type is NormType.IN_MAP_2D else 1)
    return float(descriptor.alpha / (elements if descriptor.is_scaled else 1))
