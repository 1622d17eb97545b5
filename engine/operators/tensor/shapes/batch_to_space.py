"""Moves between the batch and the spatial axes. The two operators are one mapping, read in opposite directions:

space[n, c, y·bh + i − top, x·bw + j − left] = batch[(i·bw + j)·N + n, c, y, x]
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.numerics.affine import Affine
from engine.operators.common.checks import require_rank, stated_layout
from engine.operators.common.results import rearranged
from engine.primitives import Copy, Value
from engine.primitives.moves import Move, Stride, byte_strides
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    BatchToSpaceNdDescriptor,
    DataLayout,
    DataType,
    InvalidRequestError,
    SpaceToBatchNdDescriptor,
    Tensor,
    TensorInfo,
)
from schemas.descriptors.shapes import BlockDescriptor
from schemas.layout import resolve_axis
from schemas.values import Array


class BatchToSpaceNd(Operator[BatchToSpaceNdDescriptor]):
    """Interleaves batch items into blocks of `block_shape`, and then takes `crops` off the edges.

    The position in the block varies slowest along the batch. Takes rank 4, or rank 3 with one spatial axis.
    """

    name = "batch_to_space_nd"
    traits = (Trait.MOVES_ONLY,)
    descriptor = BatchToSpaceNdDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "U8", "shape": [4, 1, 1, 2], "data": [1, 2, 3, 4, 5, 6, 7, 8]}},
        "descriptor": {"block_shape": [2, 2]},
    }
    workloads = (({"data_type": "F32", "shape": [4, 64, 64, 64], "layout": "NCHW"}, {"block_shape": [2, 2]}),)

    def infer(self, inputs: Infos, descriptor: BatchToSpaceNdDescriptor) -> Infos:
        x = inputs["input"]
        blocks = _Blocks.of(x, descriptor, "crops")
        shape = list(x.shape)
        shape[0], remainder = divmod(x.shape[0], blocks.elements)
        if remainder:
            raise InvalidRequestError(
                f"expected a batch that {blocks.elements}, the block's size, divides; got {x.shape[0]}", _BLOCK_FIELD
            )
        for axis, block, margin in blocks.spatial:
            shape[axis] = x.shape[axis] * block - sum(margin)
            if shape[axis] < 1:
                raise InvalidRequestError(
                    f"{list(margin)} leaves nothing of {x.shape[axis] * block}", "descriptor.crops"
                )
        return {"output": blocks.output(x, shape)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: BatchToSpaceNdDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        batch = inputs["input"]
        blocks = _Blocks.of(batch.info, descriptor, "crops")
        space = np.empty(blocks.full_shape(outputs["output"]), batch.array.dtype)
        elements = blocks.elements_first(space)
        elements[...] = batch.array.reshape(elements.shape)
        return {"output": space[blocks.inner_slice(outputs["output"])]}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: BatchToSpaceNdDescriptor, outputs: Values) -> None:
        batch, space = schedule.strided(inputs["input"]), outputs["output"]
        blocks = _Blocks.of(batch.info, descriptor, "crops")
        for move in blocks.moves(batch.info, byte_strides(space.info), blocks.inner_box(space.info)):
            schedule.add(Copy(batch, space, move))


class SpaceToBatchNd(Operator[SpaceToBatchNdDescriptor]):
    """Pads with real zeros, and then deals each position of `block_shape` to batch items of its own.

    The inverse of `batch_to_space_nd`. Takes rank 4, or rank 3 with one spatial axis.
    """

    name = "space_to_batch_nd"
    traits = (Trait.MOVES_ONLY,)
    descriptor = SpaceToBatchNdDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "U8", "shape": [1, 1, 2, 4], "data": [1, 3, 2, 4, 5, 7, 6, 8]}},
        "descriptor": {"block_shape": [2, 2]},
    }
    workloads = (({"data_type": "F32", "shape": [1, 64, 128, 128], "layout": "NCHW"}, {"block_shape": [2, 2]}),)

    def infer(self, inputs: Infos, descriptor: SpaceToBatchNdDescriptor) -> Infos:
        x = inputs["input"]
        blocks = _Blocks.of(x, descriptor, "pad_list")
        shape = blocks.full_shape(x)
        shape[0] *= blocks.elements
        for axis, block, _ in blocks.spatial:
            if shape[axis] % block:
                raise InvalidRequestError(
                    f"{block} does not divide {shape[axis]}, axis {axis} with its padding", _BLOCK_FIELD
                )
            shape[axis] //= block
        return {"output": blocks.output(x, shape)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: SpaceToBatchNdDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x = inputs["input"]
        blocks = _Blocks.of(x.info, descriptor, "pad_list")
        space = np.full(blocks.full_shape(x.info), Affine.of(outputs["output"]).broadcastable()[1], x.array.dtype)
        space[blocks.inner_slice(x.info)] = x.array
        return {"output": blocks.elements_first(space)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: SpaceToBatchNdDescriptor, outputs: Values) -> None:
        space, batch = schedule.strided(inputs["input"]), outputs["output"]
        blocks = _Blocks.of(space.info, descriptor, "pad_list")
        if space.info.size:
            for move in blocks.moves(batch.info, byte_strides(space.info), blocks.inner_box(space.info)):
                schedule.add(Copy(space, batch, move.reversed()))
        if rim := blocks.rim_boxes(space.info):
            zeros, strides = _real_zeros(schedule, batch.info, blocks.channel_axis)
            for box in rim:
                for move in blocks.moves(batch.info, strides, box):
                    schedule.add(Copy(zeros, batch, move.reversed()))


_BLOCK_FIELD = "descriptor.block_shape"

Box = Sequence[range]
"""A range along each spatial axis, counted with the margins."""


@dataclass(frozen=True)
class _Blocks:
    layout: DataLayout
    spatial: list[tuple[int, int, tuple[int, int]]]
    """For each spatial axis: its index, the block's length, and the margins before and after."""

    @classmethod
    def of(cls, x: TensorInfo, descriptor: BlockDescriptor, margins_field: str) -> "_Blocks":
        require_rank("input", x, (3, 4))
        layout = stated_layout(x, descriptor)
        axes = range(1, x.rank - 1) if layout is DataLayout.NHWC else range(2, x.rank)
        fields = {field: getattr(descriptor, field) for field in ("block_shape", margins_field)}
        for field, entries in fields.items():
            if field in descriptor.model_fields_set and len(entries) != len(axes):
                raise InvalidRequestError(
                    f"expected one entry per spatial axis, {len(axes)} at rank {x.rank}, got {len(entries)}",
                    f"descriptor.{field}",
                )
        return cls(layout, list(zip(axes, *fields.values(), strict=False)))  # The defaults have two entries.

    @property
    def elements(self) -> int:
        return math.prod(block for _, block, _ in self.spatial)

    @property
    def channel_axis(self) -> int:
        return len(self.spatial) + 1 if self.layout is DataLayout.NHWC else 1

    def output(self, x: TensorInfo, shape: list[int]) -> TensorInfo:
        axis = x.quantization.axis if x.quantization and x.quantization.channels > 1 else None
        if axis is not None and {x.quantization_axis, resolve_axis(axis, x.rank, self.layout)} != {self.channel_axis}:
            raise InvalidRequestError(
                f"expected {self.channel_axis}, the channel axis, since the others move; got {x.quantization_axis}",
                "inputs.input.quantization.axis",
            )
        return rearranged(x, shape, layout=self.layout, quantization=x.quantization)

    def full_shape(self, space: TensorInfo) -> list[int]:
        margins = {axis: sum(margin) for axis, _, margin in self.spatial}
        return [size + margins.get(axis, 0) for axis, size in enumerate(space.shape)]

    def inner_box(self, space: TensorInfo) -> Box:
        return [range(before, before + space.shape[axis]) for axis, _, (before, _) in self.spatial]

    def rim_boxes(self, space: TensorInfo) -> list[Box]:
        """The margins, as boxes that do not overlap."""
        inner, shape = self.inner_box(space), self.full_shape(space)
        full = [range(shape[axis]) for axis, _, _ in self.spatial]
        boxes = [
            [*inner[:i], side, *full[i + 1 :]]
            for i in range(len(inner))
            for side in (range(inner[i].start), range(inner[i].stop, full[i].stop))
        ]
        return [box for box in boxes if all(box)]

    def inner_slice(self, space: TensorInfo) -> tuple[slice, ...]:
        spans = (slice(span.start, span.stop) for span in self.inner_box(space))
        return (slice(None),) * self.spatial[0][0] + tuple(spans)

    def elements_first(self, space: Array) -> Array:
        """The full space viewed in the batch's order: each spatial axis is split, and its elements go first."""
        shape = list(space.shape)
        for axis, block, _ in reversed(self.spatial):
            shape[axis : axis + 1] = shape[axis] // block, block
        element_axes = [axis + 1 + i for i, (axis, _, _) in enumerate(self.spatial)]
        return np.moveaxis(space.reshape(shape), element_axes, range(len(element_axes)))

    def moves(self, batch: TensorInfo, space_strides: list[int], box: Box) -> Iterator[Move]:
        """The copies from `batch` that fill `box`, whose corner is the start of the space tensor."""
        batch_strides, items = byte_strides(batch), batch.shape[0] // self.elements
        whole_axes = {0: items, self.channel_axis: batch.shape[self.channel_axis]}
        pieces = [_block_aligned(span, block) for span, (_, block, _) in zip(box, self.spatial, strict=True)]
        for piece in itertools.product(*pieces):
            loops = {axis: [Stride(n, batch_strides[axis], space_strides[axis])] for axis, n in whole_axes.items()}
            source = target = 0
            element_stride = batch.shape[0] * batch_strides[0]
            for (axis, block, _), (blocks, elements), span in zip(self.spatial, piece, box, strict=True):
                element_stride //= block
                source += blocks.start * batch_strides[axis] + elements.start * element_stride
                target += (blocks.start * block + elements.start - span.start) * space_strides[axis]
                loops[axis] = [
                    Stride(len(blocks), batch_strides[axis], block * space_strides[axis]),
                    Stride(len(elements), element_stride, space_strides[axis]),
                ]
            yield Move.of(source, target, (loop for axis in sorted(loops) for loop in loops[axis]), batch.itemsize)


def _block_aligned(span: range, block: int) -> list[tuple[range, range]]:
    """Cuts `span` into the end of a block, whole blocks, and the start of one: (blocks, elements in each)."""
    (first, head), (last, tail) = divmod(span.start, block), divmod(span.stop, block)
    if first == last:
        return [(range(first, first + 1), range(head, tail))]
    pieces = [
        (range(first, first + (head > 0)), range(head, block)),
        (range(first + (head > 0), last), range(block)),
        (range(last, last + 1), range(tail)),
    ]
    return [piece for piece in pieces if all(piece)]


def _real_zeros(schedule: Schedule, info: TensorInfo, channel_axis: int) -> tuple[Value, list[int]]:
    """A constant, and the strides that make it look like a tensor of real zeros."""
    offsets = Affine.of(info).offsets
    strides = [0] * info.rank
    strides[channel_axis] = info.itemsize if len(offsets) > 1 else 0
    return schedule.constant(offsets, DataType.of(info.data_type.dtype)), strides
