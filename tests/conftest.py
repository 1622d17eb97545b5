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
settings.load_profile("opserve")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One with the default settings."""
    from tests.service.running import running

    with running(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def http(server):
    return server.http
