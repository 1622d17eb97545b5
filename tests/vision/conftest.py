import numpy as np
import pytest
from PIL import Image

from tests.kernels.harness import TARGETS, engine_for
from tests.photos import photo


@pytest.fixture(params=TARGETS)
def run(request):
    """Runs an operator on one image, or on inputs by name."""

    def run(operator, inputs, **descriptor):
        inputs = inputs if isinstance(inputs, dict) else {"input": inputs}
        return engine_for(request.param).run(operator, inputs, descriptor)

    return run


@pytest.fixture(scope="session")
def rgb():
    with Image.open(photo("coffee.png")) as image:
        return np.array(image)


@pytest.fixture(scope="session")
def grey():
    with Image.open(photo("camera.png")) as image:
        return np.array(image)
