import gc
import os

import pytest
from hypothesis import HealthCheck, settings

# Seeded, so that a failure repeats. Slow runs (an emulator, a sanitizer) set fewer examples.
settings.register_profile(
    "opserve",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TEST_EXAMPLES", 150)),
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("quick", settings.get_profile("opserve"), max_examples=10)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="few examples, this CPU's best kernels, and no slow test")


def pytest_configure(config):
    settings.load_profile("quick" if config.getoption("quick") else "opserve")
    if config.getoption("quick"):
        from engine.backends.cpu.backend import instruction_sets

        os.environ.setdefault("TEST_TARGETS", instruction_sets()[-1])
        config.option.markexpr = config.option.markexpr or "not slow"


def pytest_collection_finish():
    """Or each full collection of garbage would walk all the tests, and all that they import."""
    gc.freeze()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One with the default settings."""
    from tests.service.running import running

    with running(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def http(server):
    return server.http
