"""An open device. One run at a time has its queue."""

import threading
from pathlib import Path

import pyopencl as cl

from engine.backends.opencl.buffers import PADDING, HostCopy, Memory
from engine.backends.opencl.cache_files import default_cache_folder
from engine.backends.opencl.discovery import has_f16, identity, profile_of
from engine.backends.opencl.programs import Programs
from engine.backends.opencl.tuning import Tuning


class Device:
    def __init__(self, handle: cl.Device, copy: HostCopy, cache: Path | None) -> None:
        context, folder = cl.Context([handle]), cache or default_cache_folder()
        self.name = handle.name.strip()
        self.profile = profile_of(handle)
        self.compute_units = handle.max_compute_units
        self.has_f16 = has_f16(handle)
        self.local_bytes = handle.local_mem_size
        self.has_local_memory = handle.local_mem_type == cl.device_local_mem_type.LOCAL
        """Without, its local memory is only a part of the global."""
        # Kernels count in 32 bits, which small GPUs do several times faster.
        self.largest_buffer = min(handle.max_mem_alloc_size, 2**31 - 2**24) - PADDING
        self.queue = cl.CommandQueue(context)
        self.programs = Programs(context, folder, self.profile.compiles_apart)
        self.tuning = Tuning(folder, identity(handle))
        self.memory = Memory(self.queue, copy, bool(handle.host_unified_memory))
        self.lock = threading.Lock()
