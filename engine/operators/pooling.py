"""Maxima, means and norms over windows."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operator import Infos, Operator, ReferenceCost, Values
from engine.operators.activation import SQRT, linear
from engine.operators.checks import require_elements, require_rank
from engine.operators.reductions import add_reduction
from engine.operators.results import exact_values, result, stored, stored_alike
from engine.operators.sliding import from_nhwc, nhwc_order, slides, tap_of, to_nhwc
from engine.primitives import Along, Pool, Slide
from engine.schedule import Schedule
from schemas import (
    DataLayout,
    DataType,
    ElementwiseOperation,
    InvalidRequestError,
    NormalizationDescriptor,
    NormType,
    PoolingDescriptor,
    PoolingType,
    ReductionOperation,
    Tensor,
    TensorInfo,
    UnsupportedError,
)
from schemas.data_type import REAL
from schemas.values import Array

_OPERATIONS = {
    PoolingType.MAX: ReductionOperation.MAX,
    PoolingType.AVG: ReductionOperation.SUM,
    PoolingType.L2: ReductionOperation.SUM_SQUARE,
}


class Pooling(Operator[PoolingDescriptor]):
    """The maximum, Σx / d or √(Σx² / d) of each window, on rank 4.

    d counts the window's cells inside the padded input, or with `exclude_padding` inside the input. MAX ignores
    padding, which must be smaller than the window. A last window that would start past the input is dropped. Plain U8
    and S8 take MAX only.
    """

    name = "pooling"
    descriptor = PoolingDescriptor
    data_types = (*REAL, DataType.U8, DataType.S8)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "F32", "shape": [1, 1, 2, 4], "data": [1, 2, 3, 4, 5, 6, 7, 8]}},
        "descriptor": {"pool_size": {"width": 2, "height": 2}, "pad_stride_info": {"stride_x": 2, "stride_y": 2}},
    }
    workloads = (({"data_type": "F32", "shape": [1, 112, 112, 64], "layout": "NHWC"}, example["descriptor"]),)

    def infer(self, inputs: Infos, descriptor: PoolingDescriptor) -> Infos:
        x = inputs["input"]
        require_rank("input", x, [4])
        require_elements("input", x)
        if x.data_type not in REAL and descriptor.pool_type is not PoolingType.MAX:
            raise UnsupportedError(f"{x.data_type} takes MAX only; send QASYMM8 with a scale", "descriptor.pool_type")
        items, _, _, channels = to_nhwc(x.shape, x.layout)
        rows, columns = _windows(x, descriptor)
        return {"output": result(x, descriptor, from_nhwc([items, rows.outputs, columns.outputs, channels], x.layout))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: PoolingDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, kind = inputs["input"], descriptor.pool_type
        y = exact_values(x) ** (2 if kind is PoolingType.L2 else 1)
        for axis, slide in zip(nhwc_order(x.layout)[1:3], _windows(x.info, descriptor), strict=True):
            y = _over_windows(y, axis, slide, kind is PoolingType.MAX)
            if kind is not PoolingType.MAX:
                starts = np.arange(slide.outputs) * slide.stride - slide.before
                low, high = (0, slide.size) if descriptor.exclude_padding else (-slide.before, slide.size + slide.after)
                y /= ((starts + slide.taps).clip(low, high) - starts.clip(low, high)).reshape((-1,) + (1,) * (3 - axis))
        return {"output": stored(np.sqrt(y) if kind is PoolingType.L2 else y, outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: PoolingDescriptor, outputs: Values) -> None:
        x, y, kind = inputs["input"], outputs["output"], descriptor.pool_type
        items, _, _, channels = to_nhwc(x.info.shape, x.info.layout)
        rows, columns = _windows(x.info, descriptor)
        if kind is PoolingType.L2:
            y = schedule.f32_beside(y)
        elif all(slide.taps == slide.size and not slide.before + slide.after for slide in (rows, columns)):
            operation = ReductionOperation.MEAN if kind is PoolingType.AVG else ReductionOperation.MAX
            return add_reduction(schedule, x, nhwc_order(x.info.layout)[1:3], operation, y)
        if x.info.layout is not DataLayout.NHWC:
            items, channels = items * channels, 1
        how = items, rows, columns, channels, _OPERATIONS[kind], kind is not PoolingType.MAX, descriptor.exclude_padding
        one_byte = x.info.itemsize == 1 and x.info.quantization_axis is None
        if kind is PoolingType.MAX and one_byte and stored_alike(x.info, y.info):
            return schedule.add(Pool(schedule.packed(x), y, *how))
        source = schedule.as_f32(x)
        with schedule.f32_for(y) as real:
            schedule.add(Pool(source, real, *how))
        if kind is PoolingType.L2:
            schedule.pointwise(outputs["output"], [y], SQRT)

    def work(self, inputs: Infos, descriptor: PoolingDescriptor, outputs: Infos) -> int:
        rows, columns = _windows(inputs["input"], descriptor)
        return inputs["input"].size + outputs["output"].size * rows.taps * columns.taps

    def reference_cost(self, inputs: Infos, descriptor: PoolingDescriptor, outputs: Infos) -> ReferenceCost:
        """It pools down the rows first, in the input's width."""
        x, (rows, columns) = inputs["input"], _windows(inputs["input"], descriptor)
        return ReferenceCost(x.size // rows.size * max(0, rows.outputs - rows.size), rows.taps + columns.taps)


class Normalization(Operator[NormalizationDescriptor]):
    """x / (kappa + c·Σx²)^beta over a centred window, on rank 4: local response normalization.

    c is `alpha`, divided by the cells of a whole window if `is_scaled`.
    """

    name = "normalization"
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
            sums = _over_windows(sums, axis, slide, maximum=False)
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
        cells = math.prod(slide.taps for slide in _neighbourhood(inputs["input"], descriptor).values())
        return inputs["input"].size * (8 + cells)

    def reference_cost(self, inputs: Infos, descriptor: NormalizationDescriptor, outputs: Infos) -> ReferenceCost:
        return ReferenceCost(turns=sum(slide.taps for slide in _neighbourhood(inputs["input"], descriptor).values()))


def _windows(x: TensorInfo, descriptor: PoolingDescriptor) -> list[Slide]:
    sizes = to_nhwc(x.shape, x.layout)[1:3]
    taps = sizes if descriptor.is_global_pooling or descriptor.pool_size is None else descriptor.pool_size.pair
    both = slides(sizes, taps, descriptor.pad_stride_info, "descriptor.pool_size")
    for slide in both:
        if (pad := max(slide.before, slide.after)) >= slide.taps:
            raise InvalidRequestError(
                f"expected padding smaller than the window's {slide.taps}, got {pad}", "descriptor.pad_stride_info"
            )
    return [s._replace(outputs=min(s.outputs, (s.before + s.size - 1) // s.stride + 1)) for s in both]


def _neighbourhood(x: TensorInfo, descriptor: NormalizationDescriptor) -> dict[int, Slide]:
    _, height, width, channel = nhwc_order(x.layout)
    axes = {NormType.IN_MAP_1D: [width], NormType.IN_MAP_2D: [height, width], NormType.CROSS_MAP: [channel]}
    reaches = {axis: min(descriptor.norm_size // 2, x.shape[axis]) for axis in axes[descriptor.type]}
    return {
        axis: Slide(x.shape[axis], x.shape[axis], 2 * reach + 1, 1, reach, reach) for axis, reach in reaches.items()
    }


def _coefficient(descriptor: NormalizationDescriptor) -> float:
    cells = descriptor.norm_size ** (2 if descriptor.type is NormType.IN_MAP_2D else 1)
    return float(descriptor.alpha / (cells if descriptor.is_scaled else 1))


def _over_windows(x: Array, axis: int, slide: Slide, maximum: bool) -> Array:
    useful = range(
        max(0, slide.before - (slide.outputs - 1) * slide.stride), min(slide.taps, slide.before + slide.size)
    )
    return reduce(
        np.maximum if maximum else np.add, (tap_of(x, axis, slide, tap, -np.inf if maximum else 0) for tap in useful)
    )
