"""What kernels want to know of an integer matrix that they correlate bytes with."""

import numpy as np

from schemas.values import Array


def factors(matrix: Array) -> tuple[Array, Array] | None:
    """A column and a row of integers whose product is the matrix, if it has them."""
    if not matrix.any():
        return None
    y, x = np.argwhere(matrix)[0]
    column = matrix[:, x] // np.gcd.reduce(matrix[:, x])
    row = matrix[y] // column[y]
    return (column, row) if np.array_equal(np.outer(column, row), matrix) else None


def sum_range(weights: Array) -> tuple[int, int]:
    """The least and the greatest sum."""
    return 255 * int(weights.clip(max=0).sum()), 255 * int(weights.clip(min=0).sum())


def fits(weights: Array, dtype: type[np.integer]) -> bool:
    low, high = sum_range(weights)
    return np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max


def reciprocal(divisor: int, most: int) -> tuple[int, int] | None:
    """A 16-bit m and a shift s for which v·m >> 16 + s is v // divisor, for every v from 0 to `most`."""
    shift = min(max((divisor - 1).bit_length() - 1, 0), 15)
    multiplier = -(-(1 << 16 + shift) // divisor)
    excess = multiplier * divisor - (1 << 16 + shift)
    return (multiplier, shift) if multiplier < 2**16 and excess * most < 1 << 16 + shift else None
