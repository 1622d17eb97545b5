"""Quantizing without division, and with the same bytes.

Quantizing rounds the F32 quotient x / s. Split 1 / s into two floats, high + low. Then fma(x, high, x·low) is
within 2^-46 (relative) of x / s before its own rounding, so it gives the same F32 unless x / s lies that close to
the midpoint of two floats. Even then the stored integer changes only if one of the two is a value at which rounding
steps. Those are few, so each can be checked: no float x may lie that close to s × such a midpoint.
About one 8-bit scale in five thousand fails, and is then divided by.
"""

from functools import cache

import numpy as np

from schemas import RoundingPolicy
from schemas.values import Array

_MARGIN = 2.0**-45
_MOST_CHECKS = 1 << 19
# Past this, a product could overflow or lose bits as a subnormal.
_LARGEST_SCALE = 2.0**60


def split_reciprocals(scales: Array, bits: int, policy: RoundingPolicy) -> tuple[Array, Array] | None:
    """`high` and `low` for each F32 scale, or None unless all are proven for integers of `bits` bits."""
    wide = scales.astype(np.float64)
    if bits > 16 or len(scales) << (bits + 1) > _MOST_CHECKS:
        return None
    if wide.max() > _LARGEST_SCALE or wide.min() < 1 / _LARGEST_SCALE:
        return None
    critical = np.outer(wide, _midpoints(bits, policy is RoundingPolicy.TO_ZERO))  # Exact: 24 bits by 25.
    if (np.abs(critical.astype(np.float32) - critical) <= critical * _MARGIN).any():
        return None
    exact = 1 / wide
    high = exact.astype(np.float32)
    # `low` must be positive, or an infinite x would give ∞ − ∞ or ∞ × 0.
    high = np.where(high < exact, high, np.nextafter(high, np.float32(0)))
    return high, (exact - high).astype(np.float32)


@cache
def _midpoints(bits: int, truncate: bool) -> Array:
    """The midpoints on both sides of every quotient at which rounding steps."""
    # An 8-bit value can lie 255 steps from its offset. 16-bit types have no offset.
    steps = np.arange(1, 257 if bits == 8 else 32769, dtype=np.float32) - np.float32(0 if truncate else 0.5)
    neighbours = np.nextafter(steps, np.array([[0], [np.inf]], np.float32))
    return np.ravel((neighbours.astype(np.float64) + steps) / 2)
