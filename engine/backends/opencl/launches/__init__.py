"""The kernel launches for each primitive. The kernels that they name are in kernels/."""

import importlib
import pkgutil
from functools import singledispatch

from engine.backends.opencl.recording import Recording
from engine.primitives import Primitive


@singledispatch
def record(primitive: Primitive, recording: Recording) -> None:
    raise NotImplementedError(f"OpenCL has no kernel for {type(primitive).__name__}")


for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
