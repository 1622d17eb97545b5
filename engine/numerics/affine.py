"""Affine and fixed-point tensors in one form: real = scale × (stored − offset)."""

import math
from dataclasses import dataclass

import numpy as np

from schemas import TensorInfo
from schemas.values import Array


@dataclass(frozen=True)
class Affine:
    """`scales` (F32) and `offsets` (S32) have one entry per channel, or just one. A plain type has 1 and 0."""

    scales: Array
    offsets: Array
    run: int
    """How many consecutive elements share an entry."""
    trailing_axes: int

    @classmethod
    def of(cls, info: TensorInfo) -> "Affine":
        if quantization := info.quantization:
            scales, offsets = np.broadcast_arrays(quantization.scale, quantization.offset)
        else:
            scales, offsets = np.array([2.0 ** -(info.fixed_point_position or 0)]), np.array([0])
        axis = info.quantization_axis
        trailing = info.shape if axis is None else info.shape[axis + 1 :]
        return cls(scales.astype(np.float32), offsets.astype(np.int32), math.prod(trailing), len(trailing))

    def broadcastable(self) -> tuple[Array, Array]:
        """The scales and offsets, shaped to broadcast over the tensor."""
        shape = (-1,) + (1,) * self.trailing_axes if len(self.scales) > 1 else ()
        return self.scales.reshape(shape), self.offsets.reshape(shape)
