from dataclasses import replace

import numpy as np

from engine.backends.opencl.arguments import activation, slide, type_code
from engine.backends.opencl.programs import Kernel
from engine.backends.opencl.recording import Argument, Recording, divide_up, divisor, record, type_name
from engine.primitives import Convolve, Slide, Strides, Value
from schemas import ActivationFunction, ActivationLayerInfo, ConvolutionMethod, DataType
from schemas.values import Array

_TILED_GROUP = 256
_TILE = 64
"""The windows and output channels of the smallest tile."""
_DEEP = 16
_GROUPS_PER_UNIT = 2
"""How many a compute unit needs to keep busy."""
_LEAST_SLICE = 64
_WINOGRAD_CHANNELS = 64
_WINOGRAD_TILES = 64

_APART, _OF_ONE_ELEMENT, _AS_A_VECTOR = range(3)


@record.register
def record_convolve(convolve: Convolve, recording: Recording) -> None:
    if side := _winograd_tile(convolve):
        _convolve_winograd(convolve, side, recording)
    else:
        _convolve(convolve, _packed(convolve, recording), recording)


def _winograd_tile(convolve: Convolve) -> int:
    """The side of the Winograd tile to use, or 0 for another method."""
    if convolve.method is ConvolutionMethod.WINOGRAD:
        return convolve.winograd_tile or 4
    repays = (
        min(convolve.channels, convolve.output_channels) >= _WINOGRAD_CHANNELS and convolve.tiles(4) >= _WINOGRAD_TILES
    )
    return 4 if convolve.method is ConvolutionMethod.AUTO and convolve.suits_winograd and repays else 0


def _pitch(convolve: Convolve) -> int:
    """The space for a group's output channels in a row of packed weights."""
    return convolve.output_channels if convolve.output_channels < 3 else 4 * divide_up(convolve.output_channels, 4)


def _sets(convolve: Convolve) -> int:
    return convolve.items if convolve.weights_per_item else 1


def _packed(convolve: Convolve, recording: Recording) -> Value:
    count = _sets(convolve) * convolve.depth * convolve.groups * _pitch(convolve)
    packed = recording.schedule.temporary(DataType.S32, [count], convolve.weights)
    offsets = convolve.scaling.weight_offsets if convolve.scaling else None
    recording.spread(
        recording.kernel("pack_weights", "pack_weights"),
        count,
        *(
            convolve.weights,
            type_code(convolve.weights),
            _strides(convolve.weight_strides, convolve.weights_per_item),
        ),
        *_per_channel(offsets, DataType.S32, recording),
        *(packed, count, convolve.output_channels),
        *map(divisor, (_pitch(convolve), convolve.groups, convolve.depth, convolve.columns.taps, convolve.channels)),
    )
    return packed


def _convolve(convolve: Convolve, packed: Value, recording: Recording) -> None:
    per_item = convolve.depth * convolve.groups * _pitch(convolve) if convolve.weights_per_item else 0
    operands = [*_windows(convolve), packed, per_item, *_results(convolve, recording)]
    lines, quads = convolve.items * convolve.rows.outputs, _pitch(convolve) // 4
    if not quads:
        count = lines * convolve.columns.outputs * convolve.groups * convolve.output_channels
        kernel = _kernel(convolve, "convolve_direct", "convolve_singly", recording)
        recording.spread(
            kernel,
            count,
            *operands,
            count,
            divisor(convolve.groups * convolve.output_channels),
            divisor(convolve.output_channels),
        )
    elif not (_wants_tiles(convolve, recording) and _convolve_tiled(convolve, operands, recording)):
        row_quads = divide_up(convolve.columns.outputs, 4)
        count = lines * row_quads * convolve.groups * quads
        kernel = _kernel(convolve, "convolve_direct", "convolve_in_fours", recording)
        extents = map(divisor, (row_quads, convolve.groups * quads, quads))
        recording.spread(kernel, count, *operands, count, convolve.output_channels, *extents)


def _wants_tiles(convolve: Convolve, recording: Recording) -> bool:
    if convolve.method is ConvolutionMethod.AUTO:
        return recording.device.has_local_memory and convolve.output_channels >= _TILE // 4
    return convolve.method is ConvolutionMethod.GEMM


