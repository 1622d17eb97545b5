"""Sparse weights. They are stored as a tree with a level for each axis, and one more for each axis of their blocks."""

import math

import numpy as np

from engine.importers.tflite.flatbuffer import DamageError, Table
from engine.importers.tflite.schema import FileTensor
from engine.primitives import Constant
from schemas.errors import quote
from schemas.values import Array

_INDEX_TYPES: dict[int, type[np.generic]] = {1: np.int32, 2: np.uint16, 3: np.uint8}


def densified(tensor: FileTensor, sparsity: Table, contents: bytes) -> Constant:
    """It holds the values that are stated and their places, and makes the whole only for the plan that packs it."""
    shape, dtype, (start, size) = tensor.shape, tensor.dtype, tensor.buffer
    stated = np.frombuffer(contents, dtype, size // dtype.itemsize, start).copy()
    try:
        places = _places(sparsity, shape, len(contents))
        if len(places) > len(stated):
            raise ValueError
    except ValueError:
        raise DamageError(f"the sparse values of {quote(tensor.name)} do not fit its shape") from None

    def load() -> Array:
        whole = np.zeros(math.prod(shape), dtype)
        whole[places] = stated[: len(places)]
        return whole

    return Constant(load)


def _places(sparsity: Table, shape: tuple[int, ...], most: int) -> Array:
    """The flat index of each value. Raises ValueError for a tree that is broken, or has more than `most` branches."""
    order, blocked = (sparsity.array(slot, np.int32).tolist() for slot in (0, 1))
    levels, rank = sparsity.tables(2), len(shape)
    is_whole = sorted(order) == list(range(rank + len(blocked))) and len(levels) == len(order)
    if not is_whole or not set(blocked) <= set(range(rank)):
        raise ValueError
    sizes = list(shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for number, axis in enumerate(blocked):
        side = levels[order.index(rank + number)].integer(1, "i")
        if side < 1 or sizes[axis] % side:
            raise ValueError
        sizes, strides = [*sizes, side], [*strides, strides[axis]]
        sizes[axis], strides[axis] = sizes[axis] // side, strides[axis] * side

    places = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if not level.integer(0, "b"):  # Every branch is there.
            if len(places) * sizes[axis] > most:
                raise ValueError
            places = np.add.outer(places, np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        ends, indices = _indices(level, 2), _indices(level, 4)
        if len(ends) != len(places) + 1 or (ends[0], ends[-1]) != (0, len(indices)) or (np.diff(ends) < 0).any():
            raise ValueError
        if ((indices < 0) | (indices >= sizes[axis])).any():
            raise ValueError
        places = places.repeat(np.diff(ends)) + indices * strides[axis]
    return places


def _indices(level: Table, slot: int) -> Array:
    kind, vector = level.integer(slot, "B"), level.table(slot + 1)
    if kind not in _INDEX_TYPES or not vector:
        raise ValueError
    return vector.array(0, _INDEX_TYPES[kind]).astype(np.int64)
