from dataclasses import replace

import numpy as np

from engine.backends.opencl.arguments import activation, slide, type_code
from engine.backends.opencl.launches import record
from engine.backends.opencl.programs import Kernel
from engine.backends.opencl.recording import Argument, Recording, divide_up, divisor, type_name
from engine.primitives import Convolve, Places, Slide, Value
from schemas import ActivationFunction, ActivationLayerInfo, ConvolutionMethod, DataType
from schemas.values import Array

_TILED_GROUP = 256
_TILE = 64
"""The windows and kernels of the smallest tile."""
_DEEP = 16
_GROUPS_PER_UNIT = 2
"""How many a compute unit needs to keep busy."""
_LEAST_SLICE = 64
_WINOGRAD_CHANNELS = 64
_WINOGRAD_TILES = 64

_APART, _OF_ONE_CELL, _AS_A_VECTOR = range(3)


@record.register
def record_convolve(step: Convolve, recording: Recording) -> None:
    if side := _winograd_tile(step):
        _convolve_winograd(step, side, recording)
    else:
        _convolve(step, _packed(step, recording), recording)


def _winograd_tile(step: Convolve) -> int:
    """0 for another method."""
    if step.method is ConvolutionMethod.WINOGRAD:
        return step.winograd_tile or 4
    repays = min(step.channels, step.kernels) >= _WINOGRAD_CHANNELS and step.tiles(4) >= _WINOGRAD_TILES
    return 4 if step.method is ConvolutionMethod.AUTO and step.suits_winograd and repays else 0


def _pitch(step: Convolve) -> int:
    """The room for a group's kernels in a row of packed weights."""
    return step.kernels if step.kernels < 3 else 4 * divide_up(step.kernels, 4)


def _sets(step: Convolve) -> int:
    return step.items if step.weights_per_item else 1


def _packed(step: Convolve, recording: Recording) -> Value:
    count = _sets(step) * step.depth * step.groups * _pitch(step)
    packed = recording.schedule.temporary(DataType.S32, [count], step.weights)
    offsets = step.scaling.weight_offsets if step.scaling else None
    recording.spread(
        recording.kernel("pack_weights", "pack_weights"),
        count,
        *(step.weights, type_code(step.weights), _places(step.weight_places, step.weights_per_item)),
        *_per_kernel(offsets, DataType.S32, recording),
        *(packed, count, step.kernels),
        *map(divisor, (_pitch(step), step.groups, step.depth, step.columns.taps, step.channels)),
    )
    return packed


def _convolve(step: Convolve, packed: Value, recording: Recording) -> None:
    per_item = step.depth * step.groups * _pitch(step) if step.weights_per_item else 0
    operands = [*_windows(step), packed, per_item, *_results(step, recording)]
    lines, quads = step.items * step.rows.outputs, _pitch(step) // 4
    if not quads:
        count = lines * step.columns.outputs * step.groups * step.kernels
        kernel = _kernel(step, "convolve_direct", "convolve_singly", recording)
        recording.spread(kernel, count, *operands, count, divisor(step.groups * step.kernels), divisor(step.kernels))
    elif not (_wants_tiles(step, recording) and _convolve_tiled(step, operands, recording)):
        row_quads = divide_up(step.columns.outputs, 4)
        count = lines * row_quads * step.groups * quads
        kernel = _kernel(step, "convolve_direct", "convolve_in_fours", recording)
        extents = map(divisor, (row_quads, step.groups * quads, quads))
        recording.spread(kernel, count, *operands, count, step.kernels, *extents)


def _wants_tiles(step: Convolve, recording: Recording) -> bool:
    if step.method is ConvolutionMethod.AUTO:
        return recording.device.has_local_memory and step.kernels >= _TILE // 4
    return step.method is ConvolutionMethod.GEMM


