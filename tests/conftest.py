import os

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
