"""Work along one axis of a tensor."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Along(NamedTuple):
    """A tensor seen as [outer, length, inner]."""

    outer: int
    length: int
    inner: int

    @classmethod
    def of(cls, shape: Sequence[int], first: int, last: int | None = None) -> "Along":
        """Along the axes from `first` to `last`."""
        end = 1 + (first if last is None else last)
        return cls(math.prod(shape[:first]), math.prod(shape[first:end]), math.prod(shape[end:]))


class Slide(NamedTuple):
    """Along one axis of `size` elements, output i reads element i·stride + tap·dilation − before for each of `taps`."""

    size: int
    outputs: int
    taps: int = 1
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1

    @classmethod
    def still(cls, size: int) -> "Slide":
        return cls(size, size)

    @property
    def reaches_outside(self) -> bool:
        last = (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation - self.before
        return self.before > 0 or last >= self.size
