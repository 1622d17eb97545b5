import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.numerics.images import Plane
from engine.numerics.taps import resized, taps_between
from engine.operators.common.checks import require_operand
from engine.operators.common.pictures import GREY_FRAME, example_of, require_addressable, require_grey, rounded
from engine.operators.vision.features.corners import thinned
from engine.operators.vision.filters.filters import correlated
from engine.primitives import HogBlocks, HogCells, HogScores, Resize, Sampling, Tiling, Value
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from schemas import (
    DataType,
    HOGDescriptor,
    HOGDetectDescriptor,
    HOGInfo,
    HOGNormType,
    InterpolationPolicy,
    InvalidRequestError,
    PhaseType,
    Records,
    Size2D,
    Tensor,
    TensorInfo,
)
from schemas.image import MAX_SIDE
from schemas.tensor_info import MAX_ELEMENTS
from schemas.values import Array


def _info(cell: int, block: int, window: tuple[int, int], bins: int) -> dict[str, Any]:
    sizes = {
        "cell_size": (cell, cell),
        "block_size": (block, block),
        "block_stride": (cell, cell),
        "detection_window_size": window,
    }
    return {"hog_info": {name: {"width": w, "height": h} for name, (w, h) in sizes.items()} | {"num_bins": bins}}


_STEP = 2 * [[0, 0, 0, 90]]
_TINY, _PEOPLE = _info(2, 2, (2, 2), 3), _info(8, 16, (64, 128), 9)


