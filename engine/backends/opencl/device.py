"""An open device. One run at a time has its queue."""

import threading
from pathlib import Path

import pyopencl as cl

from engine.backends.opencl.buffers import PADDING, HostCopy, Memory
from engine.backends.opencl.discovery import is_gpu
from engine.backends.opencl.programs import Programs, default_cache_folder


class Device:
    def __init__(self, handle: cl.Device, copy: HostCopy, cache: Path | None) -> None:
        context = cl.Context([handle])
        self.name = handle.name.strip()
        self.is_gpu = is_gpu(handle)
        self.compute_units = handle.max_compute_units
        self.has_local_memory = handle.local_mem_type == cl.device_local_mem_type.LOCAL
        # Kernels count in 32 bits, which small GPUs do several times faster.
        self.largest_buffer = min(handle.max_mem_alloc_size, 2**31 - 2**24) - PADDING
        self.queue = cl.CommandQueue(context)
        self.programs = Programs(context, cache or default_cache_folder())
        self.memory = Memory(self.queue, copy, bool(handle.host_unified_memory))
        self.lock = threading.Lock()
