"""The native kernels for each primitive, and their arguments. A module here goes with its namesake in `primitives`."""

import importlib
import pkgutil
from functools import singledispatch

from engine.backends.cpu.recording import Recording
from engine.primitives import Primitive


@singledispatch
def record(primitive: Primitive, recording: Recording) -> None:
    raise NotImplementedError(f"the CPU has no kernel for {type(primitive).__name__}")


for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
