"""The tables of a FlatBuffer. The format's own Python library follows any offset, so this checks each one."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from schemas.values import Array

_VTABLE_HEAD = 4


class DamageError(Exception):
    """The file breaks a rule of its format. The message says which."""


class Table:
    """A field is named by its slot, which is its place in the schema. A union takes two: its type and its table."""

    def __init__(self, contents: bytes, position: int) -> None:
        self.contents, self.position = contents, position
        vtable = position - self._number("i", position)
        vtable_size, size = self._number("H", vtable), self._number("H", vtable + 2)
        if vtable_size < _VTABLE_HEAD or vtable_size % 2:
            raise DamageError(f"there is no table at byte {position:,}")
        self._require(position, size)
        self._require(vtable, vtable_size)
        self._fields = struct.unpack_from(f"<{(vtable_size - _VTABLE_HEAD) // 2}H", contents, vtable + _VTABLE_HEAD)

    @classmethod
    def root(cls, contents: bytes) -> "Table":
        return cls(contents, int.from_bytes(contents[:4], "little"))

    def integer(self, slot: int, code: str) -> int:
        """`code` is the type, as `struct` spells it. A field that is left out is 0."""
        at = self._field(slot)
        return self._number(code, at) if at else 0

    def table(self, slot: int) -> "Table | None":
        at = self._field(slot)
        return Table(self.contents, self._follow(at)) if at else None

    def tables(self, slot: int) -> list["Table"]:
        start, count = self.span(slot, 4)
        return [Table(self.contents, self._follow(start + 4 * n)) for n in range(count)]

    def array(self, slot: int, dtype: type[np.generic]) -> Array:
        """A view of the file."""
        start, count = self.span(slot, np.dtype(dtype).itemsize)
        return np.frombuffer(self.contents, dtype, count, start)

    def text(self, slot: int) -> str:
        start, count = self.span(slot, 1)
        if start and self._number("B", start + count):
            raise DamageError(f"the string at byte {start:,} has no end")
        return self.contents[start : start + count].decode(errors="replace")

    def span(self, slot: int, itemsize: int) -> tuple[int, int]:
        """Where a vector's entries start, and their count."""
        if not (at := self._field(slot)):
            return 0, 0
        vector = self._follow(at)
        count = self._number("I", vector)
        self._require(vector + 4, count * itemsize)
        return vector + 4, count

    def _field(self, slot: int) -> int:
        """Its position, or 0 if it is left out."""
        if slot >= len(self._fields) or not self._fields[slot]:
            return 0
        return int(self.position + self._fields[slot])

    def _follow(self, at: int) -> int:
        if not (distance := self._number("I", at)):
            raise DamageError(f"the offset at byte {at:,} leads nowhere")
        return at + distance

    def _number(self, code: str, at: int) -> int:
        self._require(at, struct.calcsize(f"<{code}"))
        return int(struct.unpack_from(f"<{code}", self.contents, at)[0])

    def _require(self, start: int, size: int) -> None:
        if start < 0 or start + size > len(self.contents):
            raise DamageError(f"it refers to bytes outside its {len(self.contents):,}, so it may be cut short")


def read_by_library(read: Callable[[], Any]) -> Any:
    """`read` is the library's own function, which meets damage with whatever its next step happens to raise."""
    try:
        return read()
    except (struct.error, AssertionError, LookupError, OverflowError, RecursionError, TypeError, ValueError):
        raise DamageError("the options of an operator cannot be read") from None
