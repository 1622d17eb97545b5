"""The deployment files agree with the server's settings and with the package."""

import re
import tomllib
from pathlib import Path

import pytest

from service.core.settings import Settings

ROOT = Path(__file__).parents[2]
COMPOSE, SYSTEMD, POD = (
    "deploy/compose/compose.yaml",
    "deploy/systemd/opserve.service",
    "deploy/kubernetes/base/workload.yaml",
)
DEFAULT = {name: field.default for name, field in Settings.model_fields.items()}
# The caches that no setting sizes (docs/serving.md), and an idle process.
BESIDE_THE_LIMITS = (64 + 40 + 128) << 20


def number(file, pattern):
    return int(re.search(pattern, (ROOT / file).read_text())[1])


def test_every_variable_is_a_setting():
    # The server ignores a variable that it does not know, so a misspelt one would go unseen.
    files = [ROOT / "Dockerfile", ROOT / "docs/deployment.md", *ROOT.glob("deploy/**/*"), *ROOT.glob(".github/**/*")]
    text = "\n".join(file.read_text() for file in files if file.is_file() and file.suffix != ".pyc")
    named = {name.lower() for name in re.findall(r"\bOPSERVE_([A-Z_]+)", text)}
    assert "api_key" in named
    assert named - {"isas"} <= DEFAULT.keys()  # The build reads that one.


def test_the_server_has_time_to_drain():
    delay = number("deploy/kubernetes/base/kustomization.yaml", r"OPSERVE_DRAIN_DELAY=(\d+)")
    assert number(POD, r"terminationGracePeriodSeconds: (\d+)") > delay + DEFAULT["drain_timeout"]
    by_default = DEFAULT["drain_delay"] + DEFAULT["drain_timeout"]
    assert number(COMPOSE, r"stop_grace_period: (\d+)s") > by_default
    assert number(SYSTEMD, r"TimeoutStopSec=(\d+)") > by_default


@pytest.mark.parametrize(
    ("file", "gibibytes"),
    [
        (COMPOSE, r"mem_limit: (\d+)g"),
        (SYSTEMD, r"MemoryMax=(\d+)G"),
        (POD, r"limits:\n.*\n *memory: (\d+)Gi"),
        ("deploy/kserve/runtime.yaml", r"limits:\n.*\n *memory: (\d+)Gi"),
        ("deploy/kubernetes/fleet/kustomization.yaml", r"limits:\n.*\n *memory: (\d+)Gi"),
    ],
)
def test_the_server_refuses_work_before_it_is_killed_for_memory(file, gibibytes):
    limits = DEFAULT["max_bytes_in_flight"] + DEFAULT["max_kept_bytes"] + 1.5 * DEFAULT["max_model_bytes"]
    assert number(file, gibibytes) << 30 > limits + BESIDE_THE_LIMITS


def test_nginx_takes_the_bodies_that_the_server_does():
    assert number("deploy/nginx/opserve.conf", r"client_max_body_size (\d+)m") << 20 == DEFAULT["max_body_bytes"]


def test_every_package_reaches_the_image():
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["scikit-build"]["wheel"]["packages"]
    assert {f"!{package}" for package in packages} <= set((ROOT / ".dockerignore").read_text().splitlines())
