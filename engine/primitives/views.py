"""Ways to look at a tensor's storage, as NumPy's views are. Copying one view to another rearranges a tensor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from engine.primitives import Value
from engine.primitives.moves import Move, Stride, byte_strides


@dataclass(frozen=True)
class View:
    """`strides` and `offset` count bytes."""

    value: Value
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def of(cls, value: Value) -> Self:
        return cls(value, value.info.shape, tuple(byte_strides(value.info)))

    @classmethod
    def reshaped(cls, value: Value, shape: Sequence[int]) -> Self:
        """The view of a value whose rows are not padded."""
        return cls(value, (value.info.size,), (value.info.itemsize,)).split(0, *shape)

    def permuted(self, order: Sequence[int]) -> Self:
        return replace(self, shape=tuple(self.shape[i] for i in order), strides=tuple(self.strides[i] for i in order))

    def sliced(self, axis: int, part: range) -> Self:
        step = part.step if len(part) > 1 else 1
        view = self._with_axes(axis, [len(part)], [self.strides[axis] * step])
        return replace(view, offset=self.offset + part.start * self.strides[axis])

    def split(self, axis: int, *sizes: int) -> Self:
        """One axis as several, outermost first."""
        strides = [self.strides[axis]]
        for size in reversed(sizes):
            strides.insert(0, strides[0] * size)
        return self._with_axes(axis, sizes, strides[1:])

    def broadcast(self, shape: Sequence[int]) -> Self:
        own = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return replace(self, shape=tuple(shape), strides=(0,) * (len(shape) - len(own)) + tuple(own))

    def move_to(self, target: "View") -> Move:
        return Move.of(
            self.offset, target.offset, map(Stride, self.shape, self.strides, target.strides), self.value.info.itemsize
        )

    def _with_axes(self, axis: int, sizes: Sequence[int], strides: Sequence[int]) -> Self:
        axis %= len(self.shape)
        return replace(
            self,
            shape=(*self.shape[:axis], *sizes, *self.shape[axis + 1 :]),
            strides=(*self.strides[:axis], *strides, *self.strides[axis + 1 :]),
        )
