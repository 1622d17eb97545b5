"""The child process in which a driver is tried. It imports nothing of opserve, so that it starts quickly.

Its input is JSON. It says `ready`, and lists the devices. With a `device`, it also builds `source` there, or else
runs a small kernel. An error that the driver reports is no failure here, since the parent can survive it.
"""

import json
import resource
import signal
import sys
from contextlib import suppress

import pyopencl as cl

_SMALL_KERNEL = "__kernel void count(__global int* numbers) { numbers[get_global_id(0)] = get_global_id(0); }"


def main(seconds: int, device: str = "", source: str = "", options: str = "") -> None:
    signal.alarm(seconds + 1)  # In case the parent has ended.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print("ready", flush=True)
    for platform in cl.get_platforms():
        with suppress(cl.Error):
            for found in platform.get_devices():
                if f"{platform.name}: {found.name}" == device:
                    return _use(cl.Context([found]), source, options)


def _use(context: cl.Context, source: str, options: str) -> None:
    program = cl.Program(context, source or _SMALL_KERNEL)
    program.build(options)
    kernels = program.all_kernels()
    if not source:
        queue, numbers = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 256)
        kernels[0].set_arg(0, numbers)
        cl.enqueue_nd_range_kernel(queue, kernels[0], (64,), None)
        cl.enqueue_copy(queue, bytearray(256), numbers)


if __name__ == "__main__":
    with suppress(cl.Error):
        main(**json.load(sys.stdin))
