"""A program lowered to primitives, and the memory that lies between them."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from numpy.typing import ArrayLike

from engine.primitives import Broadcast, Cast, Constant, Convert, Copy, Pointwise, Primitive, Stage, Value
from engine.primitives.moves import unpadding
from engine.primitives.views import View
from schemas import DataType, Tensor, TensorInfo
from schemas.data_type import REAL
from schemas.options import Precision
from schemas.tensor import plain_info


@dataclass
class Schedule:
    inputs: list[Value]
    outputs: list[Value]
    constants: dict[Value, Constant]
    primitives: list[Primitive] = field(default_factory=list)
    computed_constants: set[Value] = field(default_factory=set)
    """The values that follow from the `constants` alone."""
    aliases: dict[Value, Value] = field(default_factory=dict)
    """Values that are only another view of the storage of others."""
    precision: Precision = Precision.F32
    """That of the node that is being lowered."""

    def add(self, primitive: Primitive) -> None:
        self.primitives.append(primitive)

    def constant(self, values: ArrayLike, data_type: DataType) -> Value:
        tensor = Tensor(values, data_type=data_type)
        value = Value(tensor.info)
        self.constants[value] = Constant.hashed(tensor.storage)
        return value

    def is_constant(self, value: Value) -> bool:
        return value in self.constants or value in self.computed_constants

    def is_output(self, value: Value) -> bool:
        return value in self._output_set

    @cached_property
    def _output_set(self) -> set[Value]:
        return set(self.outputs)

    def storage(self, value: Value) -> Value:
        return self.aliases.get(value, value)

    def runs_once(self, primitive: Primitive) -> bool:
        """Whether it needs no input, so that a plan can keep its results."""
        return all(map(self.is_constant, primitive.values))

    def note_constants(self, first: int) -> None:
        """Notes that the primitives from this one on compute only constants."""
        touched = (x for primitive in self.primitives[first:] for x in primitive.values)
        self.computed_constants.update(x for x in touched if x not in self.constants)

    def temporary(self, data_type: DataType, shape: Sequence[int], *sources: Value) -> Value:
        return self.temporary_of(plain_info(data_type, tuple(shape)), *sources)

    def temporary_of(self, info: TensorInfo, *sources: Value) -> Value:
        """A new value. If it is to be made from `sources` alone and they are constant, it is made only once."""
        value = Value(info)
        if sources and all(map(self.is_constant, sources)):
            self.computed_constants.add(value)
        return value

    def copy(self, source: View, target: View | Value) -> None:
        """A value as the target takes the view's elements in order."""
        if all(source.shape):
            target = target if isinstance(target, View) else View.reshaped(target, source.shape)
            self.add(Copy(source.value, target.value, source.move_to(target)))

    def gathered(self, view: View) -> Value:
        """The stored values of a view, packed tightly and with no further metadata."""
        target = self.temporary(DataType.of(view.value.info.data_type.dtype), view.shape, view.value)
        self.copy(view, target)
        return target

    def packed(self, value: Value) -> Value:
        """`value` with no padding in its rows."""
        if value.info.nbytes == value.info.size * value.info.itemsize:
            return value
        packed = self.temporary_of(value.info.replace(row_stride=None), value)
        if value.info.size:
            self.primitives += [Copy(value, packed, move) for move in unpadding(value.info)]
        return packed

    def strided(self, value: Value) -> Value:
        """`value` as `View.of` takes it: padded rows stay, unless its planes are padded differently."""
        return value if value.info.is_strided else self.packed(value)

    def as_f32(self, value: Value) -> Value:
        """The real values, packed."""
        return self.as_floats(value, DataType.F32)

    def as_floats(self, value: Value, data_type: DataType) -> Value:
        value = self.packed(value)
        if value.info.data_type is data_type:
            return value
        real = self.temporary(data_type, value.info.shape, value)
        if value.info.size:
            self.add((Convert if value.info.data_type in REAL else Cast)(value, real))
        return real

    def cast(self, value: Value, data_type: DataType, wrap: bool = False) -> Value:
        """The stored values as another type, packed."""
        value = self.packed(value)
        if value.info.data_type is data_type:
            return value
        target = self.temporary(data_type, value.info.shape, value)
        if value.info.size:
            self.add(Cast(value, target, wrap))
        return target

    def filled(self, shape: Sequence[int], number: float, data_type: DataType = DataType.F32) -> Value:
        return self.gathered(View.of(self.constant(number, data_type)).broadcast(shape))

    def permuted(self, value: Value, order: Sequence[int]) -> Value:
        """A packed value, with its axes in this order."""
        return value if list(order) == sorted(order) else self.gathered(View.of(value).permuted(order))

    def f32_beside(self, target: Value) -> Value:
        """A value for real values on their way to `target`: itself, if it is F32."""
        return target if target.info.data_type is DataType.F32 else self.temporary(DataType.F32, target.info.shape)

    @contextmanager
    def f32_for(self, target: Value) -> Iterator[Value]:
        """Gives a value to write real values to, and then stores them in `target`."""
        yield (real := self.f32_beside(target))
        if real is not target:
            self.add(Convert(real, target))

    def pointwise(self, target: Value, operands: Sequence[Value | View], *stages: Stage) -> Value:
        """The operands broadcast as in NumPy. A view only lends its shape. Returns `target`."""
        views = [x if isinstance(x, View) else View.of(x) for x in operands]
        broadcast = Broadcast.of(target.info.shape, [view.shape for view in views])
        self.add(Pointwise(target, tuple(self.packed(view.value) for view in views), broadcast, stages, self.precision))
        return target

    def without_primitives(self) -> "Schedule":
        """A copy with no primitives, for a back end to fill with its launches."""
        return Schedule(self.inputs, self.outputs, dict(self.constants), [], set(self.computed_constants), self.aliases)

    def share_temporaries(self, kept: Iterable[Value] = ()) -> tuple[dict[Value, int], list[int]]:
        """Gives each value that lives only between primitives a slot, which others take over when it is done with.

        `kept` holds further constants. Returns the slot of each value, and the bytes of each slot.
        """
        whole_run = {*self.inputs, *self.outputs, *self.constants, *kept}
        touched = [dict.fromkeys(map(self.storage, primitive.values)) for primitive in self.primitives]
        last_use = {value: values for values in touched for value in values if value not in whole_run}
        slots: dict[Value, int] = {}
        sizes: list[int] = []
        free: list[tuple[int, int]] = []
        for values in touched:
            temporaries = [value for value in values if value in last_use]
            for value in temporaries:
                if value not in slots:
                    slots[value] = _claim_slot(value.info.nbytes, sizes, free)
            for value in temporaries:
                if last_use[value] is values:
                    bisect.insort(free, (sizes[slots[value]], slots[value]))
        return slots, sizes


def _claim_slot(nbytes: int, sizes: list[int], free: list[tuple[int, int]]) -> int:
    """The free slot that is nearest in size, or else a new one. `free` holds each one's size and number, in order."""
    if not free:
        sizes.append(nbytes)
        return len(sizes) - 1
    above = bisect.bisect_left(free, (nbytes, 0))
    neighbours = range(max(above - 1, 0), min(above + 1, len(free)))
    _, slot = free.pop(min(neighbours, key=lambda at: abs(free[at][0] - nbytes)))
    sizes[slot] = max(sizes[slot], nbytes)
    return slot
