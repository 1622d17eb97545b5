"""Between stored integers and real values, in NumPy."""

import numpy as np

from engine.numerics.affine import Affine
from schemas import (
    RoundingPolicy,
    Tensor,
    TensorInfo,
)
from schemas.values import Array


def real_values(tensor: Tensor) -> Array:
    """The F32 values that a float or quantized tensor stands for."""
    scale, offset = Affine.of(tensor.info).broadcastable()
    return np.asarray((tensor.array.astype(np.float32) - offset.astype(np.float32)) * scale)


def quantized(real: Array, info: TensorInfo, policy: RoundingPolicy) -> Array:
    """The stored values of `info` that stand for the F32 values `real`."""
    scale, offset = Affine.of(info).broadcastable()
    steps = np.nan_to_num(real / scale).astype(np.float64)
    match policy:
        case RoundingPolicy.TO_NEAREST_EVEN:
            whole = np.rint(steps)
        case RoundingPolicy.TO_NEAREST_UP:
            whole = np.trunc(steps + np.copysign(0.5, steps))
        case RoundingPolicy.TO_ZERO:
            whole = np.trunc(steps)
    limits = np.iinfo(info.data_type.dtype)
    return np.asarray(np.clip(whole + offset, limits.min, limits.max))
