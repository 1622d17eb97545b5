"""Compiles the files of kernels/, each named without its folder, and keeps the binaries on disk.

A program varies by types and formats only, never by a shape or a scale. A cache file is named by a hash of the source,
the options, the device and its driver, and holds a hash of the binary and then the binary. It is written by renaming,
so processes may share the folder. Whatever is wrong with a file or the folder costs only a compilation.
"""

import hashlib
import os
import re
import tempfile
import threading
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyopencl as cl

# Some drivers chat while they compile. A failure's log is in its error.
warnings.filterwarnings("ignore", category=cl.CompilerWarning)

_SOURCES = {path.name: path for path in Path(__file__).parent.glob("kernels/*/*.cl")}
_DIGEST_BYTES = hashlib.sha256().digest_size


@dataclass(eq=False)
class Kernel:
    handle: cl.Kernel
    group: int
    """The work items in each of its groups: a power of two."""
    _is_declared: bool = False

    def set_arguments(self, arguments: list[cl.Buffer | bytes | None]) -> None:
        if not self._is_declared:  # Or PyOpenCL takes 10 µs to guess the kind of each value, every time.
            self.handle.set_arg_types([np.dtype(f"V{len(x)}") if isinstance(x, bytes) else None for x in arguments])
            self._is_declared = True
        self.handle.set_args(*arguments)


def default_cache_folder() -> Path:
    if folder := os.environ.get("OPSERVE_CACHE_DIR"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "opserve")  # noqa: PTH111 (never raises)


class Programs:
    most_group = 256

    def __init__(self, context: cl.Context, folder: Path) -> None:
        self._context = context
        self._device = context.devices[0]
        self._folder = folder / "opencl"
        self._programs: dict[tuple[str, str], cl.Program] = {}
        self._kernels: dict[tuple[str, str, str], Kernel] = {}
        self._lock = threading.Lock()
        self.compilations = 0
        self._options = f"-w -cl-std=CL1.2 -DMOST_GROUP={self.most_group}"
        if self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options += " -cl-fp32-correctly-rounded-divide-sqrt -DEXACT_DIVISION"

    def kernel(self, file: str, name: str, **macros: object) -> Kernel:
        options = " ".join([self._options, *(f"-D{macro}={value}" for macro, value in macros.items())])
        if kernel := self._kernels.get((file, options, name)):
            return kernel
        with self._lock:
            if (file, options) not in self._programs:
                self._programs[file, options] = self._build(_source(f"{file}.cl", set()), options)
            handle = cl.Kernel(self._programs[file, options], name)
            allowed = handle.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
            most = min(allowed, self._device.max_work_item_sizes[0], self.most_group)
            return self._kernels.setdefault((file, options, name), Kernel(handle, 1 << most.bit_length() - 1))

    def _build(self, source: str, options: str) -> cl.Program:
        device = self._device
        key = "\n".join([source, options, device.name, device.driver_version, device.platform.version])
        file = self._folder / hashlib.sha256(key.encode()).hexdigest()
        with suppress(OSError, cl.Error):
            stored = file.read_bytes()
            digest, binary = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if digest == hashlib.sha256(binary).digest():  # A driver may crash on a damaged binary.
                program = cl.Program(self._context, [device], [binary])
                program.build(options)
                return program
        self.compilations += 1
        program = cl.Program(self._context, source)
        program.build(options)
        with suppress(OSError, cl.Error):
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
                binary = program.binaries[0]
                Path(scratch, "new").write_bytes(hashlib.sha256(binary).digest() + binary)
                Path(scratch, "new").replace(file)
        return program


def _source(name: str, seen: set[str]) -> str:
    """With each include written out once: drivers differ on include paths, and the cache's key must cover them."""
    if name in seen:
        return ""
    seen.add(name)
    text = _SOURCES[name].read_text("utf-8")
    return re.sub(r'^#include "(.+)"', lambda line: _source(line[1], seen), text, flags=re.MULTILINE)