def _convolve_tiled(convolve: Convolve, operands: list[Argument], recording: Recording) -> bool:
    """False if the device cannot run groups of the size that it takes."""
    sets, depth, quads = _sets(convolve), convolve.depth, _pitch(convolve) // 4
    elements = convolve.items * convolve.rows.outputs * convolve.columns.outputs // sets
    enough = _GROUPS_PER_UNIT * recording.device.compute_units
    shapes = [(2, 2), (2, 1), (1, 1)] if convolve.output_channels > _TILE else [(2, 1), (1, 1)]
    for high, wide in shapes:
        down, across = divide_up(elements, high * _TILE), divide_up(convolve.output_channels, wide * _TILE)
        if (tiles := sets * convolve.groups * down * across) >= enough and elements > _TILE:
            break
    kernel = _kernel(convolve, "convolve_tiled", "convolve_tiled", recording, HIGH=high, WIDE=wide)
    if kernel.group != _TILED_GROUP:
        return False
    # With too few tiles to fill the device, each sum is cut into slices.
    each = _DEEP * divide_up(max(_LEAST_SLICE, divide_up(depth, divide_up(enough, tiles))), _DEEP)
    slices, count = divide_up(depth, each), sets * elements * convolve.groups * quads
    partial = recording.scratch(16 * slices * count) if slices > 1 else None
    recording.launch(
        kernel,
        slices * tiles,
        *operands,
        *(slices * tiles, elements, convolve.output_channels, quads, depth, each, _reading(convolve)),
        *map(divisor, (convolve.columns.taps, across, down, convolve.groups, sets)),
        partial,
    )
    if partial:
        extents = map(divisor, (convolve.rows.outputs, convolve.columns.outputs, convolve.groups * quads, quads))
        kernel = _kernel(convolve, "convolve_tiled", "add_slices", recording, HIGH=high, WIDE=wide)
        recording.spread(
            kernel, count, partial, count, slices, *_results(convolve, recording), convolve.output_channels, *extents
        )
    return True


def _reading(convolve: Convolve) -> int:
    *others, channel = convolve.source_strides
    if convolve.channels % 4:
        return _APART
    return _AS_A_VECTOR if channel == 1 and not any(count % 4 for count in others) else _OF_ONE_ELEMENT


def _convolve_winograd(convolve: Convolve, side: int, recording: Recording) -> None:
    points, tiles, matrix = (side + 2) ** 2, convolve.tiles(side), convolve.channels * _pitch(convolve)
    extents = [divisor(divide_up(axis.outputs, side)) for axis in (convolve.rows, convolve.columns)]
    of_weights, of_elements, of_products = (
        _kernel(convolve, "winograd", f"transform_{name}", recording, TILE=side)
        for name in ("weights", "elements", "products")
    )
    weights = recording.schedule.temporary(DataType.F32, [points * matrix], convolve.weights)
    elements, products = (
        recording.schedule.temporary(DataType.F32, [points * tiles * count])
        for count in (convolve.channels, convolve.output_channels)
    )
    recording.spread(of_weights, matrix, _packed(convolve, recording), weights, matrix)
    recording.spread(
        of_elements, tiles * convolve.channels, *_windows(convolve), elements, tiles * convolve.channels, *extents
    )
    per_point = replace(
        convolve,
        source=elements,
        bias=None,
        target=products,
        activation=ActivationLayerInfo(function=ActivationFunction.IDENTITY),
        items=points,
        rows=Slide.still(1),
        columns=Slide.still(tiles),
        source_strides=Strides(0, tiles * convolve.channels, 0, convolve.channels, 1),
        target_strides=Strides(0, tiles * convolve.output_channels, 0, convolve.output_channels, 1),
        weights_per_item=matrix,
        method=ConvolutionMethod.AUTO,
    )
    _convolve(per_point, weights, recording)
    count, sizes = tiles * convolve.output_channels, (convolve.rows.outputs, convolve.columns.outputs)
    recording.spread(
        of_products,
        count,
        products,
        count,
        *_results(convolve, recording),
        *sizes,
        *extents,
        divisor(convolve.output_channels),
    )


def _kernel(convolve: Convolve, file: str, name: str, recording: Recording, **macros: int) -> Kernel:
    source = type_name(convolve.source.info)
    return recording.kernel(
        file, name, SOURCE=source, INTEGERS=int(bool(convolve.scaling)), HALVES=int(source == "half"), **macros
    )


def _strides(strides: Strides, per_item: int = 0) -> Array:
    return np.array([*strides, per_item, 0, 0], np.int32)


def _per_channel(values: Array | None, data_type: DataType, recording: Recording) -> tuple[Value | None, int]:
    """A buffer, and the stride from one output channel's entry to the next."""
    return (None, 0) if values is None else (recording.constant(values, data_type), int(len(values) > 1))


def _windows(convolve: Convolve) -> list[Argument]:
    """WINDOWS of products.cl."""
    offset, axes = convolve.scaling.source_offset if convolve.scaling else 0, (convolve.rows, convolve.columns)
    extents = map(divisor, (convolve.rows.outputs, convolve.columns.outputs, convolve.channels))
    return [convolve.source, offset, _strides(convolve.source_strides), *map(slide, axes), *extents]


def _results(convolve: Convolve, recording: Recording) -> list[Argument]:
    """RESULTS of products.cl."""
    scaling = convolve.scaling
    return [
        *(convolve.target, type_code(convolve.target), _strides(convolve.target_strides), convolve.bias),
        *_per_channel(scaling.factors if scaling else None, DataType.F32, recording),
        activation(convolve.activation),
        *((float(scaling.divisor), scaling.target_offset) if scaling else (1.0, 0)),
    ]
