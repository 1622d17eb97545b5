import numpy as np
import pytest

from engine.operators.registry import OPERATORS
from engine.runtime.self_test import check_operator
from schemas.options import BackendName
from tests.opencl.devices import opened
from tests.opencl.test_dispatch import break_device, spoil
from tests.service.test_cli import opserve


@pytest.mark.slow
def test_the_doctor_lists_every_operator():
    done = opserve("doctor")
    assert done.returncode == 0, done.stdout
    assert {(name, "ok") for name in OPERATORS} <= {tuple(line.split()) for line in done.stdout.splitlines()}


def test_a_wrong_result_a_refusal_and_a_failure_are_told_apart(monkeypatch):
    def verdict(engine):
        found = check_operator(engine, OPERATORS["softmax"], BackendName.OPENCL)
        return found.word, found.is_fault

    assert verdict(spoil(monkeypatch, opened()[0], lambda y: y * np.float32(1.01))) == ("WRONG", True)
    engine, device = opened()
    device.largest_buffer = 100
    assert verdict(engine) == ("unsupported", False)
    break_device(monkeypatch, engine)
    assert verdict(engine) == ("FAILED", True)
