from dataclasses import replace

import numpy as np

from engine.backends.opencl.arguments import activation, slide, type_code
from engine.backends.opencl.launches import record
from engine.backends.opencl.programs import Kernel
from engine.backends.opencl.recording import Argument, Recording, divide_up, divisor, type_name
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
def record_convolve(primitive: Convolve, recording: Recording) -> None:
    if side := _winograd_tile(primitive):
        _convolve_winograd(primitive, side, recording)
    else:
        _convolve(primitive, _packed(primitive, recording), recording)


def _winograd_tile(primitive: Convolve) -> int:
    """0 for another method."""
    if primitive.method is ConvolutionMethod.WINOGRAD:
        return primitive.winograd_tile or 4
    repays = (
        min(primitive.channels, primitive.output_channels) >= _WINOGRAD_CHANNELS
        and primitive.tiles(4) >= _WINOGRAD_TILES
    )
    return 4 if primitive.method is ConvolutionMethod.AUTO and primitive.suits_winograd and repays else 0


def _pitch(primitive: Convolve) -> int:
    """The space for a group's output channels in a row of packed weights."""
    return primitive.output_channels if primitive.output_channels < 3 else 4 * divide_up(primitive.output_channels, 4)


def _sets(primitive: Convolve) -> int:
    return primitive.items if primitive.weights_per_item else 1


def _packed(primitive: Convolve, recording: Recording) -> Value:
    count = _sets(primitive) * primitive.depth * primitive.groups * _pitch(primitive)
    packed = recording.schedule.temporary(DataType.S32, [count], primitive.weights)
    offsets = primitive.scaling.weight_offsets if primitive.scaling else None
    recording.spread(
        recording.kernel("pack_weights", "pack_weights"),
        count,
        *(
            primitive.weights,
            type_code(primitive.weights),
            _strides(primitive.weight_strides, primitive.weights_per_item),
        ),
        *_per_channel(offsets, DataType.S32, recording),
        *(packed, count, primitive.output_channels),
        *map(
            divisor, (_pitch(primitive), primitive.groups, primitive.depth, primitive.columns.taps, primitive.channels)
        ),
    )
    return packed


def _convolve(primitive: Convolve, packed: Value, recording: Recording) -> None:
    per_item = primitive.depth * primitive.groups * _pitch(primitive) if primitive.weights_per_item else 0
    operands = [*_windows(primitive), packed, per_item, *_results(primitive, recording)]
    lines, quads = primitive.items * primitive.rows.outputs, _pitch(primitive) // 4
    if not quads:
        count = lines * primitive.columns.outputs * primitive.groups * primitive.output_channels
        kernel = _kernel(primitive, "convolve_direct", "convolve_singly", recording)
        recording.spread(
            kernel,
            count,
            *operands,
            count,
            divisor(primitive.groups * primitive.output_channels),
            divisor(primitive.output_channels),
        )
    elif not (_wants_tiles(primitive, recording) and _convolve_tiled(primitive, operands, recording)):
        row_quads = divide_up(primitive.columns.outputs, 4)
        count = lines * row_quads * primitive.groups * quads
        kernel = _kernel(primitive, "convolve_direct", "convolve_in_fours", recording)
        extents = map(divisor, (row_quads, primitive.groups * quads, quads))
        recording.spread(kernel, count, *operands, count, primitive.output_channels, *extents)


def _wants_tiles(primitive: Convolve, recording: Recording) -> bool:
    if primitive.method is ConvolutionMethod.AUTO:
        return recording.device.has_local_memory and primitive.output_channels >= _TILE // 4
    return primitive.method is ConvolutionMethod.GEMM


def _convolve_tiled(primitive: Convolve, operands: list[Argument], recording: Recording) -> bool:
    """False if the device cannot run groups of the size that it takes."""
    sets, depth, quads = _sets(primitive), primitive.depth, _pitch(primitive) // 4
    elements = primitive.items * primitive.rows.outputs * primitive.columns.outputs // sets
    enough = _GROUPS_PER_UNIT * recording.device.compute_units
    for high, wide in [(2, 2)] * (primitive.output_channels > _TILE) + [(2, 1), (1, 1)]:
        down, across = divide_up(elements, high * _TILE), divide_up(primitive.output_channels, wide * _TILE)
        if (tiles := sets * primitive.groups * down * across) >= enough and elements > _TILE:
            break
    kernel = _kernel(primitive, "convolve_tiled", "convolve_tiled", recording, HIGH=high, WIDE=wide)
    if kernel.group != _TILED_GROUP:
        return False
    # With too few tiles to fill the device, each sum is cut into slices.
    each = _DEEP * divide_up(max(_LEAST_SLICE, divide_up(depth, divide_up(enough, tiles))), _DEEP)
    slices, count = divide_up(depth, each), sets * elements * primitive.groups * quads
    partial = recording.scratch(16 * slices * count) if slices > 1 else None
    recording.launch(
        kernel,
        slices * tiles,
        *operands,
        *(slices * tiles, elements, primitive.output_channels, quads, depth, each, _reading(primitive)),
        *map(divisor, (primitive.columns.taps, across, down, primitive.groups, sets)),
        partial,
    )
    if partial:
        extents = map(divisor, (primitive.rows.outputs, primitive.columns.outputs, primitive.groups * quads, quads))
        kernel = _kernel(primitive, "convolve_tiled", "add_slices", recording, HIGH=high, WIDE=wide)
        recording.spread(
            kernel, count, partial, count, slices, *_results(primitive, recording), primitive.output_channels, *extents
        )
    return True


