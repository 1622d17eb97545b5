"""A schedule that is ready to run on a device. Nothing returns to the host between its launches."""

import weakref
from collections import defaultdict
from functools import partial
from time import perf_counter
from typing import NamedTuple

import pyopencl as cl

from engine.backends.backend import Weights
from engine.backends.opencl import launches  # noqa: F401 (each module registers its primitives)
from engine.backends.opencl.buffers import Slab
from engine.backends.opencl.device import Device
from engine.backends.opencl.recording import Enqueued, Recording
from engine.backends.recording import take_constants
from engine.primitives import Constant, Value
from engine.primitives.schedule import Schedule
from schemas.values import Array


def recording_of(device: Device, source: Schedule) -> Recording:
    """An empty one, if the device has room for the schedule's inputs and outputs."""
    recording = Recording(device, source)
    for value in (*source.inputs, *source.outputs):
        recording.check_size(value)
    return recording


class Piece(NamedTuple):
    """Some groups of a launch, as the arguments of clEnqueueNDRangeKernel."""

    handle: cl.Kernel
    grid: tuple[int, int]
    group: tuple[int, int]
    offset: tuple[int, int] | None


class DevicePlan:
    """Each launch has a kernel object of its own, whose arguments are set once.

    The buffers of a run are borrowed from a pool, which mostly lends the same ones again. Any other is set anew.
    """

    @classmethod
    def of(cls, device: Device, source: Schedule, weights: Weights) -> "DevicePlan":
        def upload(constant: Constant) -> cl.Buffer:
            return device.memory.constant(constant.load())

        def load(value: Value, constant: Constant) -> cl.Buffer:
            return weights.get((device, constant.key), value.info.nbytes, partial(upload, constant))

        def compute(recipe: Schedule) -> list[cl.Buffer]:
            plan = cls(device, recipe, {value: upload(constant) for value, constant in recipe.constants.items()})
            return plan.results_on_device()

        recording = recording_of(device, source)
        recording.record_all()
        return cls(device, recording.schedule, take_constants(recording.schedule, weights, device, load, compute))

    def __init__(self, device: Device, schedule: Schedule, constants: dict[Value, cl.Buffer]) -> None:
        """`schedule` holds launches."""
        self.device = device
        self.outputs = [value.info for value in schedule.outputs]
        self._constants = constants  # A kernel object does not keep its buffers alive.

        # The buffers of a run are the inputs, the outputs and the temporaries.
        slots, self._slot_sizes = schedule.share_temporaries(constants)
        numbers = {value: index for index, value in enumerate([*schedule.inputs, *schedule.outputs])}
        first_slot = len(schedule.inputs) + len(schedule.outputs)
        numbers |= {value: first_slot + slot for value, slot in slots.items()}
        self._uses: dict[int, list[tuple[cl.Kernel, int]]] = defaultdict(list)
        self._bound: dict[int, int] = {}
        """The serial number of the slab that the kernels have for each buffer."""
        self.pieces: list[Piece] = []
        for launch in schedule.primitives:
            if isinstance(launch, Enqueued):
                self._add(launch, numbers)

    def __call__(self, inputs: list[Array]) -> list[Array]:
        memory = self.device.memory
        with self.device.lock:
            try:
                outputs = self.load(inputs)
                self.enqueue(self.device.queue)
                return list(map(memory.download, outputs, self.outputs))
            finally:
                memory.end_run()

    def results_on_device(self) -> list[cl.Buffer]:
        """Runs a plan that has no inputs, into buffers that belong to no pool."""
        memory = self.device.memory
        with self.device.lock:
            outputs, temporaries = (
                [*map(memory.unpooled, sizes)] for sizes in ([y.nbytes for y in self.outputs], self._slot_sizes)
            )
            self._bind([*outputs, *temporaries])
            self.enqueue(self.device.queue)
            self.device.queue.finish()
            return [slab.buffer for slab in outputs]

    def seconds(self, inputs: list[Array], runs: int) -> float:
        """Of one run, without its transfers. The runs wait behind a gate, so that the device never waits for Python."""
        memory, queue = self.device.memory, self.device.queue
        with self.device.lock:
            try:
                self.load(inputs)
                queue.finish()
                gate = cl.UserEvent(queue.context)
                cl.enqueue_marker(queue, [gate])
                try:
                    for _ in range(runs):
                        self.enqueue(queue)
                finally:
                    start = perf_counter()
                    gate.set_status(cl.command_execution_status.COMPLETE)
                queue.finish()
                return (perf_counter() - start) / runs
            finally:
                memory.end_run()

    def load(self, inputs: list[Array]) -> list[Slab]:
        """Takes the buffers of a run, until `end_run`, and returns those of its outputs."""
        memory = self.device.memory
        # The outputs come last, since a caller may keep theirs, and the pool would then lend the others in a new order.
        temporaries, uploaded = list(map(memory.take, self._slot_sizes)), list(map(memory.upload, inputs))
        outputs = [memory.take(info.nbytes) for info in self.outputs]
        self._bind([*uploaded, *outputs, *temporaries])
        return outputs

    def enqueue(self, queue: cl.CommandQueue) -> list[cl.Event]:
        events = []
        for piece in self.pieces:
            if piece.offset:
                queue.flush()  # Or a driver might join the pieces of a long launch into one job again.
            events.append(cl.enqueue_nd_range_kernel(queue, *piece))
        return events

    def _bind(self, slabs: list[Slab]) -> None:
        """`slabs` holds the inputs, the outputs and the temporaries."""
        for number, slab in enumerate(slabs):
            if self._bound.get(number) != slab.serial:
                for handle, index in self._uses[number]:
                    handle.set_arg(index, slab.buffer)
                self._bound[number] = slab.serial

    def _add(self, launch: Enqueued, numbers: dict[Value, int]) -> None:
        handle, group = launch.kernel.handles.take(), launch.kernel.group
        weakref.finalize(self, launch.kernel.handles.give, handle)
        handle.set_args(*(self._constants.get(x) if isinstance(x, Value) else x for x in launch.arguments))
        for index, given in enumerate(launch.arguments):
            if isinstance(given, Value) and given not in self._constants:
                self._uses[numbers[given]].append((handle, index))
        for first in range(0, launch.groups, launch.groups_at_once):
            groups = min(launch.groups_at_once, launch.groups - first)
            self.pieces.append(Piece(handle, (groups * group, 1), (group, 1), (0, first) if first else None))
