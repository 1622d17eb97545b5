"""A schedule that is ready to run on a device. Nothing returns to the host between its source."""

import pyopencl as cl

from engine.backends.opencl.buffers import Slab
from engine.backends.opencl.device import Device
from engine.backends.opencl.launches import record
from engine.backends.opencl.recording import Launch, Recording
from engine.primitives import Value
from engine.primitives.schedule import Schedule
from schemas.values import Array


class DevicePlan:
    @classmethod
    def of(cls, device: Device, source: Schedule) -> "DevicePlan":
        recording = Recording(device, source)
        for value in (
            *source.inputs,
            *source.outputs,
            *(x for primitive in source.primitives for x in primitive.values),
        ):
            recording.check_size(value)
        for primitive in source.primitives:
            with recording.schedule.deriving(all(map(source.is_constant, primitive.values))):
                record(primitive, recording)
        recording.schedule.prepare(lambda launches: cls(device, launches)([]))
        return cls(device, recording.schedule)

    def __init__(self, device: Device, schedule: Schedule) -> None:
        """`schedule` has launches for source."""
        self.device = device
        self.outputs = [value.info for value in schedule.outputs]

        # The buffers of a run are the inputs, the outputs, the temporaries and the constants.
        launches = [primitive for primitive in schedule.primitives if isinstance(primitive, Launch)]
        slots, self._slot_sizes = schedule.share_temporaries()
        places = {value: index for index, value in enumerate([*schedule.inputs, *schedule.outputs])}
        first_slot = len(schedule.inputs) + len(schedule.outputs)
        places |= {value: first_slot + slot for value, slot in slots.items()}
        used = {value for launch in launches for value in launch.values}
        constants = {value: array for value, array in schedule.constants.items() if value in used}
        places |= {value: first_slot + len(self._slot_sizes) + index for index, value in enumerate(constants)}
        self._constants = [device.memory.constant(array) for array in constants.values()]
        self._launches = [
            (launch, [places[given] if isinstance(given, Value) else given for given in launch.arguments])
            for launch in launches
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
