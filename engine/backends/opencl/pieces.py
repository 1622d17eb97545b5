"""Enqueues kernels without events. pyopencl asks for one with each launch, which doubles what a small launch costs."""

import ctypes
from collections.abc import Iterable

import pyopencl as cl

_Sizes = ctypes.c_size_t * 2


def _enqueue_function() -> "ctypes._NamedFuncPointer":
    """The one that pyopencl is linked to: a preloaded library's, or else that of its own loader."""
    try:
        return ctypes.PyDLL(None).clEnqueueNDRangeKernel
    except AttributeError:
        return ctypes.PyDLL(cl._cl.__file__).clEnqueueNDRangeKernel


_enqueue = _enqueue_function()


class Piece:
    """Some groups of a launch, from the `first` on."""

    def __init__(self, handle: cl.Kernel, group: int, first: int, groups: int) -> None:
        self.handle, self.first = handle, first
        self._grid, self._group, self._offset = (groups * group, 1), (group, 1), (0, first)
        offset = _Sizes(*self._offset) if first else None
        self.arguments = ctypes.c_void_p(handle.int_ptr), 2, offset, _Sizes(*self._grid), _Sizes(*self._group)

    def enqueue_with_event(self, queue: cl.CommandQueue) -> cl.Event:
        return cl.enqueue_nd_range_kernel(queue, self.handle, self._grid, self._group, self._offset)


def enqueue(queue: cl.CommandQueue, pieces: Iterable[Piece]) -> None:
    pointer = ctypes.c_void_p(queue.int_ptr)
    for piece in pieces:
        if piece.first:
            queue.flush()  # Or a driver might join the pieces of a long launch into one job again.
        if _enqueue(pointer, *piece.arguments, 0, None, None):
            piece.enqueue_with_event(queue)  # It was refused, and this raises the error in pyopencl's words.
