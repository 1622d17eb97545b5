"""Where a move puts each byte of a tensor, as a rule that other strides can be passed through."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.primitives.moves import Move, Stride


@dataclass(frozen=True)
class Relocation:
    """A byte's offset is a number with a digit for each loop of the move, and each digit has a new stride.

    So a walk over the tensor is still a plain walk afterwards, if it never carries from one digit to the next.
    """

    digits: tuple[Stride, ...]
    start: int

    @classmethod
    def of(cls, move: Move, nbytes: int) -> "Relocation | None":
        """None unless the move takes each of its source's `nbytes` exactly once."""
        digits, covered = sorted([Stride(move.run, 1, 1), *move.loops], key=lambda loop: (loop.source, loop.turns)), 1
        for digit in digits:
            if digit.source != covered:
                return None
            covered *= digit.turns
        return cls(tuple(digits), move.target) if covered == nbytes and not move.source else None

    def of_elements(self, start: int, axes: Sequence[tuple[int, int]], itemsize: int) -> list[int] | None:
        """The new start and strides of a walk. `axes` holds sizes and strides, and all count elements."""
        in_bytes = [(size, stride * itemsize) for size, stride in axes]
        found = self._walk(start * itemsize, [*in_bytes, (itemsize, 1)])
        if not found or any(count % itemsize for count in found[:-1]) or (itemsize > 1 and found[-1] != 1):
            return None
        start, *strides = (count // itemsize for count in found[:-1])
        return [start, *(new if size > 1 else old for new, (size, old) in zip(strides, axes, strict=True))]

    def of_source(self, move: Move) -> Move | None:
        """The same move, from where its source's bytes now are."""
        loops = [part for loop in (*move.loops, Stride(move.run, 1, 1)) for part in self._split(loop)]
        if not (found := self._walk(move.source, [(loop.turns, loop.source) for loop in loops])):
            return None
        start, *strides = found
        moved = [loop._replace(source=stride) for loop, stride in zip(loops, strides, strict=True)]
        return Move.of(start, move.target, moved, 1)

    def _split(self, loop: Stride) -> list[Stride]:
        """As several loops, where it passes evenly from one digit to the next."""
        inner = []
        for digit in self.digits:
            if 0 < loop.source < digit.source < loop.turns * loop.source and digit.source % loop.source == 0:
                turns = digit.source // loop.source
                if loop.turns % turns == 0:
                    inner.append(loop._replace(turns=turns))
                    loop = Stride(loop.turns // turns, digit.source, loop.target * turns)
        return [loop, *reversed(inner)]

    def _walk(self, start: int, axes: Sequence[tuple[int, int]]) -> list[int] | None:
        axes = [(size, stride if size > 1 else 0) for size, stride in axes]
        if any(stride < 0 for _, stride in axes):
            return None
        found = [self.start] + [0] * len(axes)
        for turns, unit, new_stride in self.digits:
            first, steps = start // unit % turns, [stride // unit % turns for _, stride in axes]
            if first + sum((size - 1) * step for (size, _), step in zip(axes, steps, strict=True)) >= turns:
                return None
            found = [total + step * new_stride for total, step in zip(found, [first, *steps], strict=True)]
        return found
