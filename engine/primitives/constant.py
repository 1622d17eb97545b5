"""Bytes that never change, under a key that outlives every plan."""

import hashlib
import itertools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from schemas import InvalidRequestError, Tensor, TensorInfo
from schemas.values import Array

T = TypeVar("T")

_numbers = itertools.count()


class Constant:
    """Equal keys mean equal bytes, so whatever has been made of one constant serves for another with its key."""

    def __init__(self, load: Callable[[], Array], nbytes: int = 0) -> None:
        """`nbytes` is the memory that it holds, which is none if `load` reads a file."""
        self.load = load
        self.nbytes = nbytes
        self._key: int | bytes | None = next(_numbers)
        self._summaries: dict[Hashable, Any] = {}

    @classmethod
    def held(cls, storage: Array) -> "Constant":
        """A constant that lasts. Its key is like no other's, which saves reading its bytes."""
        return cls(lambda: storage, storage.nbytes)

    @classmethod
    def hashed(cls, storage: Array) -> "Constant":
        """A constant that is made again with each plan. Its key is a hash of its bytes."""
        constant = cls.held(storage)
        constant._key = None
        return constant

    @property
    def key(self) -> int | bytes:
        if self._key is None:
            self._key = hashlib.sha256(self.load().reshape(-1).view("u1").data).digest()
        return self._key

    def read(self, info: TensorInfo) -> Tensor:
        return Tensor.wrap(info, self.load().reshape(-1).view(info.data_type.dtype))

    def summary(self, info: TensorInfo, summarize: Callable[[Tensor], T]) -> T:
        """A small fact about the values. It is kept, so that later plans need not read them again."""
        key = summarize, info.key
        if key not in self._summaries:
            self._summaries[key] = summarize(self.read(info))
        summary: T = self._summaries[key]
        return summary


def _refuse() -> Array:
    raise InvalidRequestError("a graph whose constants have no values can be checked, and not run", "constants")


UNREAD = Constant(_refuse)
"""Stands in for values that have yet to be read, so that the work on them can be estimated first."""
