"""The weights of all plans, each held once.

A packed form is found by its device and the hash of its recipe, whatever plan asks for it. It lasts for as long as any
plan holds it, so the store needs no bound of its own: the cache of plans counts what its plans hold.
"""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from engine.primitives import Constant
from engine.runtime.single_flight import SingleFlight
from schemas import Tensor

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Packed:
    """Constants in the form in which a back end's kernels read them."""

    data: Any
    nbytes: int


class WeightStore:
    """Any number of threads may share one."""

    def __init__(self) -> None:
        self.hits = self.misses = 0
        self._packed: WeakValueDictionary[Hashable, Packed] = WeakValueDictionary()
        self._packing: SingleFlight[Packed] = SingleFlight()
        self._constants: WeakValueDictionary[Hashable, Constant] = WeakValueDictionary()
        self._lock = threading.Lock()

    def packed(self, key: Hashable, nbytes: int, make: Callable[[], Any]) -> Packed:
        def pack() -> Packed:
            if (packed := self._packed.get(key)) is None:
                self.misses += 1
                packed = self._packed[key] = Packed(make(), nbytes)
            return packed

        if (found := self._packed.get(key)) is None:
            return self._packing.run(key, pack)
        self.hits += 1
        return found

    def named(self, name: Hashable, tensor: Tensor) -> Constant:
        """The constant for values whose `name` never means any others."""
        key = "named", name, tensor.info.key
        with self._lock:
            if (constant := self._constants.get(key)) is None:
                # An array that cannot be written is not copied, so that a kept tensor is held only once.
                is_final = tensor.storage.flags.owndata and not tensor.storage.flags.writeable
                constant = self._constants[key] = Constant.held(tensor.storage if is_final else tensor.storage.copy())
            return constant

    def recognized(self, use: Hashable, tensor: Tensor) -> Constant:
        """The constant that came last for this `use` if it has the same values, or else a new one."""
        key, bits = ("last", use, tensor.info.key), f"u{tensor.info.itemsize}"
        constant = self._constants.get(key)
        if constant is None or not np.array_equal(constant.load().view(bits), tensor.storage.reshape(-1).view(bits)):
            constant = self._constants[key] = Constant.held(tensor.storage.reshape(-1).copy())
        return constant


class Lease:
    """The packed weights that one plan holds."""

    def __init__(self, store: WeightStore) -> None:
        self.held: list[Packed] = []
        self._store = store

    def get(self, key: Hashable, nbytes: int, make: Callable[[], T]) -> T:
        packed = self._store.packed(key, nbytes, make)
        self.held.append(packed)
        data: T = packed.data
        return data

    def release(self) -> None:
        self.held = []