def _convolve_tiled(step: Convolve, operands: list[Argument], recording: Recording) -> bool:
    """False if the device cannot run groups of the size that it takes."""
    sets, depth, quads = _sets(step), step.depth, _pitch(step) // 4
    cells = step.items * step.rows.outputs * step.columns.outputs // sets
    enough = _GROUPS_PER_UNIT * recording.device.compute_units
    for high, wide in [(2, 2)] * (step.kernels > _TILE) + [(2, 1), (1, 1)]:
        down, across = divide_up(cells, high * _TILE), divide_up(step.kernels, wide * _TILE)
        if (tiles := sets * step.groups * down * across) >= enough and cells > _TILE:
            break
    kernel = _kernel(step, "convolve_tiled", "convolve_tiled", recording, HIGH=high, WIDE=wide)
    if kernel.group != _TILED_GROUP:
        return False
    # With too few tiles to fill the device, each sum is cut into slices.
    each = _DEEP * divide_up(max(_LEAST_SLICE, divide_up(depth, divide_up(enough, tiles))), _DEEP)
    slices, count = divide_up(depth, each), sets * cells * step.groups * quads
    partial = recording.scratch(16 * slices * count) if slices > 1 else None
    recording.launch(
        kernel,
        slices * tiles,
        *operands,
        *(slices * tiles, cells, step.kernels, quads, depth, each, _reading(step)),
        *map(divisor, (step.columns.taps, across, down, step.groups, sets)),
        partial,
    )
    if partial:
        extents = map(divisor, (step.rows.outputs, step.columns.outputs, step.groups * quads, quads))
        kernel = _kernel(step, "convolve_tiled", "add_slices", recording, HIGH=high, WIDE=wide)
        recording.spread(kernel, count, partial, count, slices, *_results(step, recording), step.kernels, *extents)
    return True


def _reading(step: Convolve) -> int:
    *others, channel = step.source_places
    if step.channels % 4:
        return _APART
    return _AS_A_VECTOR if channel == 1 and not any(count % 4 for count in others) else _OF_ONE_CELL


def _convolve_winograd(step: Convolve, side: int, recording: Recording) -> None:
    points, tiles, matrix = (side + 2) ** 2, step.tiles(side), step.channels * _pitch(step)
    extents = [divisor(divide_up(axis.outputs, side)) for axis in (step.rows, step.columns)]
    of_weights, of_cells, of_products = (
        _kernel(step, "winograd", f"transform_{name}", recording, TILE=side)
        for name in ("weights", "cells", "products")
    )
    weights = recording.schedule.temporary(DataType.F32, [points * matrix], step.weights)
    cells, products = (
        recording.schedule.temporary(DataType.F32, [points * tiles * count]) for count in (step.channels, step.kernels)
    )
    recording.spread(of_weights, matrix, _packed(step, recording), weights, matrix)
    recording.spread(of_cells, tiles * step.channels, *_windows(step), cells, tiles * step.channels, *extents)
    per_point = replace(
        step,
        source=cells,
        bias=None,
        target=products,
        activation=ActivationLayerInfo(function=ActivationFunction.IDENTITY),
        items=points,
        rows=Slide.still(1),
        columns=Slide.still(tiles),
        source_places=Places(0, tiles * step.channels, 0, step.channels, 1),
        target_places=Places(0, tiles * step.kernels, 0, step.kernels, 1),
        weights_per_item=matrix,
        method=ConvolutionMethod.AUTO,
    )
    _convolve(per_point, weights, recording)
    count, sizes = tiles * step.kernels, (step.rows.outputs, step.columns.outputs)
    recording.spread(
        of_products, count, products, count, *_results(step, recording), *sizes, *extents, divisor(step.kernels)
    )


def _kernel(step: Convolve, file: str, name: str, recording: Recording, **macros: int) -> Kernel:
    source = type_name(step.source.info)
    return recording.kernel(
        file, name, SOURCE=source, INTEGERS=int(bool(step.scaling)), HALVES=int(source == "half"), **macros
    )


def _places(places: Places, per_item: int = 0) -> Array:
    return np.array([*places, per_item, 0, 0], np.int32)


def _per_kernel(values: Array | None, data_type: DataType, recording: Recording) -> tuple[Value | None, int]:
    """A buffer, and the step from one kernel's entry to the next."""
    return (None, 0) if values is None else (recording.constant(values, data_type), int(len(values) > 1))


def _windows(step: Convolve) -> list[Argument]:
    """WINDOWS of products.cl."""
    offset, axes = step.scaling.source_offset if step.scaling else 0, (step.rows, step.columns)
    extents = map(divisor, (step.rows.outputs, step.columns.outputs, step.channels))
    return [step.source, offset, _places(step.source_places), *map(slide, axes), *extents]


def _results(step: Convolve, recording: Recording) -> list[Argument]:
    """RESULTS of products.cl."""
    scaling = step.scaling
    return [
        *(step.target, type_code(step.target), _places(step.target_places), step.bias),
        *_per_kernel(scaling.factors if scaling else None, DataType.F32, recording),
        activation(step.activation),
        *((float(scaling.divisor), scaling.target_offset) if scaling else (1.0, 0)),
    ]
