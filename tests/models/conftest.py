import pytest

from tests.kernels.harness import TARGETS, engine_for

# The kernels' own tests cover the other instruction sets.
BEST = [*[target for target in TARGETS if target != "opencl"][-1:], *["opencl"] * ("opencl" in TARGETS)]


@pytest.fixture(params=BEST)
def engine(request):
    return engine_for(request.param)


@pytest.fixture
def cpu():
    return engine_for(BEST[0])
