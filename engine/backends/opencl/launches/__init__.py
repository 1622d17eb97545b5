"""The kernel launches for each primitive. The kernels that they name are in kernels/."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