def _reading(primitive: Convolve) -> int:
    *others, channel = primitive.source_strides
    if primitive.channels % 4:
        return _APART
    return _AS_A_VECTOR if channel == 1 and not any(count % 4 for count in others) else _OF_ONE_ELEMENT


def _convolve_winograd(primitive: Convolve, side: int, recording: Recording) -> None:
    points, tiles, matrix = (side + 2) ** 2, primitive.tiles(side), primitive.channels * _pitch(primitive)
    extents = [divisor(divide_up(axis.outputs, side)) for axis in (primitive.rows, primitive.columns)]
    of_weights, of_elements, of_products = (
        _kernel(primitive, "winograd", f"transform_{name}", recording, TILE=side)
        for name in ("weights", "elements", "products")
    )
    weights = recording.schedule.temporary(DataType.F32, [points * matrix], primitive.weights)
    elements, products = (
        recording.schedule.temporary(DataType.F32, [points * tiles * count])
        for count in (primitive.channels, primitive.output_channels)
    )
    recording.spread(of_weights, matrix, _packed(primitive, recording), weights, matrix)
    recording.spread(
        of_elements, tiles * primitive.channels, *_windows(primitive), elements, tiles * primitive.channels, *extents
    )
    per_point = replace(
        primitive,
        source=elements,
        bias=None,
        target=products,
        activation=ActivationLayerInfo(function=ActivationFunction.IDENTITY),
        items=points,
        rows=Slide.still(1),
        columns=Slide.still(tiles),
        source_strides=Strides(0, tiles * primitive.channels, 0, primitive.channels, 1),
        target_strides=Strides(0, tiles * primitive.output_channels, 0, primitive.output_channels, 1),
        weights_per_item=matrix,
        method=ConvolutionMethod.AUTO,
    )
    _convolve(per_point, weights, recording)
    count, sizes = tiles * primitive.output_channels, (primitive.rows.outputs, primitive.columns.outputs)
    recording.spread(
        of_products,
        count,
        products,
        count,
        *_results(primitive, recording),
        *sizes,
        *extents,
        divisor(primitive.output_channels),
    )


def _kernel(primitive: Convolve, file: str, name: str, recording: Recording, **macros: int) -> Kernel:
    source = type_name(primitive.source.info)
    return recording.kernel(
        file, name, SOURCE=source, INTEGERS=int(bool(primitive.scaling)), HALVES=int(source == "half"), **macros
    )


def _strides(strides: Strides, per_item: int = 0) -> Array:
    return np.array([*strides, per_item, 0, 0], np.int32)


def _per_channel(values: Array | None, data_type: DataType, recording: Recording) -> tuple[Value | None, int]:
    """A buffer, and the stride from one output channel's entry to the next."""
    return (None, 0) if values is None else (recording.constant(values, data_type), int(len(values) > 1))


def _windows(primitive: Convolve) -> list[Argument]:
    """WINDOWS of products.cl."""
    offset, axes = primitive.scaling.source_offset if primitive.scaling else 0, (primitive.rows, primitive.columns)
    extents = map(divisor, (primitive.rows.outputs, primitive.columns.outputs, primitive.channels))
    return [primitive.source, offset, _strides(primitive.source_strides), *map(slide, axes), *extents]


def _results(primitive: Convolve, recording: Recording) -> list[Argument]:
    """RESULTS of products.cl."""
    scaling = primitive.scaling
    return [
        *(primitive.target, type_code(primitive.target), _strides(primitive.target_strides), primitive.bias),
        *_per_channel(scaling.factors if scaling else None, DataType.F32, recording),
        activation(primitive.activation),
        *((float(scaling.divisor), scaling.target_offset) if scaling else (1.0, 0)),
    ]
