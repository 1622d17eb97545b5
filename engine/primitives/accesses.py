"""Which primitives of a schedule read and write each value, for the rewrites that join them."""

import math
from collections import defaultdict
from collections.abc import Sequence

from engine.primitives import (
    Convert,
    Convolve,
    Copy,
    Lookup,
    Normalize,
    Pointwise,
    Pool,
    Primitive,
    Reduce,
    Resize,
    Softmax,
    Value,
)
from engine.primitives.attention import Attend
from engine.primitives.conversion import Cast
from engine.primitives.geometry import SampleGrid
from engine.primitives.normalization import NormalizeRows
from engine.primitives.pointwise import Compare, Select
from engine.primitives.schedule import Schedule
from engine.primitives.selection import Gather

_MOST_USERS = 16
_WRITING_ONLY_A_TARGET = (
    Attend,
    Cast,
    Compare,
    Convert,
    Convolve,
    Copy,
    Gather,
    Lookup,
    Normalize,
    NormalizeRows,
    Pointwise,
    Pool,
    Reduce,
    Resize,
    SampleGrid,
    Select,
    Softmax,
)


class Accesses:
    """A primitive keeps its index when it is replaced, and leaves None when it is dropped."""

    def __init__(self, primitives: Sequence[Primitive | None], schedule: Schedule) -> None:
        self.primitives = list(primitives)
        self.schedule = schedule
        self._ends = {*schedule.inputs, *schedule.outputs}
        self._users: dict[Value, set[int]] = defaultdict(set)
        for index, primitive in enumerate(primitives):
            self.put(index, primitive)

    def put(self, index: int, primitive: Primitive | None) -> None:
        if old := self.primitives[index]:
            for value in old.values:
                self._users[self.schedule.storage(value)].discard(index)
        self.primitives[index] = primitive
        for value in primitive.values if primitive else ():
            self._users[self.schedule.storage(value)].add(index)

    def users(self, value: Value) -> list[int]:
        """All that read or write its storage, in order."""
        return sorted(self._users[self.schedule.storage(value)])

    def is_crowded(self, *values: Value) -> bool:
        """Whether one has so many users that rewrites must leave it alone, for planning to stay linear."""
        return any(len(self._users[self.schedule.storage(value)]) > _MOST_USERS for value in values)

    def writers(self, value: Value) -> list[int]:
        """Those that may write it."""
        return [index for index in self.users(value) if self._may_write(self.primitives[index], value)]

    def is_final_before(self, value: Value, index: int) -> bool:
        return all(writer < index for writer in self.writers(value))

    def is_temporary(self, value: Value) -> bool:
        storage = self.schedule.storage(value)
        return storage not in self._ends and storage not in self.schedule.constants

    def is_same(self, a: Value, b: Value) -> bool:
        return self.schedule.storage(a) is self.schedule.storage(b)

    def _may_write(self, primitive: Primitive | None, value: Value) -> bool:
        return not isinstance(primitive, _WRITING_ONLY_A_TARGET) or self.is_same(primitive.target, value)


def bytes_written(primitive: Attend | Convolve | Copy) -> int:
    if isinstance(primitive, Attend):
        return 4 * primitive.items * primitive.heads * primitive.queries * primitive.value_depth
    if isinstance(primitive, Copy):
        return primitive.move.run * math.prod(loop.turns for loop in primitive.move.loops)
    elements = primitive.items * primitive.rows.outputs * primitive.columns.outputs
    return elements * primitive.groups * primitive.output_channels * primitive.target.info.itemsize
