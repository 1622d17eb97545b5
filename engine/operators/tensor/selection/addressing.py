"""Which runs of a tensor some indices name, for gathering and scattering alike."""

import math
from typing import NamedTuple

import numpy as np

from engine.operators.common.checks import axis_of, require_data_type, require_one_scale
from engine.operators.tensor.selection.top_k import require_indexable
from engine.primitives import Locate, Value
from engine.primitives.schedule import Schedule
from schemas import DataLayoutDimension, DataType, InvalidRequestError, TensorInfo
from schemas.values import Array


class Addressing(NamedTuple):
    """The tensor is seen as `length` runs of `run` elements. The first four fields are those of `Locate`."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    counts: tuple[int, ...]
    steps: tuple[int, ...]
    length: int
    rest: tuple[int, ...]
    """The shape of a run."""

    @classmethod
    def of_tuples(cls, x: TensorInfo, indices: TensorInfo, batch_dims: int = 0) -> "Addressing":
        if batch_dims and batch_dims >= min(x.rank, indices.rank):
            raise InvalidRequestError(f"expected less than both ranks, got {batch_dims}", "descriptor.batch_dims")
        if not indices.rank or not 0 < indices.shape[-1] <= x.rank - batch_dims:
            raise InvalidRequestError(
                f"expected a last axis of 1 to {x.rank - batch_dims} coordinates, got {list(indices.shape)}",
                "inputs.indices.shape",
            )
        if indices.shape[:batch_dims] != x.shape[:batch_dims]:
            raise InvalidRequestError(
                f"expected it to start with {list(x.shape[:batch_dims])}, got {list(indices.shape)}",
                "inputs.indices.shape",
            )
        end, counts = batch_dims + indices.shape[-1], indices.shape[:-1]
        length, *strides = _strides(x, indices, end)
        steps = (*strides[:batch_dims], *[0] * (len(counts) - batch_dims))
        return cls(x.shape[batch_dims:end], tuple(strides[batch_dims:]), counts, steps, length, x.shape[end:])

    @classmethod
    def of_elements(cls, x: TensorInfo, indices: TensorInfo, along: int | DataLayoutDimension) -> "Addressing":
        axis = axis_of(x, along)
        if indices.rank != x.rank or any(indices.shape[n] > x.shape[n] for n in range(x.rank) if n != axis):
            raise InvalidRequestError(
                f"expected at most {list(x.shape)} but for axis {axis}, got {list(indices.shape)}",
                "inputs.indices.shape",
            )
        length, *strides = _strides(x, indices, x.rank)
        steps = (*strides[:axis], 0, *strides[axis + 1 :])
        return cls((x.shape[axis],), (strides[axis],), indices.shape, steps, length, ())

    @property
    def run(self) -> int:
        return math.prod(self.rest)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of all the runs that are named."""
        return self.counts + self.rest

    def places(self, indices: Array) -> Array:
        """For the reference: the number of each run that is named, or −1."""
        coordinates, sizes = indices.reshape(-1, len(self.sizes)).astype(np.int64), np.array(self.sizes)
        is_inside = ((coordinates >= -sizes) & (coordinates < sizes)).all(1)
        starts = np.zeros(self.counts, np.int64)
        for positions, step in zip(np.indices(self.counts, sparse=True), self.steps, strict=True):
            starts += positions * step
        return np.where(is_inside, starts.ravel() + coordinates % np.maximum(sizes, 1) @ self.strides, -1)

    def locate(self, schedule: Schedule, indices: Value) -> Value:
        coordinates = schedule.cast(indices, DataType.S32)
        places = schedule.temporary(DataType.S32, self.counts, coordinates)
        schedule.add(Locate(coordinates, places, self.sizes, self.strides, self.counts or (1,), self.steps or (0,)))
        return places


def stored_zero(x: TensorInfo) -> int:
    """A real zero as it is stored. Only types of one byte have offsets."""
    return x.quantization.offset[0] if x.quantization else 0


def _strides(x: TensorInfo, indices: TensorInfo, axes: int) -> list[int]:
    """The number of runs along so many first axes, and then the stride of each. It checks both inputs."""
    require_data_type("indices", indices, (DataType.S32, DataType.S64))
    require_one_scale("input", x)
    require_indexable("input", math.prod(filter(None, x.shape[:axes])))
    return [math.prod(x.shape[axis:axes]) for axis in range(axes + 1)]
