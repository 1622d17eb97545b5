import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.numerics.taps import nearest_between
from engine.operators.common.pictures import (
    GREY_FRAME,
    RGB_FRAME,
    bordered,
    clear_rims,
    example_of,
    in_rows,
    inner_region,
    picture,
    require_addressable,
    require_pixels,
    with_rim,
)
from engine.primitives import Correlate, Rank, Value
from engine.primitives.filters import binomials, sobel, sobel_type
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from schemas import (
    DataType,
    FilterDescriptor,
    FilterKernel,
    GaussianPyramidDescriptor,
    GradientDescriptor,
    GradientKernel,
    NonLinearFilterDescriptor,
    PyramidScale,
    Tensor,
)
from schemas.values import Array

_SPOT = [[0, 0, 0, 0], [0, 160, 0, 0], [0, 0, 0, 0]]
_REPLICATE = {"border_mode": "REPLICATE"}


class Filter(Operator[FilterDescriptor]):
    """Correlates each channel with a matrix, with no flip. The sum is divided exactly, toward zero, and saturates."""

    name = "filter"
    descriptor = FilterDescriptor
    data_types = (DataType.U8,)
    example: ClassVar[dict[str, Any]] = example_of(_SPOT, {"kernel": "GAUSSIAN"} | _REPLICATE)
    workloads = (
        (GREY_FRAME, {"kernel": "GAUSSIAN"} | _REPLICATE),
        (RGB_FRAME, {"kernel": "BOX", "size": 5} | _REPLICATE),
    )

    def infer(self, inputs: Infos, descriptor: FilterDescriptor) -> Infos:
        x = inputs["input"]
        require_pixels("input", x)
        region = inner_region(x, [side // 2 for side in _weights(descriptor)[0].shape], descriptor)
        return {"output": picture(x, descriptor.data_type, region)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: FilterDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        matrix, divisor = _weights(descriptor)
        sums, limits = (
            correlated(inputs["input"].array, matrix, descriptor.outside),
            np.iinfo(descriptor.data_type.dtype),
        )
        return {
            "output": with_rim((np.sign(sums) * (abs(sums) // divisor)).clip(limits.min, limits.max), outputs["output"])
        }

    def lower(self, schedule: Schedule, inputs: Values, descriptor: FilterDescriptor, outputs: Values) -> None:
        (matrix, divisor), y = _weights(descriptor), outputs["output"]
        schedule.add(Correlate(in_rows(schedule, inputs["input"]), (y,), (matrix,), descriptor.outside, divisor))
        clear_rims(schedule, y)

    def work(self, inputs: Infos, descriptor: FilterDescriptor, outputs: Infos) -> int:
        return outputs["output"].size * _weights(descriptor)[0].size


class Gradient(Operator[GradientDescriptor]):
    """The derivatives `x` and `y` of each channel, undivided: S16, or S32 at size 7.

    `x` correlates rows with −1 0 1, −1 −2 0 2 1 or −1 −4 −5 0 5 4 1, and columns with binomial weights, or 3 10 3 for
    SCHARR. `y` is its transpose.
    """

    name = "gradient"
    descriptor = GradientDescriptor
    data_types = (DataType.U8,)
    example: ClassVar[dict[str, Any]] = example_of(_SPOT, _REPLICATE)
    workloads = ((GREY_FRAME, _REPLICATE),)

    def infer(self, inputs: Infos, descriptor: GradientDescriptor) -> Infos:
        x, size = inputs["input"], descriptor.size
        require_pixels("input", x)
        region = inner_region(x, 2 * [size // 2], descriptor)
        return dict.fromkeys("xy", picture(x, sobel_type(size), region))

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: GradientDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {
            name: with_rim(correlated(inputs["input"].array, matrix, descriptor.outside), outputs[name])
            for name, matrix in zip("xy", derivatives(descriptor), strict=True)
        }

    def lower(self, schedule: Schedule, inputs: Values, descriptor: GradientDescriptor, outputs: Values) -> None:
        targets = outputs["x"], outputs["y"]
        schedule.add(
            Correlate(in_rows(schedule, inputs["input"]), targets, derivatives(descriptor), descriptor.outside)
        )
        clear_rims(schedule, *targets)

    def work(self, inputs: Infos, descriptor: GradientDescriptor, outputs: Infos) -> int:
        return 4 * descriptor.size * inputs["input"].size


class NonLinearFilter(Operator[NonLinearFilterDescriptor]):
    """The median, least or greatest value under a mask, in each channel. The median of n values is sorted[n // 2]."""

    name = "non_linear_filter"
    descriptor = NonLinearFilterDescriptor
    data_types = (DataType.U8,)
    example: ClassVar[dict[str, Any]] = example_of(_SPOT, {"function": "MAX", "pattern": "CROSS"} | _REPLICATE)
    workloads = (
        (GREY_FRAME, {"function": "MEDIAN"} | _REPLICATE),
        (GREY_FRAME, {"function": "MAX", "mask_size": 5} | _REPLICATE),
    )

    def infer(self, inputs: Infos, descriptor: NonLinearFilterDescriptor) -> Infos:
        x = inputs["input"]
        require_pixels("input", x)
        return {"output": picture(x, region=inner_region(x, 2 * [descriptor.mask_size // 2], descriptor))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: NonLinearFilterDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, side, elements = inputs["input"].array, descriptor.mask_size, np.array(descriptor.elements)
        windows = np.lib.stride_tricks.sliding_window_view(
            bordered(x, 2 * [side // 2], descriptor.outside), (side, side), (0, 1)
        )
        rank = {"MIN": 0, "MEDIAN": len(elements) // 2, "MAX": -1}[descriptor.function]
        result = np.empty_like(x)
        for target, row in zip(result, windows, strict=True):
            target[...] = np.sort(row[..., elements[:, 0], elements[:, 1]], kind="stable")[..., rank]
        return {"output": with_rim(result, outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: NonLinearFilterDescriptor, outputs: Values) -> None:
        x, y = in_rows(schedule, inputs["input"]), outputs["output"]
        schedule.add(Rank(x, y, descriptor.function, descriptor.mask_size, descriptor.elements, descriptor.outside))
        clear_rims(schedule, y)

    def work(self, inputs: Infos, descriptor: NonLinearFilterDescriptor, outputs: Infos) -> int:
        return inputs["input"].size * len(descriptor.elements) * (4 if descriptor.function == "MEDIAN" else 1)

    def reference_cost(self, inputs: Infos, descriptor: NonLinearFilterDescriptor, outputs: Infos) -> ReferenceCost:
        """It sorts the windows of one row at a time, as bytes, in an image with a border."""
        x, side = inputs["input"], descriptor.mask_size
        row = x.size // x.shape[0]
        return ReferenceCost(row * (len(descriptor.elements) + side) // 8, x.shape[0])


class GaussianPyramid(Operator[GaussianPyramidDescriptor]):
    """`level0` is the input. Each next level is the last through a 5×5 GAUSSIAN `filter` and a nearest `scale`.

    HALF takes a side n to (n + 1) // 2. Under ORB, level 4j + k has ⌈side of level 4j × 2^(−k/4)⌉. UNDEFINED reads as
    REPLICATE.
    """

    name = "gaussian_pyramid"
    descriptor = GaussianPyramidDescriptor
    data_types = (DataType.U8,)
    example: ClassVar[dict[str, Any]] = example_of(_SPOT, {"num_levels": 2})
    workloads = ((GREY_FRAME, {"num_levels": 4}),)

    def infer(self, inputs: Infos, descriptor: GaussianPyramidDescriptor) -> Infos:
        x = inputs["input"]
        require_pixels("input", x)
        require_addressable("input", x)
        period, sizes = 1 if descriptor.scale is PyramidScale.HALF else 4, [x.shape[:2]]
        for level in range(descriptor.num_levels - 1):
            factor = 2 ** -((level % period + 1) / period)
            sizes.append(tuple(math.ceil(side * factor) for side in sizes[level - level % period]))
        return {f"level{n}": picture(x).replace(shape=(*size, *x.shape[2:])) for n, size in enumerate(sizes)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: GaussianPyramidDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        levels = [inputs["input"].array]
        for info in list(outputs.values())[1:]:
            levels.append(shrunk(levels[-1], info.shape, descriptor.outside))
        return dict(zip(outputs, levels, strict=True))

    def lower(self, schedule: Schedule, inputs: Values, descriptor: GaussianPyramidDescriptor, outputs: Values) -> None:
        schedule.copy(View.of(inputs["input"]), outputs["level0"])
        for source, target in pairwise(outputs.values()):
            schedule.add(shrinking(source, target, descriptor.outside))

    def work(self, inputs: Infos, descriptor: GaussianPyramidDescriptor, outputs: Infos) -> int:
        return 10 * sum(level.size for level in outputs.values())


def correlated(pixels: Array, matrix: Array, outside: int | None) -> Array:
    height, width = pixels.shape[:2]
    padded = bordered(pixels, [side // 2 for side in matrix.shape], outside).astype(np.int64)
    sums = np.zeros(pixels.shape, np.int64)
    for y, x in np.argwhere(matrix):
        sums += matrix[y, x] * padded[y : y + height, x : x + width]
    return sums


def derivatives(descriptor: GradientDescriptor) -> tuple[Array, Array]:
    scharr = np.outer([3, 10, 3], [-1, 0, 1])
    return (scharr, scharr.T) if descriptor.kernel is GradientKernel.SCHARR else sobel(descriptor.size)


def shrunk(pixels: Array, shape: Sequence[int], outside: int | None) -> Array:
    """The next level of a pyramid."""
    matrix = _gaussian(5)
    return np.asarray(
        correlated(pixels, matrix, outside)[np.ix_(*nearest_between(pixels.shape, shape))] // matrix.sum(), np.uint8
    )


def shrinking(source: Value, target: Value, outside: int | None) -> Correlate:
    """The primitive that makes the next level of a pyramid."""
    matrix = _gaussian(5)
    return Correlate(source, (target,), (matrix,), outside, int(matrix.sum()), shrinks=True)


def _gaussian(size: int) -> Array:
    return np.outer(binomials(size), binomials(size))


def _weights(descriptor: FilterDescriptor) -> tuple[Array, int]:
    """The matrix and its divisor."""
    size = descriptor.size or 3
    if descriptor.matrix:
        matrix = np.array(descriptor.matrix)
    else:
        matrix = _gaussian(size) if descriptor.kernel is FilterKernel.GAUSSIAN else np.ones((size, size), np.int64)
    return matrix, descriptor.scale or max(1, abs(int(matrix.sum())))
