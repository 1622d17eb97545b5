"""`opserve doctor`: what this device offers, and how to mend what it lacks."""

import platform

import numpy as np

from engine import Engine
from engine.backends.backend import BackendStatus
from schemas import OpserveError
from schemas.options import BackendName
from service.core.settings import Settings


def examine(settings: Settings) -> bool:
    """Prints its findings. False if a back end that is present, or the one that is set, does not work."""
    engine = settings.engine()
    cpu, opencl, _ = engine.backends()
    print(f"{platform.system()} {platform.machine()}, Python {platform.python_version()}\n")
    print(f"cpu: {cpu.device}, {cpu.details['threads']} threads")
    print(f"  features: {' '.join(cpu.details['features']) or 'none'}")
    print(f"  kernels: {' '.join(cpu.details['instruction_sets'])}")
    print(f"  multipliers: {' '.join(cpu.details['multipliers'])}")
    if little := cpu.details["in_order_cores"]:
        print(f"  in-order cores: {' '.join(map(str, little))}")
    healthy = _check(engine, cpu)

    print(f"\nopencl: {opencl.device or f'unavailable: {opencl.reason}'}")
    for index, device in enumerate(devices := opencl.details.get("devices", [])):
        memory = f"{device['memory_bytes'] >> 20:,} MiB {'unified' if device['unified_memory'] else 'of its own'}"
        print(f"  {index}: {device['name']} ({device['type']}; {device['platform']} {device['driver']})")
        print(f"     {device['compute_units']} units, {memory}, {device['largest_buffer_bytes'] >> 20:,} MiB a buffer")
    if not opencl.available:
        return healthy and settings.backend is not BackendName.OPENCL
    for advice in opencl.details["advice"]:
        print(f"  note: {advice}")
    if not any(device["type"] == "GPU" for device in devices):
        print("  note: none is a GPU, so auto stays on the cpu back end")
    return _check(engine, opencl) and healthy


def _check(engine: Engine, backend: BackendStatus) -> bool:
    inputs = {"input": np.random.default_rng(0).standard_normal((1, 3, 33, 31), np.float32)}
    try:
        got, want = (engine.run("instance_normalization", inputs, backend=name) for name in (backend.name, "reference"))
    except OpserveError as error:
        print(f"  check: failed: {error.detail}")
        return False
    agrees = np.allclose(got["output"].array, want["output"].array, atol=1e-5)
    print(f"  check: {'a kernel agrees with' if agrees else 'failed: a kernel DIFFERS from'} the reference")
    return agrees
