"""Device memory, and the ways in and out of it. The caller holds the device's lock."""

import itertools
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl

from engine.backends.memory import allocate
from schemas import TensorInfo
from schemas.values import Array

# Kernels work in whole vectors, so every buffer has this much to spare at its end.
PADDING = 256
# Under this, the driver's own copy is quicker than mapping or staging.
_LEAST_MAPPED_BYTES = 128 << 10
# The bus carries one piece while the CPU stages the next.
_STAGED_AT_ONCE = 8 << 20

HostCopy = Callable[[Array, Array], None]


@dataclass(eq=False)
class Slab:
    buffer: cl.Buffer
    size: int
    mapped: Array | None = None
    """Its bytes, while the host has them."""
    serial: int = field(default_factory=itertools.count().__next__)
    """Tells it from all others, without keeping it alive."""


class Pool:
    """Keeps the slabs that were given back most recently, up to `most_idle` bytes."""

    def __init__(self, context: cl.Context, flags: int, most_idle: int) -> None:
        self._context = context
        self._flags = flags
        self._most_idle = most_idle
        self._largest = context.devices[0].max_mem_alloc_size
        self._idle: list[Slab] = []

    def take(self, nbytes: int) -> Slab:
        step = max(4096, 1 << nbytes.bit_length() >> 4)  # Eight sizes to each doubling.
        size = min(-(-(nbytes + PADDING) // step) * step, self._largest)
        for slab in reversed(self._idle):
            if slab.size == size:
                self._idle.remove(slab)
                return slab
        return Slab(cl.Buffer(self._context, self._flags, size), size)

    def give(self, slab: Slab, is_next: bool = True) -> None:
        """`is_next` says whether it is to be lent before the others of its size, or after them."""
        place = len(self._idle)
        if not is_next:
            place = next((index for index, idle in enumerate(self._idle) if idle.size == slab.size), place)
        self._idle.insert(place, slab)
        while sum(idle.size for idle in self._idle) > self._most_idle:
            self._idle.pop(0)

    def clear(self) -> None:
        self._idle.clear()


class Memory:
    """Large outputs stay in the driver's host memory and are lent to the caller, which saves a copy."""

    def __init__(self, queue: cl.CommandQueue, copy: HostCopy, unified: bool) -> None:
        context, flags = queue.context, cl.mem_flags
        most_idle = min(queue.device.global_mem_size // 8, 128 << 20 if unified else 1 << 30)
        self._queue = queue
        self._copy = copy
        self._unified = unified
        self._host = Pool(context, flags.READ_WRITE | flags.ALLOC_HOST_PTR, most_idle)
        self._device = self._host if unified else Pool(context, flags.READ_WRITE, most_idle)
        self._in_use: list[tuple[Pool, Slab]] = []
        self._sent: list[cl.Event] = []  # pyopencl waits for a transfer when its event is dropped.
        self._returned: deque[Slab] = deque()  # A finalizer may run on any thread, so it only appends here.

    def constant(self, values: Array) -> cl.Buffer:
        padded = np.zeros(values.nbytes + PADDING, np.uint8)
        padded[: values.nbytes] = values.reshape(-1).view(np.uint8)
        return cl.Buffer(self._queue.context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=padded)

    def unpooled(self, nbytes: int) -> Slab:
        """A slab of just this size, which lasts for as long as it is held."""
        return Slab(cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, nbytes + PADDING), nbytes + PADDING)

    def take(self, nbytes: int) -> Slab:
        """A slab for kernels, until `end_run`."""
        return self._take(self._device, nbytes)

    def upload(self, values: Array) -> Slab:
        source, slab = values.reshape(-1).view(np.uint8), self.take(values.nbytes)
        if len(source) < _LEAST_MAPPED_BYTES:
            if len(source):
                cl.enqueue_copy(self._queue, slab.buffer, source)
        elif self._unified:
            self._copy(self._map(slab, cl.map_flags.WRITE_INVALIDATE_REGION)[: len(source)], source)
            self._unmap(slab)
        else:
            pinned = self._map(self._take(self._host, len(source)))
            for start in range(0, len(source), _STAGED_AT_ONCE):
                piece = slice(start, min(start + _STAGED_AT_ONCE, len(source)))
                self._copy(pinned[piece], source[piece])
                self._sent.append(
                    cl.enqueue_copy(self._queue, slab.buffer, pinned[piece], dst_offset=start, is_blocking=False)
                )
                self._queue.flush()
        return slab

    def download(self, slab: Slab, info: TensorInfo) -> Array:
        if info.nbytes < _LEAST_MAPPED_BYTES:
            values = allocate(info.shape, info.data_type.dtype)
            if info.nbytes:
                cl.enqueue_copy(self._queue, values, slab.buffer)
            return values
        lent = slab if self._unified else self._take(self._host, info.nbytes)
        mapped = self._map(lent)[: info.nbytes]
        if not self._unified:
            cl.enqueue_copy(self._queue, mapped, slab.buffer)
        self._in_use.remove((self._host, lent))
        values = np.frombuffer(mapped.data, info.data_type.dtype)  # Every view of this has it as its base.
        weakref.finalize(values, self._returned.append, lent)
        return values.reshape(info.shape)

    def end_run(self) -> None:
        self._sent.clear()
        while self._in_use:
            pool, slab = self._in_use.pop()
            pool.give(slab)

    def clear(self) -> None:
        self._host.clear()
        self._device.clear()

    def _take(self, pool: Pool, nbytes: int) -> Slab:
        while self._returned:
            slab = self._returned.pop()
            if self._unified:
                self._unmap(slab)
            self._host.give(slab, is_next=False)
        self._in_use.append((pool, pool.take(nbytes)))
        return self._in_use[-1][1]

    def _map(self, slab: Slab, access: Any = cl.map_flags.READ | cl.map_flags.WRITE) -> Array:
        if slab.mapped is None:
            slab.mapped = cl.enqueue_map_buffer(self._queue, slab.buffer, access, 0, (slab.size,), np.dtype("u1"))[0]
        return slab.mapped

    def _unmap(self, slab: Slab) -> None:
        mapping, slab.mapped = getattr(slab.mapped, "base"), None  # noqa: B009
        mapping.release(self._queue)
