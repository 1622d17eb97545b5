"""The native kernels for each primitive, and their arguments. A module here goes with its namesake in `primitives`."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
