"""Strided copies, which is all that rearranging a tensor takes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from schemas import TensorInfo
from schemas.image import INTERLEAVED


class Stride(NamedTuple):
    """One loop of a copy: how often it turns, and the bytes that each side advances."""

    turns: int
    source: int
    target: int


@dataclass(frozen=True)
class Move:
    """Copies `run` bytes at each turn of `loops`, outermost first, from the offsets `source` and `target` on."""

    source: int
    target: int
    loops: tuple[Stride, ...]
    run: int

    @classmethod
    def of(cls, source: int, target: int, loops: Iterable[Stride], run: int) -> "Move":
        """The move with the fewest loops and the longest run that copies the same bytes."""
        merged: list[Stride] = []
        for loop in loops:
            if loop.turns == 1:
                continue
            if merged and merged[-1][1:] == (loop.turns * loop.source, loop.turns * loop.target):
                loop = loop._replace(turns=loop.turns * merged.pop().turns)
            merged.append(loop)
        if merged and merged[-1][1:] == (run, run):
            run *= merged.pop().turns
        return cls(source, target, tuple(merged), run)

    def with_transposition_inside(self) -> "Move":
        """If one loop reads neighbouring runs and another writes them, those two go innermost, in that order."""
        reads = [loop for loop in self.loops if loop.source == self.run != loop.target][-1:]
        writes = [loop for loop in self.loops if loop.target == self.run != loop.source][-1:]
        if not reads or not writes or self.run > 8:
            return self
        return replace(self, loops=(*(loop for loop in self.loops if loop not in reads + writes), *reads, *writes))

    def reversed(self) -> "Move":
        return Move(self.target, self.source, tuple(Stride(n, to, of) for n, of, to in self.loops), self.run)


def byte_strides(info: TensorInfo) -> list[int]:
    """The bytes between neighbours along each axis, with any padding of rows."""
    assert info.is_strided, "Schedule.strided packs planes that no strides describe"
    row_axis = info.rank - (3 if info.format in INTERLEAVED else 2)
    strides = [info.itemsize] * info.rank
    for axis in reversed(range(info.rank - 1)):
        packed = strides[axis + 1] * info.shape[axis + 1]
        strides[axis] = info.row_pitch if info.row_stride and axis == row_axis else packed
    return strides


def unpadding(info: TensorInfo) -> list[Move]:
    """The moves that pack a tensor with padded rows tightly."""
    moves, packed = [], 0
    for plane in info.planes:
        moves.append(Move.of(plane.offset, packed, [Stride(plane.height, plane.stride, plane.length)], plane.length))
        packed += plane.height * plane.length
    return moves
