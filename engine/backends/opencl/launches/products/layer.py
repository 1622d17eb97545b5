"""A convolution as the device's kernels see it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.backends.opencl.recording import Recording, divide_up
from engine.numerics.affine import Affine
from engine.primitives import Convolve, Value
from schemas import DataType
from schemas.values import Array

PASS_TERMS = 256
"""That of common.cl. A sum in F32 also holds so many products of bytes exactly."""


@dataclass(frozen=True)
class Layer:
    convolve: Convolve
    """Its weights are as narrow as they were stored, whatever its arithmetic."""
    widened: Value
    """The weights as the primitive had them."""
    weight_offsets: Array | None
    """For weights that are bytes, one for each output channel of all groups, as are the factors."""
    factors: Array | None

    @classmethod
    def of(cls, primitive: Convolve, recording: Recording) -> "Layer":
        convolve, outputs = primitive.flattened(), primitive.groups * primitive.output_channels
        offsets = factors = None
        if convolve.scaling:
            offsets, factors = convolve.scaling.weight_offsets, convolve.scaling.factors
        elif narrow := recording.narrow_forms.get(recording.schedule.storage(convolve.weights)):
            if narrow.info.data_type is DataType.F16:
                convolve = replace(convolve, weights=narrow)
            elif _scales_output_channels(affine := Affine.of(narrow.info), convolve):
                convolve, offsets, factors = replace(convolve, weights=narrow), affine.offsets, affine.scales
        if offsets is None or factors is None:
            return cls(convolve, primitive.weights, None, None)
        return cls(convolve, primitive.weights, np.resize(offsets, outputs), np.resize(factors, outputs))

    @property
    def is_integer(self) -> bool:
        return self.convolve.scaling is not None

    @property
    def is_half(self) -> bool:
        """Whether it multiplies in F16."""
        return self.widened.info.data_type is DataType.F16

    @property
    def packed_type(self) -> DataType:
        """A dot product wants both sides signed, or neither. Beside floats, one signedness saves a program."""
        if self.is_integer:
            return DataType.of(self.convolve.source.info.data_type.dtype)
        return self.convolve.weights.info.data_type if self.weight_offsets is None else DataType.S8

    @cached_property
    def packed_offsets(self) -> Array | None:
        """Those of bytes once they have the `packed_type`."""
        if self.weight_offsets is None or self.convolve.weights.info.data_type.dtype == self.packed_type.dtype:
            return self.weight_offsets
        return self.weight_offsets + (128 if self.packed_type is DataType.U8 else -128)

    @property
    def has_offsets(self) -> bool:
        return self.packed_offsets is not None and bool(self.packed_offsets.any())

    @property
    def step(self) -> int:
        """STEP of multipliers.cl: the channels in 128 bits of its arithmetic."""
        if self.is_integer:
            return 16
        return 8 if self.is_half else 4

    @property
    def quads(self) -> int:
        """The fours of one group's output channels."""
        return divide_up(self.convolve.output_channels, 4)

    @property
    def sets(self) -> int:
        """How many sets of weights it has."""
        return self.convolve.items if self.convolve.weights_per_item else 1

    @property
    def elements(self) -> int:
        """The target's, without their channels."""
        return self.convolve.items * self.convolve.rows.outputs * self.convolve.columns.outputs

    def tiles(self, pixels: int) -> int:
        """How many tiles of so many neighbours in a row, by four output channels, cover the target."""
        convolve = self.convolve
        quads = convolve.groups // 4 if convolve.is_depthwise else convolve.groups * self.quads
        return convolve.items * convolve.rows.outputs * divide_up(convolve.columns.outputs, pixels) * quads

    def has_vectors_of(self, width: int) -> bool:
        """Whether every pixel's channels are neighbours, and start at a multiple of `width` elements."""
        convolve, (start, item, row, column, channel) = self.convolve, self.convolve.source_strides
        axes = (convolve.items, item), (convolve.rows.size, row), (convolve.columns.size, column)
        return channel == 1 and start % width == 0 and all(size == 1 or stride % width == 0 for size, stride in axes)

    @cached_property
    def description(self) -> str:
        """All that its speed depends on."""
        convolve, rows, columns = self.convolve, self.convolve.rows, self.convolve.columns
        parts = [
            f"{convolve.items}×{rows.outputs}×{columns.outputs}",
            f"{convolve.groups * convolve.channels}→{convolve.groups * convolve.output_channels}",
            f"{rows.taps}×{columns.taps}",
        ]
        details = {"stride": columns.stride, "dilation": columns.dilation, "groups": convolve.groups, "sets": self.sets}
        parts += [f"{name} {count}" for name, count in details.items() if count > 1]
        types = (value.info.data_type.dtype.name for value in (convolve.source, convolve.weights, self.widened))
        return ", ".join([*parts, "{} by {} in {}".format(*types)])


def _scales_output_channels(affine: Affine, convolve: Convolve) -> bool:
    """Whether quantized weights have one scale for all of each sum: the same, or one for each output channel."""
    if len(affine.scales) == 1:
        return True
    strides, period = convolve.weight_strides, affine.run * len(affine.scales)
    axes = [(convolve.rows.taps, strides.row), (convolve.columns.taps, strides.column)]
    axes += [(convolve.channels, strides.channel), (convolve.items, convolve.weights_per_item)]
    # Every other axis must stay within one scale's run, or else leap to the same scale again.
    reaches = [(size - 1) * stride for size, stride in axes if stride % period]
    first = strides.start % period
    stays = first + sum(x for x in reaches if x < 0) >= 0 and first + sum(x for x in reaches if x > 0) < affine.run
    return stays and strides.item == affine.run and len(affine.scales) == convolve.groups * convolve.output_channels
