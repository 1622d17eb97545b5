"""Memory for tensors."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from engine import _native
from schemas.values import Array

# Below this, malloc reuses memory by itself.
_LEAST_POOLED_BYTES = 64 << 10
_BYTE = np.dtype(np.uint8)


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any] = _BYTE) -> Array:
    """Like `numpy.empty`, but a large array takes pages that an earlier one has already faulted in."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < _LEAST_POOLED_BYTES:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, memoryview(_native.Block(nbytes)))


def allocator(shape: tuple[int, ...], dtype: np.dtype[Any] = _BYTE) -> Callable[[], Array]:
    """`allocate` for a size that comes again and again."""
    return partial(np.empty if math.prod(shape) * dtype.itemsize < _LEAST_POOLED_BYTES else allocate, shape, dtype)


def give_back() -> None:
    """Returns free memory to the system. Planning a model leaves several times its weights behind."""
    _native.give_back()


def reusable_bytes() -> int:
    """Freed memory that is held for the next `allocate`."""
    return _native.reusable_bytes()