class HogDescriptor(Operator[HOGDescriptor]):
    """Histograms of oriented gradients: F32 [block rows, block columns, n], where n is [cell row, cell column, bin].

    Gradients are −1 0 1 differences, and UNDEFINED reads as REPLICATE. Bin k is centred at k + ½ widths, and a pixel
    shares its magnitude between the two nearest centres, in its own cell only. L2_NORM is v / (‖v‖ + 0.1n), and L1_NORM
    is v / (Σv + 0.1n). L2HYS_NORM caps the first at `l2_hyst_threshold`, and divides again by ‖v‖ + 0.001.
    """

    name = "hog_descriptor"
    descriptor = HOGDescriptor
    data_types = (DataType.U8,)
    example: ClassVar[dict[str, Any]] = example_of(_STEP, _TINY)
    workloads = ((GREY_FRAME, _PEOPLE),)

    def infer(self, inputs: Infos, descriptor: HOGDescriptor) -> Infos:
        blocks = _checked_blocks(inputs["input"], descriptor.hog_info)
        return {"output": TensorInfo(data_type=DataType.F32, shape=(blocks.rows, blocks.columns, blocks.size))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: HOGDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": _described(inputs["input"].array, descriptor)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: HOGDescriptor, outputs: Values) -> None:
        _describe(schedule, inputs["input"], outputs["output"], descriptor)

    def work(self, inputs: Infos, descriptor: HOGDescriptor, outputs: Infos) -> int:
        return _work(inputs["input"].shape, descriptor.hog_info)

    def reference_cost(self, inputs: Infos, descriptor: HOGDescriptor, outputs: Infos) -> ReferenceCost:
        return ReferenceCost(_elements(inputs["input"].shape, descriptor.hog_info))


class HogDetect(Operator[HOGDetectDescriptor]):
    """Slides a linear classifier over `hog_descriptor`'s blocks, and lists the `windows` that pass, the best first.

    `weights` (F32) follow a window's blocks row by row, and end with the bias. For each s in `scales` the image is
    resized to round(side / s) by `scale`'s defaults, and `x`, `y`, `width` and `height` come back as round(value·s).
    """

    name = "hog_detect"
    descriptor = HOGDetectDescriptor
    data_types = (DataType.U8,)
    inputs = ("input", "weights")
    hosted = ("windows",)
    on_host = "picking and thinning windows"
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "U8", "data": _STEP}, "weights": {"data_type": "F32", "data": [1, 0, 1, -1]}},
        "descriptor": _TINY,
    }
    workloads = ((GREY_FRAME, _PEOPLE | {"threshold": 30}, {"data_type": "F32", "shape": [3781]}),)

    def infer(self, inputs: Infos, descriptor: HOGDetectDescriptor) -> Infos:
        """The scores of all windows at each scale, until `finish` lists the best."""
        x = inputs["input"]
        _checked_blocks(x, descriptor.hog_info)
        if max(x.shape) / min(descriptor.scales) > MAX_SIDE:
            raise InvalidRequestError(f"the image would grow past {MAX_SIDE} pixels a side", "descriptor.scales")
        scaled = list(_scaled(x.shape, descriptor))
        require_operand(
            "weights", inputs["weights"], [DataType.F32], (scaled[0][2].size + 1,), "a window's values and the bias"
        )
        return {name: TensorInfo(data_type=DataType.F32, shape=windows[:2]) for name, _, windows in scaled}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: HOGDetectDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, weights, results = inputs["input"], inputs["weights"].array.astype(np.float64), dict[str, ArrayLike]()
        for name, size, windows in _scaled(x.shape, descriptor):
            results[name] = np.zeros(windows[:2])
            if outputs[name].size:
                taps = taps_between(x.shape, size, InterpolationPolicy.BILINEAR)
                image = rounded(resized(x.array[..., None], *taps))[..., 0]
                tiles = _tiles(_described(image, descriptor), windows)
                results[name] = np.einsum("rcyxd,yxd->rc", tiles, weights[:-1].reshape(tiles.shape[2:])) + weights[-1]
        return results

    def lower(self, schedule: Schedule, inputs: Values, descriptor: HOGDetectDescriptor, outputs: Values) -> None:
        x = inputs["input"]
        for name, size, windows in _scaled(x.info.shape, descriptor):
            if not outputs[name].info.size:
                continue
            image = x
            if size != x.info.shape:
                image = schedule.temporary(DataType.U8, size)
                taps = partial(taps_between, x.info.shape, size, InterpolationPolicy.BILINEAR)
                schedule.add(Resize(x, image, Sampling(Plane.of(x.info), size, taps), Plane.of(image.info)))
            blocks = schedule.temporary(DataType.F32, (*_tilings(size, descriptor.hog_info)[1][:2], windows.depth))
            _describe(schedule, image, blocks, descriptor)
            schedule.add(HogScores(blocks, outputs[name], inputs["weights"], windows))

    def finish(self, outputs: Mapping[str, Tensor], descriptor: HOGDetectDescriptor) -> dict[str, Records]:
        grids = zip(outputs.values(), descriptor.scales, strict=True)
        y, x, height, width, score = map(
            np.concatenate, zip(*(_passing(grid.array, scale, descriptor) for grid, scale in grids), strict=True)
        )
        order = np.lexsort((x, y, -score))
        order = order[thinned((x + width / 2)[order], (y + height / 2)[order], descriptor.min_distance)]
        fields = {
            "x": x,
            "y": y,
            "width": width,
            "height": height,
            "idx_class": np.full(len(x), descriptor.idx_class),
            "score": score,
        }
        return {"windows": Records(**{name: column[order] for name, column in fields.items()})}

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return {"windows": None}

    def most_records(self, outputs: Infos, descriptor: HOGDetectDescriptor) -> int:
        return sum(scores.size for scores in outputs.values())

    def candidates(self, outputs: Mapping[str, Tensor], descriptor: HOGDetectDescriptor) -> int:
        return sum(int(np.count_nonzero(scores.array > descriptor.threshold)) for scores in outputs.values())

    def work(self, inputs: Infos, descriptor: HOGDetectDescriptor, outputs: Infos) -> int:
        return sum(
            _work(size, descriptor.hog_info) + windows.rows * windows.columns * windows.size
            for _, size, windows in _scaled(inputs["input"].shape, descriptor)
        )

    def reference_cost(self, inputs: Infos, descriptor: HOGDetectDescriptor, outputs: Infos) -> ReferenceCost:
        sizes = [size for _, size, _ in _scaled(inputs["input"].shape, descriptor)]
        return ReferenceCost(max(_elements(size, descriptor.hog_info) for size in sizes))


def _passing(scores: Array, scale: float, descriptor: HOGDetectDescriptor) -> list[Array]:
    """The y, x, height, width and score of each window of one scale that passes."""
    info, places = descriptor.hog_info, np.nonzero(scores > descriptor.threshold)
    steps = (descriptor.detection_window_stride or info.block_stride).pair
    corners = [rounded(place * step * scale).astype(np.int32) for place, step in zip(places, steps, strict=True)]
    sides = [
        rounded(np.full(len(places[0]), side * scale)).astype(np.int32) for side in info.detection_window_size.pair
    ]
    return [*corners, *sides, scores[places]]


def _ratio(size: Size2D, unit: Size2D) -> tuple[int, int]:
    return size.height // unit.height, size.width // unit.width


def _tilings(size: tuple[int, ...], info: HOGInfo) -> tuple[Tiling, Tiling]:
    """Cells over pixels, and blocks over cells."""
    cells = Tiling.of((*size, 1), info.cell_size.pair, info.cell_size.pair)
    grid = cells.rows, cells.columns, info.num_bins
    return cells, Tiling.of(grid, _ratio(info.block_size, info.cell_size), _ratio(info.block_stride, info.cell_size))


