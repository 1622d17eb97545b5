from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.numerics.taps import cubic
from engine.operators.common.checks import require_elements, require_operand, require_rank
from engine.operators.common.pictures import require_addressable
from engine.operators.common.results import exact_values, rearranged
from engine.operators.common.sliding import channels_last, from_nhwc, nhwc_order, to_nhwc
from engine.primitives import SampleGrid
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from schemas import GridPadding, GridSampleDescriptor, InterpolationPolicy, Tensor
from schemas.data_type import FLOATS
from schemas.values import Array

_FARTHEST = 2.0**22
"""The greatest position, in pixels, so that F32 tells each pixel from its neighbours."""


class GridSample(Operator[GridSampleDescriptor]):
    """Reads rank-4 maps at the positions of `grid`, as PyTorch's `grid_sample` does.

    `grid` is [N, H, W, 2] and holds x and y, with −1 and 1 at the edges of the maps. The result has that height and
    width. NEAREST_NEIGHBOR rounds ties to even, and BICUBIC has the coefficient −0.75. NaN counts as far before the
    map.
    """

    name = "grid_sample"
    descriptor = GridSampleDescriptor
    data_types = FLOATS
    inputs = ("input", "grid")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "input": {"data_type": "F32", "shape": [1, 1, 2, 2], "data": [1, 2, 3, 4]},
            "grid": {"data_type": "F32", "shape": [1, 1, 2, 2], "data": [0, 0, 0.5, -0.5]},
        }
    }
    workloads = (
        (
            {"data_type": "F32", "shape": [8, 80, 80, 32], "layout": "NHWC"},
            {},
            {"data_type": "F32", "shape": [8, 300, 4, 2]},
        ),
    )

    def infer(self, inputs: Infos, descriptor: GridSampleDescriptor) -> Infos:
        x, grid = inputs["input"], inputs["grid"]
        require_rank("input", x, [4])
        require_elements("input", x)
        items, height, width, channels = to_nhwc(x.shape, x.layout)
        require_addressable("input", x, (height, width))
        require_rank("grid", grid, [4])
        require_operand("grid", grid, FLOATS, (items, *grid.shape[1:3], 2), "x and y for each result of each item")
        return {"output": rearranged(x, from_nhwc((*grid.shape[:3], channels), x.layout))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: GridSampleDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        layout, grid = inputs["input"].info.layout, inputs["grid"].array.astype(np.float32)
        x = exact_values(inputs["input"]).transpose(nhwc_order(layout))
        items, y = np.arange(len(x))[:, None, None], np.zeros((*grid.shape[:3], x.shape[3]))
        columns = _taps(grid[..., 0], x.shape[2], descriptor)
        for row, down in _taps(grid[..., 1], x.shape[1], descriptor):
            for column, across in columns:
                weights = (down * across)[..., None]
                y += np.where(weights != 0, weights * x[items, row, column], 0)
        return {"output": y.transpose(from_nhwc(range(4), layout))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: GridSampleDescriptor, outputs: Values) -> None:
        with channels_last(schedule, inputs["input"], outputs["output"]) as (x, y):
            schedule.add(SampleGrid(x, schedule.as_f32(inputs["grid"]), y, descriptor))

    def work(self, inputs: Infos, descriptor: GridSampleDescriptor, outputs: Infos) -> int:
        taps = 16 if descriptor.interpolation_policy is InterpolationPolicy.BICUBIC else 4
        return inputs["input"].size + taps * (outputs["output"].size + inputs["grid"].size)


def _taps(normalized: Array, size: int, descriptor: GridSampleDescriptor) -> list[tuple[Array, Array]]:
    """The pixels that each position reads along one axis, and their weights. Positions are F32, as in the kernels."""
    at = (normalized + 1) / 2 * (size - 1) if descriptor.align_corners else ((normalized + 1) * size - 1) / 2
    at = np.fmin(np.fmax(at, -_FARTHEST), _FARTHEST)
    before = np.floor(at)
    share = (at - before).astype(np.float64)
    match descriptor.interpolation_policy:
        case InterpolationPolicy.NEAREST_NEIGHBOR:
            taps = [(np.rint(at), np.ones(at.shape))]
        case InterpolationPolicy.BILINEAR:
            taps = [(before, 1 - share), (before + 1, share)]
        case _:
            taps = [(before + step, cubic(share - step, -0.75)) for step in range(-1, 3)]
    return [_inside(pixels.astype(np.int64), weights, size, descriptor) for pixels, weights in taps]


def _inside(pixels: Array, weights: Array, size: int, descriptor: GridSampleDescriptor) -> tuple[Array, Array]:
    if descriptor.padding_mode is GridPadding.ZEROS:
        weights = np.where((pixels >= 0) & (pixels < size), weights, 0)
    elif descriptor.padding_mode is GridPadding.REFLECTION:
        period = max(1, 2 * (size - descriptor.align_corners))
        pixels = pixels % period
        pixels = np.where(pixels < size, pixels, period - pixels - (not descriptor.align_corners))
    return pixels.clip(0, size - 1), weights
