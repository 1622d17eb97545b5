from dataclasses import dataclass

from schemas import TensorInfo


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor that will exist when a program runs."""

    info: TensorInfo


@dataclass(frozen=True)
class Primitive:
    """Only `Copy` and the statistics take tensors with padded rows."""

    @property
    def values(self) -> list[Value]:
        """All that it reads or writes."""
        return [field for field in vars(self).values() if isinstance(field, Value)]

    @property
    def scratch_bytes(self) -> int:
        """About the most that the CPU needs for it besides its values, where that grows with them."""
        return 0
