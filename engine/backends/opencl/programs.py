"""Compiles the files of kernels/, each named without its folder, and keeps the binaries on disk.

A program varies by types, formats and tiles only, never by a size or a scale. A cache file is named by a hash of the
source, the options, the device and its driver, and holds a hash of the binary and then the binary. Whatever is wrong
with a file or the folder costs only a compilation.
"""

import hashlib
import logging
import re
import threading
import warnings
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyopencl as cl

from engine.backends.opencl.cache_files import replace_file
from engine.backends.opencl.discovery import identity
from engine.backends.opencl.probing import compiler_failure
from schemas import UnsupportedError

# Some drivers chat while they compile. A failure's log is in its error.
warnings.filterwarnings("ignore", category=cl.CompilerWarning)

_SOURCES = {path.name: path for path in Path(__file__).parent.glob("kernels/*/*.cl")}
_DIGEST_BYTES = hashlib.sha256().digest_size
_LOCAL_BYTES_PER_ITEM = 16
"""What a reduction across a group takes."""
_DOT_PRODUCTS = {"cl_arm_integer_dot_product_int8": "HAS_ARM_DOT", "cl_khr_integer_dot_product": "HAS_KHR_DOT"}
"""A compiler may define an extension's own macro though the device lacks it."""

_logger = logging.getLogger("opserve")


class Handles:
    """The objects of one kernel. Each holds its own arguments.

    pyopencl writes Python code for each new one, which is slow and is never freed, so plans hand them on.
    """

    _making = threading.Lock()

    def __init__(self, program: cl.Program, name: str) -> None:
        self._program, self._name = program, name
        self._spare: deque[cl.Kernel] = deque()

    def take(self) -> cl.Kernel:
        with self._making:
            return self._spare.pop() if self._spare else cl.Kernel(self._program, self._name)

    def give(self, handle: cl.Kernel) -> None:
        """A finalizer may call this, so it takes no lock."""
        self._spare.append(handle)


class Kernel(NamedTuple):
    handles: Handles
    name: str
    options: str
    group: int
    """The work items in each of its groups: a power of two."""


class Programs:
    most_group = 256

    def __init__(self, context: cl.Context, folder: Path, compiles_apart: bool) -> None:
        self._context = context
        self._device = device = context.devices[0]
        self._folder = folder / "opencl"
        self._compiles_apart = compiles_apart
        self._programs: dict[tuple[str, str], cl.Program] = {}
        self._failures: dict[tuple[str, str], str] = {}
        self._kernels: dict[tuple[str, str, str], Kernel] = {}
        self._lock = threading.Lock()
        self.compilations = 0
        limits = (
            device.max_work_group_size,
            device.max_work_item_sizes[0],
            device.local_mem_size // _LOCAL_BYTES_PER_ITEM,
        )
        self.most_group = power_of_two_in(min(self.most_group, *limits))
        self._options = f"-w -cl-std=CL1.2 -DMOST_GROUP={self.most_group}"
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options += " -cl-fp32-correctly-rounded-divide-sqrt -DOWN_DIVISION="
        for extension, macro in _DOT_PRODUCTS.items():
            if extension in device.extensions.split():
                self._options += f" -D{macro}"
        self._limits_registers = "cl_nv_compiler_options" in device.extensions.split()

    def kernel(self, file: str, name: str, most_registers: int = 0, /, **macros: object) -> Kernel:
        """Raises UnsupportedError if the device cannot build it or run it. Only NVIDIA's takes `most_registers`."""
        options = " ".join([self._options, *(f"-D{macro}={value}" for macro, value in macros.items())])
        if most_registers and self._limits_registers:
            options += f" -cl-nv-maxrregcount={most_registers}"
        if kernel := self._kernels.get((file, options, name)):
            return kernel
        with self._lock:
            handles, device, about = (
                Handles(self._program(file, options), name),
                self._device,
                cl.kernel_work_group_info,
            )
            handles.give(handle := handles.take())
            if (needed := handle.get_work_group_info(about.LOCAL_MEM_SIZE, device)) > device.local_mem_size:
                raise self._refusal(f"has {device.local_mem_size:,} bytes of local memory, and {name} needs {needed:,}")
            group = power_of_two_in(min(handle.get_work_group_info(about.WORK_GROUP_SIZE, device), self.most_group))
            return self._kernels.setdefault((file, options, name), Kernel(handles, name, options, group))

    def _program(self, file: str, options: str) -> cl.Program:
        if (key := (file, options)) not in self._programs and key not in self._failures:
            try:
                self._programs[key] = self._build(_source(f"{file}.cl", set()), options)
            except _CompilerError as error:
                self._failures[key] = f"cannot run the kernels of {file}.cl, since its compiler {error}"
                _logger.warning("%s %s", self._device.name.strip(), self._failures[key])
        if key in self._failures:
            raise self._refusal(self._failures[key])
        return self._programs[key]

    def _build(self, source: str, options: str) -> cl.Program:
        file = self._folder / hashlib.sha256("\n".join([source, options, identity(self._device)]).encode()).hexdigest()
        with suppress(OSError, cl.Error):
            stored = file.read_bytes()
            digest, binary = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if digest == hashlib.sha256(binary).digest():  # A driver may crash on a damaged binary.
                program = cl.Program(self._context, [self._device], [binary])
                program.build(options)
                return program
        program = self._compile(source, options)
        with suppress(OSError, cl.Error):
            binary = program.binaries[0]
            replace_file(file, hashlib.sha256(binary).digest() + binary)
        return program

    def _compile(self, source: str, options: str) -> cl.Program:
        self.compilations += 1
        if self._compiles_apart and (failure := compiler_failure(self._device, source, options)):
            raise _CompilerError(f"{failure} in a child process")
        program = cl.Program(self._context, source)
        try:
            program.build(options)
        except cl.Error as error:
            if error.code != cl.status_code.BUILD_PROGRAM_FAILURE:
                raise
            raise _CompilerError(f"refused them: {str(error)[:1500]}") from None
        return program

    def _refusal(self, why: str) -> UnsupportedError:
        return UnsupportedError(f"{self._device.name.strip()} {why}", "backend")


class _CompilerError(Exception):
    """Its text says what the compiler did."""


def power_of_two_in(count: int) -> int:
    """The greatest that is at most `count`, and at least 1."""
    return 1 << max(count, 1).bit_length() - 1


def _source(name: str, seen: set[str]) -> str:
    """With each include written out once: drivers differ on include paths, and the cache's key must cover them."""
    if name in seen:
        return ""
    seen.add(name)
    text = _SOURCES[name].read_text("utf-8")
    return re.sub(r'^#include "(.+)"', lambda line: _source(line[1], seen), text, flags=re.MULTILINE)