def _checked_blocks(x: TensorInfo, info: HOGInfo) -> Tiling:
    require_grey("input", x)
    require_addressable("input", x)
    blocks = _tilings(x.shape, info)[1]
    if not blocks.rows or not blocks.columns:
        raise InvalidRequestError(
            f"expected at least a block, {info.block_size}, got {x.shape[1]}×{x.shape[0]}", "inputs.input.shape"
        )
    if blocks.rows * blocks.columns * blocks.size > MAX_ELEMENTS:
        raise InvalidRequestError("the blocks would hold more than 2^48 values", "descriptor.hog_info")
    return blocks


def _scaled(shape: tuple[int, ...], descriptor: HOGDetectDescriptor) -> Iterator[tuple[str, tuple[int, int], Tiling]]:
    """For each scale: its output's name, the image's size, and the windows over its blocks."""
    info = descriptor.hog_info
    spans = zip(info.detection_window_size.pair, info.block_size.pair, info.block_stride.pair, strict=True)
    window = tuple((side - block) // stride + 1 for side, block, stride in spans)
    steps = _ratio(descriptor.detection_window_stride or info.block_stride, info.block_stride)
    for index, scale in enumerate(descriptor.scales):
        size = math.floor(shape[0] / scale + 0.5), math.floor(shape[1] / scale + 0.5)
        blocks = _tilings(size, info)[1]
        yield f"scores{index}", size, Tiling.of((blocks.rows, blocks.columns, blocks.size), window, steps)


def _work(size: tuple[int, ...], info: HOGInfo) -> int:
    cells, blocks = _tilings(size, info)
    return 40 * math.prod(size) + 4 * (
        cells.rows * cells.columns * info.num_bins + blocks.rows * blocks.columns * blocks.size
    )


def _elements(size: tuple[int, ...], info: HOGInfo) -> int:
    """Of the reference's gradients, cells and blocks."""
    cells, blocks = _tilings(size, info)
    return 3 * math.prod(size) + cells.rows * cells.columns * info.num_bins + blocks.rows * blocks.columns * blocks.size


def _cap(info: HOGInfo) -> float:
    return info.l2_hyst_threshold if info.normalization_type is HOGNormType.L2HYS_NORM else math.inf


def _describe(schedule: Schedule, image: Value, target: Value, descriptor: HOGDescriptor) -> None:
    info = descriptor.hog_info
    cells, blocks = _tilings(image.info.shape, info)
    sums = schedule.temporary(DataType.F32, (cells.rows, cells.columns, info.num_bins))
    schedule.add(HogCells(image, sums, cells, info.phase_type is PhaseType.UNSIGNED, descriptor.outside))
    schedule.add(HogBlocks(sums, target, blocks, info.normalization_type is not HOGNormType.L1_NORM, _cap(info)))


def _described(pixels: Array, descriptor: HOGDescriptor) -> Array:
    info, difference = descriptor.hog_info, np.array([[-1, 0, 1]])
    cells, blocks = _tilings(pixels.shape, info)
    y, x = np.ogrid[: cells.rows * cells.height, : cells.columns * cells.width]
    gx, gy = (correlated(pixels, matrix, descriptor.outside)[y, x] for matrix in (difference, difference.T))
    position = (
        np.arctan2(gy, gx) / (np.pi if info.phase_type is PhaseType.UNSIGNED else 2 * np.pi) * info.num_bins - 0.5
    )
    sums = np.zeros((cells.rows, cells.columns, info.num_bins))
    for centre in np.floor(position), np.floor(position) + 1:
        places = y // cells.height, x // cells.width, centre.astype(np.intp) % info.num_bins
        np.add.at(sums, places, np.hypot(gx, gy) * (1 - abs(position - centre)))

    values = _tiles(sums, blocks).reshape(blocks.rows, blocks.columns, -1)
    order = 1 if info.normalization_type is HOGNormType.L1_NORM else 2
    values = values / (np.linalg.norm(values, order, 2, keepdims=True) + 0.1 * blocks.size)
    if math.isfinite(_cap(info)):
        values = values.clip(max=_cap(info))
        values /= np.linalg.norm(values, 2, 2, keepdims=True) + 0.001
    return np.asarray(values)


def _tiles(grid: Array, tiling: Tiling) -> Array:
    """[rows, columns, height, width, depth]"""
    windows = np.lib.stride_tricks.sliding_window_view(grid, (tiling.height, tiling.width, tiling.depth))
    return windows[:: tiling.step_y, :: tiling.step_x, 0]
