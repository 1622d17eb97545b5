import numpy as np

from engine import Engine


def opened(**options):
    """An engine of its own, and its device."""
    engine = Engine("opencl", threads=2, **options)
    return engine, engine.planner.backends["opencl"].open()


def whole_numbers(rng, *shape):
    """F32 and F16 sum a few of them exactly, in any order."""
    return rng.integers(-2, 3, shape).astype(np.float32)
