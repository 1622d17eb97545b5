"""The OpenCL back end. pyopencl and the drivers load when it is first asked for."""

import os

# pyopencl's own caches fail where the home folder cannot be written. programs.py keeps ours.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
