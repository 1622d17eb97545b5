"""The launches of each way to run a layer."""

from dataclasses import replace
from functools import partial

import numpy as np

from engine.backends.opencl.launches.products import choices, operands
from engine.backends.opencl.launches.products.choices import TILE, TILED_GROUP
from engine.backends.opencl.launches.products.layer import PASS_TERMS, Layer
from engine.backends.opencl.launches.products.operands import Weights, kernel_for, packed_weights, results, windows
from engine.backends.opencl.programs import Kernel
from engine.backends.opencl.recording import USUAL_WORK, Recording, divide_up, divisor, record
from engine.backends.opencl.tuning import Choice
from engine.primitives import Convert, Convolve, Slide, Strides, Value
from schemas import ActivationFunction, ActivationLayerInfo, DataType

_GROUPS_PER_UNIT = 2
"""How many large tiles a compute unit needs to keep busy."""
_APART, _OF_ONE_ELEMENT, _AS_A_VECTOR = range(3)


@record.register
def record_convolve(primitive: Convolve, recording: Recording) -> None:
    layer = Layer.of(primitive, recording)
    choice = choices.chosen(layer, recording.device)
    recording.candidates[layer.description] = partial(choices.candidates, layer, recording.device)
    _METHODS[choice.method](layer, choice, recording)


def _singly(layer: Layer, choice: Choice, recording: Recording) -> None:
    convolve = layer.convolve
    weights = Weights(convolve.weights, convolve.weights_per_item, layer.weight_offsets)
    outputs = convolve.groups * convolve.output_channels
    recording.spread(
        kernel_for(layer, weights.value, "convolve_singly", recording),
        layer.elements * outputs,
        *(*windows(convolve), *weights.arguments(recording), *results(layer, recording)),
        *(operands.strides(convolve.weight_strides), layer.elements * outputs),
        *map(divisor, (outputs, convolve.output_channels)),
        work=USUAL_WORK + 16 * convolve.depth,
    )


