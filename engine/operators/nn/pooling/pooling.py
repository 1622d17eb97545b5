from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_elements, require_rank
from engine.operators.common.results import exact_values, result, stored, stored_alike
from engine.operators.common.sliding import from_nhwc, nhwc_order, over_windows, slides, to_nhwc
from engine.operators.nn.pointwise.activation import SQRT
from engine.operators.nn.reductions.reduce import add_reduction
from engine.primitives import Pool, Slide
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from engine.program.traits import Trait
from schemas import (
    DataLayout,
    DataType,
    InvalidRequestError,
    PoolingDescriptor,
    PoolingType,
    ReductionOperation,
    Tensor,
    TensorInfo,
    UnsupportedError,
)
from schemas.data_type import REAL
from schemas.options import Precision

_OPERATIONS = {
    PoolingType.MAX: ReductionOperation.MAX,
    PoolingType.AVG: ReductionOperation.SUM,
    PoolingType.L2: ReductionOperation.SUM_SQUARE,
}


class Pooling(Operator[PoolingDescriptor]):
    """The maximum, Σx / d or √(Σx² / d) of each window, on rank 4.

    d counts the window's elements inside the padded input, or with `exclude_padding` inside the input. MAX ignores
    padding, which must be smaller than the window. A last window that would start past the input is dropped. Plain U8
    and S8 take MAX only.
    """

    name = "pooling"
    traits = (Trait.FOLLOWS_LAYOUT, Trait.ANY_STORAGE, Trait.COMPUTES_IN_FLOATS, Trait.KEEPS_RANGE)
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
            y = over_windows(y, axis, slide, kind is PoolingType.MAX)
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
        in_f16 = schedule.precision is Precision.F16 and x.info.data_type is y.info.data_type is DataType.F16
        if in_f16 or (kind is PoolingType.MAX and one_byte and stored_alike(x.info, y.info)):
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
