import pytest

from tests.kernels.harness import TARGETS


@pytest.fixture(autouse=True)
def needs_a_device():
    if "opencl" not in TARGETS:
        pytest.skip("no OpenCL device; with TEST_TARGETS=opencl this fails instead")
