"""Finds the devices, picks one, and says how to mend it when there is none."""

import os
from typing import Any

import pyopencl as cl

from engine.backends.opencl.nodes import gpu_nodes
from engine.backends.opencl.profiles import Profile, profile_for
from schemas import BackendUnavailableError
from schemas.errors import quote

_NO_DRIVER = (
    "no OpenCL driver is installed. Install your GPU's (mesa-opencl-icd, intel-opencl-icd, Rockchip's libmali or "
    "NVIDIA's), or pocl-opencl-icd to run on the CPU, and check that a file in /etc/OpenCL/vendors names it"
)
_USED_EXTENSIONS = ("cl_khr_fp16", "cl_khr_integer_dot_product", "cl_arm_integer_dot_product_int8")


def find_devices() -> tuple[list[cl.Device], list[str]]:
    """The devices, best first, and advice on each driver that offers none."""
    try:
        platforms = dict.fromkeys(cl.get_platforms())  # Two files may name one driver.
    except cl.Error:
        return [], [_NO_DRIVER]
    devices, advice = [], []
    for platform in platforms:
        try:
            found = [device for device in platform.get_devices() if device.available and device.compiler_available]
        except cl.Error:
            found = []
        devices += found
        if not found:
            advice.append(_why_empty(platform.name))
    devices.sort(
        key=lambda device: (is_gpu(device), not device.host_unified_memory, device.max_compute_units), reverse=True
    )
    return devices, advice


def pick_device(wanted: str | None) -> cl.Device:
    """`wanted` is an index into `find_devices`, or a part of the name of a device or its platform."""
    devices, advice = find_devices()
    if not devices:
        raise BackendUnavailableError("; ".join(advice) or _NO_DRIVER, "backend")
    if not wanted:
        return devices[0]
    for index, device in enumerate(devices):
        names = f"{device.name}\n{device.platform.name}".lower()
        if wanted == str(index) if wanted.isdigit() and len(wanted) < 3 else wanted.lower() in names:
            return device
    listed = ", ".join(f"{index} ({device.name.strip()})" for index, device in enumerate(devices))
    raise BackendUnavailableError(f"OPSERVE_OPENCL_DEVICE is {quote(wanted)}, but the devices are {listed}", "backend")


def is_gpu(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.GPU)


def has_f16(device: cl.Device) -> bool:
    return "cl_khr_fp16" in device.extensions.split()


def profile_of(device: cl.Device) -> Profile:
    return profile_for(f"{_type_of(device)} {device.vendor} {device.name}")


def identity(device: cl.Device) -> str:
    """What is compiled or measured holds for as long as this does."""
    return "\n".join([device.name, device.driver_version, device.platform.version])


def describe(device: cl.Device) -> dict[str, Any]:
    return {
        "name": device.name.strip(),
        "platform": device.platform.name,
        "type": _type_of(device),
        "driver": device.driver_version,
        "compute_units": device.max_compute_units,
        "memory_bytes": device.global_mem_size,
        "largest_buffer_bytes": device.max_mem_alloc_size,
        "unified_memory": bool(device.host_unified_memory),
        "family": profile_of(device).family,
        "profile": device.profile,
        "largest_group": device.max_work_group_size,
        "local_memory_bytes": device.local_mem_size,
        "extensions": [name for name in _USED_EXTENSIONS if name in device.extensions.split()],
    }


def _type_of(device: cl.Device) -> str:
    if is_gpu(device):
        return "GPU"
    return "CPU" if device.type & cl.device_type.CPU else "other"


def _why_empty(platform: str) -> str:
    if locked := [node for node in gpu_nodes() if not os.access(node, os.R_OK | os.W_OK)]:
        return f"{platform} finds no device, and this user may not open {locked[0]}: join the group that owns it"
    if platform == "rusticl" and not os.environ.get("RUSTICL_ENABLE"):
        return "rusticl hides its devices until RUSTICL_ENABLE names the driver, such as v3d, panfrost or iris"
    return f"{platform} finds no device; in a container, pass through /dev/dri or /dev/mali0"
