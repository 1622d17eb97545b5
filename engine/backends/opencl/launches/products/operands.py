"""A layer's operands as its kernels take them: packed, and as the macros and arguments of products.cl."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.backends.opencl.arguments import activation, halves_among, slide, type_code
from engine.backends.opencl.launches.products.layer import Layer
from engine.backends.opencl.programs import Kernel
from engine.backends.opencl.recording import Argument, Recording, divide_up, divisor, type_name
from engine.primitives import Convolve, Slide, Strides, Value
from schemas import DataType
from schemas.values import Array


class Weave(NamedTuple):
    """How many terms share a vector of weights, and the strides within it to the next term and output channel."""

    terms: int = 1
    term_stride: int = 0
    output_stride: int = 1


PLAIN, FOR_HALVES, FOR_DOT_PRODUCTS = Weave(), Weave(2, 4, 1), Weave(4, 1, 4)


class Weights(NamedTuple):
    value: Value
    per_item: int
    offsets: Array | None

    def arguments(self, recording: Recording) -> list[Argument]:
        """WEIGHTS of products.cl."""
        return [
            self.value,
            self.per_item,
            None if self.offsets is None else recording.constant(self.offsets, DataType.S32),
        ]


def packed_weights(layer: Layer, recording: Recording, weave: Weave = PLAIN, run: int = 0, padded: int = 0) -> Weights:
    """Each `run` of terms is filled up to `padded`. By default there is no filling."""
    convolve, weights, data_type = layer.convolve, layer.convolve.weights, layer.packed_type
    run, padded = run or convolve.depth, padded or convolve.depth
    flip = 0 if weights.info.data_type.dtype == data_type.dtype else 0x80
    depth, pitch = convolve.depth // run * padded, 4 * layer.quads
    per_set = depth * convolve.groups * pitch
    packed = recording.schedule.temporary(data_type, [layer.sets * per_set], weights)
    recording.spread(
        recording.kernel("packing", "pack_weights"),
        packed.info.size,
        *(weights, type_code(weights), strides(convolve.weight_strides, convolve.weights_per_item), flip),
        *(packed, packed.info.size, convolve.output_channels, run, (*weave, 0)),
        *map(divisor, (padded, pitch, convolve.groups, depth, convolve.columns.taps, convolve.channels)),
    )
    return Weights(packed, per_set if convolve.weights_per_item else 0, layer.packed_offsets)


def weight_sums(layer: Layer, weights: Weights, recording: Recording) -> Value:
    """Of each column of bytes that are woven FOR_DOT_PRODUCTS."""
    packed, width = weights.value, layer.convolve.groups * 4 * layer.quads
    sums = recording.schedule.temporary(DataType.S32, [layer.sets * width], packed)
    count, words = sums.info.size, packed.info.size // (4 * sums.info.size)
    kernel = recording.kernel("packing", "sum_weights")
    recording.spread(kernel, count, packed, type_code(packed), sums, count, words, divisor(width), work=16 * words)
    return sums


def in_whole_steps(layer: Layer, recording: Recording) -> tuple[Convolve, int]:
    """The convolution on a source whose channels are whole, aligned steps, and how many of those channels are real."""
    convolve, step = layer.convolve, layer.step
    if convolve.channels % step == 0 and layer.has_vectors_of(step):
        return convolve, convolve.channels

    def filled(terms: int) -> int:
        return step * divide_up(terms, step)

    # The three channels of a picture leave most of a step empty, so a row of each window takes their place.
    read, left = convolve.columns, Slide.still(convolve.columns.outputs)
    if read.outputs * filled(read.taps * convolve.channels) > read.size * filled(convolve.channels):
        read, left = Slide.still(read.size), read
    terms, source = read.taps * convolve.channels, convolve.source
    shape = [convolve.items, convolve.rows.size, read.outputs, convolve.groups * filled(terms)]
    packed = recording.schedule.temporary(DataType.of(source.info.data_type.dtype), shape, source)
    recording.spread(
        recording.kernel("packing", "pack_source"),
        packed.info.size,
        *(source, type_code(source), strides(convolve.source_strides), source_offset(convolve), slide(read)),
        *(packed, packed.info.size),
        *map(divisor, (convolve.rows.size, read.outputs, convolve.groups, filled(terms), convolve.channels)),
    )
    _, height, width, channels = shape
    dense = Strides(0, height * width * channels, width * channels, channels, 1)
    return replace(convolve, source=packed, source_strides=dense, columns=left, channels=filled(terms)), terms


def source_offset(convolve: Convolve) -> int:
    return convolve.scaling.source_offset if convolve.scaling else 0


def kernel_for(
    layer: Layer,
    weights: Value,
    file: str,
    recording: Recording,
    name: str = "",
    most_registers: int = 0,
    **macros: int,
) -> Kernel:
    source = layer.convolve.source.info
    return recording.kernel(
        file,
        name or file,
        most_registers,
        SOURCE=type_name(source),
        SOURCE_BYTES=source.itemsize,
        WEIGHT=type_name(weights.info),
        WEIGHT_BYTES=weights.info.itemsize,
        INTEGERS=int(layer.is_integer),
        HALVES=halves_among([layer.convolve.source, layer.convolve.target]),
        **macros,
    )


def strides(own: Strides, per_item: int = 0) -> Array:
    return np.array([*own, per_item, 0, 0], np.int32)


def windows(convolve: Convolve) -> list[Argument]:
    """WINDOWS of windows.cl."""
    axes = map(slide, (convolve.rows, convolve.columns))
    extents = map(divisor, (convolve.rows.outputs, convolve.columns.outputs, convolve.channels))
    return [convolve.source, source_offset(convolve), strides(convolve.source_strides), *axes, *extents]


def results(layer: Layer, recording: Recording) -> list[Argument]:
    """RESULTS of products.cl."""
    convolve, scaling = layer.convolve, layer.convolve.scaling
    return [
        *(convolve.target, type_code(convolve.target), strides(convolve.target_strides), convolve.bias),
        None if layer.factors is None else recording.constant(layer.factors),
        activation(convolve.activation),
        *((float(scaling.divisor), scaling.target_offset) if scaling else (1.0, 0)),
        *(convolve.addend, strides(convolve.addend_strides), np.array(convolve.bounds, np.float32)),
    ]
