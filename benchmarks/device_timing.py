"""Timing by an OpenCL device's own clock, with the data already there."""

import statistics
from typing import Any

import pyopencl as cl

from engine import Engine
from engine.backends.opencl.plan import DevicePlan
from engine.graph.tracing import trace_operator
from engine.operators.registry import find_operator
from engine.primitives import Constant
from engine.runtime.weights import Lease
from schemas import Tensor

REPEATS = 20


def opencl_micros(
    engine: Engine, operator: str, inputs: dict[str, Tensor], descriptor: dict[str, Any], **constants: Tensor
) -> tuple[float, list[float]]:
    """Per run, and per launch. The runs are queued behind a gate, so that the device never waits for Python."""
    declared, infos = find_operator(operator), {name: x.info for name, x in inputs.items()}
    weights = {name: (x.info, Constant.held(x.storage)) for name, x in constants.items()}
    program = trace_operator(declared, declared.read_descriptor(descriptor), infos, weights).program
    plan = DevicePlan.of(engine.planner.backends["opencl"].open(), program.schedule, Lease(engine.planner.store))
    memory, context = plan.device.memory, plan.device.queue.context
    plan.load([inputs[name].storage for name in program.inputs])
    plan.device.queue.finish()
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    totals = []
    for _ in range(5):
        gate = cl.UserEvent(context)
        cl.enqueue_marker(queue, [gate])
        runs = [plan.enqueue(queue) for _ in range(REPEATS)]
        gate.set_status(cl.command_execution_status.COMPLETE)
        queue.finish()
        totals.append((runs[-1][-1].profile.end - runs[0][0].profile.start) / REPEATS / 1000)
    memory.end_run()
    return statistics.median(totals), [(event.profile.end - event.profile.start) / 1000 for event in runs[-1]]
