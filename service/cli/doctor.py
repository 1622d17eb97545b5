"""`opserve doctor`: what this device offers, and how to mend what it lacks."""

import platform
from collections import Counter
from importlib.metadata import version

from engine import Engine
from engine.backends.backend import BackendStatus
from engine.operators.registry import OPERATORS
from engine.runtime.self_test import check_operator
from schemas.options import BackendName
from service.core.settings import Settings


def examine(settings: Settings) -> bool:
    """Prints its findings. False if a back end that is present, or the one that is set, does not work."""
    engine = settings.engine()
    cpu, opencl, _ = engine.backends()
    print(
        f"opserve {version('opserve')}, {platform.system()} {platform.machine()}, Python {platform.python_version()}\n"
    )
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
        limits = f"{device['largest_group']} items a group, {device['local_memory_bytes']:,} bytes of local memory"
        print(f"     {device['profile']}, {limits}")
        print(
            f"     family {device['family']}; extensions: {' '.join(device['extensions']) or 'none that opserve uses'}"
        )
    if not opencl.available:
        return healthy and settings.backend is not BackendName.OPENCL
    for advice in opencl.details["advice"]:
        print(f"  note: {advice}")
    if not any(device["type"] == "GPU" for device in devices):
        print("  note: none is a GPU, so auto stays on the cpu back end")
    return _check(engine, opencl) and healthy


def _check(engine: Engine, backend: BackendStatus) -> bool:
    """A GPU's results are listed as they come, so that a driver that ends the process shows where."""
    is_listed, words, healthy = backend.name is BackendName.OPENCL, Counter[str](), True
    for name, operator in OPERATORS.items():
        if is_listed:
            print(f"  {name:24}", end="", flush=True)
        verdict = check_operator(engine, operator, backend.name)
        if is_listed:
            print(f"{verdict.word} {verdict.detail}".rstrip())
        elif verdict.detail:
            print(f"  {name:24}{verdict.word} {verdict.detail}")
        words[verdict.word] += 1
        healthy &= not verdict.is_fault
    print(
        f"  self-test: {', '.join(f'{count} {word}' for word, count in words.items())}, of {len(OPERATORS)} operators"
    )
    return healthy
