"""A schedule that is ready to run on a device. Nothing returns to the host between its source."""

from functools import partial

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


class DevicePlan:
    @classmethod
    def of(cls, device: Device, source: Schedule, weights: Weights) -> "DevicePlan":
        def upload(constant: Constant) -> cl.Buffer:
            return device.memory.constant(constant.load())

        def load(value: Value, constant: Constant) -> cl.Buffer:
            return weights.get((device, constant.key), value.info.nbytes, partial(upload, constant))

        def compute(recipe: Schedule) -> list[cl.Buffer]:
            plan = cls(device, recipe, {value: upload(constant) for value, constant in recipe.constants.items()})
            return list(map(device.memory.constant, plan([])))

        recording = Recording(device, source)
        for value in (*source.inputs, *source.outputs):
            recording.check_size(value)
        recording.record_all()
        return cls(device, recording.schedule, take_constants(recording.schedule, weights, device, load, compute))

    def __init__(self, device: Device, schedule: Schedule, constants: dict[Value, cl.Buffer]) -> None:
        """`schedule` holds launches."""
        self.device = device
        self.outputs = [value.info for value in schedule.outputs]

        # The buffers of a run are the inputs, the outputs, the temporaries and the constants.
        slots, self._slot_sizes = schedule.share_temporaries(constants)
        numbers = {value: index for index, value in enumerate([*schedule.inputs, *schedule.outputs])}
        first_slot = len(schedule.inputs) + len(schedule.outputs)
        numbers |= {value: first_slot + slot for value, slot in slots.items()}
        numbers |= {value: first_slot + len(self._slot_sizes) + index for index, value in enumerate(constants)}
        self._constants = list(constants.values())
        self._launches = [
            (launch, [numbers[given] if isinstance(given, Value) else given for given in launch.arguments])
            for launch in schedule.primitives
            if isinstance(launch, Enqueued)
        ]

    def __call__(self, inputs: list[Array]) -> list[Array]:
        memory = self.device.memory
        with self.device.lock:
            try:
                outputs = [memory.take(info.nbytes) for info in self.outputs]
                self.enqueue(self.device.queue, self.buffers([*map(memory.upload, inputs), *outputs]))
                return list(map(memory.download, outputs, self.outputs))
            finally:
                memory.end_run()

    def buffers(self, ends: list[Slab]) -> list[cl.Buffer]:
        """`ends` holds the inputs, and then the outputs."""
        slabs = [*ends, *map(self.device.memory.take, self._slot_sizes)]
        return [*(slab.buffer for slab in slabs), *self._constants]

    def enqueue(self, queue: cl.CommandQueue, buffers: list[cl.Buffer]) -> list[cl.Event]:
        events = []
        for launch, arguments in self._launches:
            kernel = launch.kernel
            kernel.set_arguments([buffers[x] if isinstance(x, int) else x for x in arguments])
            events.append(cl.enqueue_nd_range_kernel(queue, kernel.handle, launch.grid, (kernel.group, 1)))
        return events
