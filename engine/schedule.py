"""A program lowered to primitives, and the memory that lies between them."""

from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from engine.moves import unpadding
from engine.primitives import Convert, Copy, Primitive, Value
from schemas import DataType, Tensor, TensorInfo
from schemas.values import Array


@dataclass
class Schedule:
    inputs: list[Value]
    outputs: list[Value]
    constants: dict[Value, Array]
    steps: list[Primitive] = field(default_factory=list)

    def add(self, step: Primitive) -> None:
        self.steps.append(step)

    def constant(self, values: ArrayLike, data_type: DataType) -> Value:
        tensor = Tensor(values, data_type=data_type)
        value = Value(tensor.info)
        self.constants[value] = tensor.storage
        return value

    def packed(self, value: Value) -> Value:
        """`value` with no padding in its rows."""
        if value.info.nbytes == value.info.size * value.info.itemsize:
            return value
        packed = Value(value.info.replace(row_stride=None))
        self.steps += [Copy(value, packed, move) for move in unpadding(value.info)]
        return packed

    def as_f32(self, value: Value) -> Value:
        if value.info.data_type is DataType.F32:
            return value
        real = Value(TensorInfo(data_type=DataType.F32, shape=value.info.shape))
        self.add(Convert(self.packed(value), real))
        return real

    def share_temporaries(self) -> tuple[dict[Value, int], list[int]]:
        """Gives each value that lives only between steps a slot, which others take over when it is done with.

        Returns the slot of each, and the bytes of each slot.
        """
        lasting = {*self.inputs, *self.outputs, *self.constants}
        last_use = {value: step for step in self.steps for value in step.values if value not in lasting}
        slots: dict[Value, int] = {}
        sizes: list[int] = []
        free: list[int] = []
        for step in self.steps:
            temporaries = [value for value in dict.fromkeys(step.values) if value in last_use]
            for value in temporaries:
                if value not in slots:
                    slots[value] = _claim_slot(value.info.nbytes, sizes, free)
            free += [slots[value] for value in temporaries if last_use[value] is step]
        return slots, sizes


def _claim_slot(nbytes: int, sizes: list[int], free: list[int]) -> int:
    if not free:
        sizes.append(nbytes)
        return len(sizes) - 1
    slot = min(free, key=lambda slot: abs(sizes[slot] - nbytes))
    free.remove(slot)
    sizes[slot] = max(sizes[slot], nbytes)
    return slot