def _depthwise(layer: Layer, choice: Choice, recording: Recording) -> None:
    convolve, columns = layer.convolve, layer.convolve.columns
    weights = packed_weights(
        replace(layer, convolve=replace(convolve, groups=1, output_channels=convolve.groups)), recording
    )
    is_usual = columns.taps in (3, 5) and columns.stride <= 2 and columns.dilation == 1
    window = {"ACROSS": columns.taps, "HOP": columns.stride} if is_usual else {"ACROSS": 1, "HOP": 1}
    macros = {
        "HALF_ARITHMETIC": int(layer.is_half),
        "WEIGHT_OFFSETS": int(layer.has_offsets),
        "PIXELS": choice.pixels,
    } | window
    tiles = layer.tiles(choice.pixels)
    recording.spread(
        _in_groups_of(choice.group, kernel_for(layer, weights.value, "convolve_depthwise", recording, "", **macros)),
        tiles,
        *(*windows(convolve), *weights.arguments(recording), *results(layer, recording), tiles),
        *map(divisor, (divide_up(columns.outputs, choice.pixels), convolve.groups // 4)),
        work=choice.pixels * (USUAL_WORK + 12 * convolve.depth),
    )


def _in_registers(layer: Layer, choice: Choice, recording: Recording) -> None:
    if layer.is_half:
        layer = _with_halves(layer, recording)
    convolve, terms = operands.in_whole_steps(layer, recording)
    weave = operands.FOR_DOT_PRODUCTS if layer.is_integer else operands.FOR_HALVES if layer.is_half else operands.PLAIN
    weights = packed_weights(layer, recording, weave, terms, convolve.channels)
    sums = operands.weight_sums(layer, weights, recording) if operands.source_offset(convolve) else None
    macros = {
        "HALF_ARITHMETIC": int(layer.is_half),
        "WEIGHT_OFFSETS": int(layer.has_offsets),
        "PIXELS": choice.pixels,
        "SPLIT": int(choice.lanes > 1),
        "UNROLL": recording.device.profile.unroll,
    }
    kernel = _in_groups_of(choice.group, kernel_for(layer, weights.value, "convolve", recording, "", **macros))
    # With no padding, only the idle pixels of a row's last tile are outside, and those may read anything.
    is_padded = convolve.rows.reaches_outside or convolve.columns.reaches_outside
    outside = _outside(convolve, terms, recording) if is_padded else weights.value
    lanes, tiles = min(choice.lanes, kernel.group), layer.tiles(choice.pixels)
    steps_each = divide_up(convolve.depth // layer.step, lanes)
    items = divide_up(tiles * lanes, kernel.group) * kernel.group
    totals = _totals(layer, steps_each * layer.step, items * choice.pixels, recording)
    recording.spread(
        kernel,
        tiles * lanes,
        *(*windows(convolve), *weights.arguments(recording), *results(layer, recording)),
        *(outside, sums, totals, layer.convolve.depth, tiles, convolve.output_channels, lanes),
        convolve.groups * layer.quads * layer.step * weights.value.info.itemsize,
        *map(divisor, (kernel.group // lanes, convolve.channels // layer.step, convolve.columns.taps)),
        *map(divisor, (divide_up(convolve.columns.outputs, choice.pixels), convolve.groups * layer.quads, layer.quads)),
        work=choice.pixels * (USUAL_WORK + 6 * convolve.depth // lanes),
    )


def _totals(layer: Layer, terms: int, vectors: int, recording: Recording) -> Value | None:
    """TOTALS of products.cl, for work items that each sum so many terms."""
    if layer.is_integer or terms <= PASS_TERMS:
        return None
    return recording.scratch(16 * vectors)


def _with_halves(layer: Layer, recording: Recording) -> Layer:
    """Narrowing an F32 source in the inner loop would take more loads, and more registers than a Mali has."""
    source = layer.convolve.source
    if source.info.data_type is DataType.F16:
        return layer
    halves = recording.schedule.temporary(DataType.F16, source.info.shape, source)
    record(Convert(source, halves), recording)
    return replace(layer, convolve=replace(layer.convolve, source=halves))


def _outside(convolve: Convolve, terms: int, recording: Recording) -> Value:
    """The pixel that stands for those outside the source."""
    pixel = np.zeros(convolve.channels, convolve.source.info.data_type.dtype)
    pixel[:terms] = operands.source_offset(convolve)
    return recording.constant(pixel, DataType.of(pixel.dtype))


def _in_groups_of(group: int, kernel: Kernel) -> Kernel:
    return kernel._replace(group=min(group, kernel.group))


def _tiled(layer: Layer, choice: Choice, recording: Recording) -> None:
    convolve, device, elements = layer.convolve, recording.device, layer.elements // layer.sets
    shapes = [(2, 2), (2, 1), (1, 1)] if convolve.output_channels > TILE else [(2, 1), (1, 1)]
    for high, wide in shapes:
        down, across = divide_up(elements, high * TILE), divide_up(convolve.output_channels, wide * TILE)
        tiles = layer.sets * convolve.groups * down * across
        fills = tiles >= _GROUPS_PER_UNIT * device.compute_units and elements > TILE
        if fills and choices.tiled_local_bytes(high, wide) <= device.local_bytes:
            break
    # With these, two or three groups fit in a compute unit's 65,536 registers. The compiler would take a few more.
    registers = 128 if wide == 2 else 80
    kernel = kernel_for(
        layer, convolve.weights, "convolve_tiled", recording, most_registers=registers, HIGH=high, WIDE=wide
    )
    if kernel.group != TILED_GROUP:  # Its registers leave no room for so many items.
        return _in_registers(layer, Choice(choices.REGISTERS, 4, device.profile.group), recording)
    reading = _APART if convolve.channels % 4 else _AS_A_VECTOR if layer.has_vectors_of(4) else _OF_ONE_ELEMENT
    recording.launch(
        kernel,
        tiles,
        *(*windows(convolve), *packed_weights(layer, recording).arguments(recording), *results(layer, recording)),
        _totals(layer, convolve.depth, tiles * TILED_GROUP * 4 * high * wide, recording),
        *(elements, convolve.output_channels, layer.quads, convolve.depth, reading),
        *map(divisor, (convolve.columns.taps, across, down, convolve.groups)),
        work=high * wide * (4 * USUAL_WORK + 24 * convolve.depth),
    )


def _winograd(layer: Layer, choice: Choice, recording: Recording) -> None:
    if layer.weight_offsets is not None:
        layer = Layer(replace(layer.convolve, weights=layer.widened), layer.widened, None, None)
    convolve, side, schedule = layer.convolve, choice.pixels, recording.schedule
    channels, outputs, pitch = convolve.channels, convolve.output_channels, 4 * layer.quads
    points, tiles, matrix = (side + 2) ** 2, convolve.tiles(side), channels * pitch
    of_weights, of_elements, of_products = (
        kernel_for(layer, convolve.weights, "winograd", recording, f"transform_{name}", TILE=side)
        for name in ("weights", "elements", "products")
    )
    weights = schedule.temporary(DataType.F32, [points * matrix], convolve.weights)
    elements, products = (schedule.temporary(DataType.F32, [points * tiles * count]) for count in (channels, outputs))
    extents, work = [divisor(divide_up(axis.outputs, side)) for axis in (convolve.rows, convolve.columns)], 32 * points

    recording.spread(of_weights, matrix, packed_weights(layer, recording).value, weights, matrix, work=work)
    recording.spread(of_elements, tiles * channels, *windows(convolve), elements, tiles * channels, *extents, work=work)
    per_point = Convolve(
        source=elements,
        weights=weights,
        bias=None,
        target=products,
        activation=ActivationLayerInfo(function=ActivationFunction.IDENTITY),
        scaling=None,
        items=points,
        rows=Slide.still(1),
        columns=Slide.still(tiles),
        groups=1,
        channels=channels,
        output_channels=outputs,
        source_strides=Strides(0, tiles * channels, 0, channels, 1),
        weight_strides=Strides(0, 1, 0, 0, pitch),
        target_strides=Strides(0, tiles * outputs, 0, outputs, 1),
        weights_per_item=matrix,
    )
    record(per_point, recording)
    recording.spread(
        of_products,
        tiles * outputs,
        *(products, tiles * outputs, *results(layer, recording), convolve.rows.outputs, convolve.columns.outputs),
        *(*extents, divisor(outputs)),
        work=work,
    )


_METHODS = {
    choices.SINGLY: _singly,
    choices.DEPTHWISE: _depthwise,
    choices.REGISTERS: _in_registers,
    choices.TILED: _tiled,
    choices.WINOGRAD: _winograd,
}
