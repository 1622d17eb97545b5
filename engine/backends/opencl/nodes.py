from pathlib import Path

_PATTERNS = ("dri/renderD*", "mali*", "kgsl*", "nvidia[0-9]*", "nvhost-gpu", "nvgpu", "kfd", "dxg", "galcore", "vcio")


def gpu_nodes() -> list[Path]:
    """The files through which this process could reach a GPU."""
    return [node for pattern in _PATTERNS for node in Path("/dev").glob(pattern)]
