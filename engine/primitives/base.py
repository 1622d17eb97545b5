from dataclasses import dataclass

from schemas import TensorInfo


class Value:
    """A tensor that will exist when a program runs. It equals only itself."""

    __slots__ = ("info",)

    def __init__(self, info: TensorInfo) -> None:
        self.info = info


@dataclass(frozen=True)
class Primitive:
    """Only `Copy`, the statistics and the work on images take tensors with padded rows."""

    @property
    def values(self) -> list[Value]:
        """All that it reads or writes."""
        values = []
        for field in vars(self).values():
            if type(field) is Value:
                values.append(field)
            elif type(field) is tuple:
                values += [member for member in field if type(member) is Value]
        return values

    @property
    def scratch_bytes(self) -> int:
        """About the most that the CPU needs for it besides its values, where that grows with them."""
        return 0

    @property
    def table_bytes(self) -> int:
        """About the most that a plan holds for it, where that grows with its values.

        A primitive makes such a table only when a back end asks, since limits are applied after lowering.
        """
        return 0


def scratch_for_threads(each: int) -> int:
    """The scratch of a few threads that need `each` bytes. The pool lets only as many work as fit in 64 MiB."""
    return max(each, min(8 * each, 64 << 20))
