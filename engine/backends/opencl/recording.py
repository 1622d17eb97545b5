"""A schedule, turned into kernel launches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from engine.backends.opencl.device import Device
from engine.backends.opencl.programs import Kernel
from engine.backends.opencl.tuning import Choice
from engine.backends.recording import Launch, Recorder
from engine.primitives import Primitive, Value
from engine.primitives.epilogues import with_epilogues
from engine.primitives.forwarding import without_copies
from engine.primitives.schedule import Schedule
from schemas import DataType, TensorInfo, UnsupportedError
from schemas.values import Array

Argument: TypeAlias = Value | int | float | tuple[int, ...] | Array | None
"""A buffer, an int or uint, a float, a vector or struct of ints, any other vector, or a null pointer."""

_MOST_GROUPS = 65535
"""What some drivers allow in one launch."""
_WATCHDOG_SECONDS = 0.5
"""Panfrost and V3D reset the GPU when a launch takes longer."""
_PIECE_SECONDS = 0.1
USUAL_WORK = 256
"""About the operations of a work item whose loops are short."""

_TYPE_NAMES = {
    "b1": "uchar",
    "u1": "uchar",
    "i1": "char",
    "u2": "ushort",
    "i2": "short",
    "u4": "uint",
    "i4": "int",
    "u8": "ulong",
    "i8": "long",
    "f2": "half",
    "f4": "float",
    "f8": "double",
}


@dataclass(frozen=True)
class Enqueued(Launch):
    kernel: Kernel
    groups: int
    groups_at_once: int
    arguments: tuple[Value | bytes | None, ...]

    @property
    def kernel_name(self) -> str:
        return self.kernel.name

    @property
    def signature(self) -> object:
        kernel, scalars = self.kernel, [... if isinstance(x, Value) else x for x in self.arguments]
        return kernel.name, kernel.options, kernel.group, self.groups, scalars


class Recording(Recorder):
    def __init__(self, device: Device, source: Schedule) -> None:
        super().__init__(source)
        self.device = device
        self.kernel = device.programs.kernel
        self.candidates: dict[str, Callable[[], list[Choice]]] = {}
        """For each layer that has been recorded, the ways in which it could run."""

    def rewritten(self, primitives: Sequence[Primitive], schedule: Schedule) -> Sequence[Primitive | None]:
        """A launch costs as much as a small layer does, so there are to be few."""
        return without_copies(with_epilogues(primitives, schedule), schedule)

    def record(self, primitive: Primitive) -> None:
        for value in primitive.values:
            self.check_size(value)
        record(primitive, self)

    def constant(self, values: ArrayLike, data_type: DataType = DataType.F32) -> Value:
        return self.schedule.constant(values, data_type)

    def scratch(self, nbytes: int) -> Value:
        return self.check_size(Value(TensorInfo(data_type=DataType.U8, shape=(nbytes,))))

    def check_size(self, value: Value) -> Value:
        if value.info.nbytes > self.device.largest_buffer:
            raise UnsupportedError(
                f"{self.device.name} holds at most {self.device.largest_buffer:,} bytes in one buffer, "
                f"and the request needs {value.info.nbytes:,}",
                "backend",
            )
        return value

    def launch(self, kernel: Kernel, groups: int, *arguments: Argument, work: int = USUAL_WORK) -> None:
        """`work` is about the operations of each work item. By it, a long launch is cut into pieces."""
        device = self.device
        seconds = kernel.group * work / device.profile.operations_per_second
        if seconds > _WATCHDOG_SECONDS:
            raise UnsupportedError(
                f"one group of {kernel.name} might outlast the watchdog of {device.name} at this size", "backend"
            )
        at_once = min(_MOST_GROUPS, device.compute_units * max(1, int(_PIECE_SECONDS / max(seconds, 1e-9))))
        given = [self.schedule.storage(self.check_size(x)) if isinstance(x, Value) else _packed(x) for x in arguments]
        self.schedule.add(Enqueued(kernel, groups, at_once, tuple(given)))

    def work_of_a_piece(self, kernel: Kernel) -> int:
        """What each item may do in a launch that must be cut by other means than its groups."""
        return int(min(_PIECE_SECONDS * self.device.profile.operations_per_second / kernel.group, 2**31))

    def spread(self, kernel: Kernel, items: int, *arguments: Argument, work: int = USUAL_WORK) -> None:
        """Launch at least this many work items."""
        self.launch(kernel, divide_up(items, kernel.group), *arguments, work=work)


@singledispatch
def record(primitive: Primitive, recording: Recording) -> None:
    """Each primitive registers its own function for this, in launches/."""
    raise NotImplementedError(f"OpenCL has no kernel for {type(primitive).__name__}")


def divide_up(count: int, by: int) -> int:
    return -(-count // by)


def divisor(by: int) -> Array:
    """A `Divisor` of common.cl."""
    by = max(by, 1)
    shift = (by - 1).bit_length()
    return np.array([by, (((1 << shift) - by) << 32) // by + 1, shift, 0], np.uint32)


def type_name(info: TensorInfo) -> str:
    return _TYPE_NAMES[info.data_type.dtype.str[1:]]


def _packed(argument: int | float | tuple[int, ...] | Array | None) -> bytes | None:
    if isinstance(argument, int):
        return argument.to_bytes(4, "little", signed=argument < 0)
    if isinstance(argument, tuple):
        return np.array(argument, np.int32).tobytes()
    if isinstance(argument, float):
        return np.float32(argument).tobytes()
    return argument.tobytes() if isinstance(argument, np.ndarray) else argument
