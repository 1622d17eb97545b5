"""The device compiles every operator. No value is looked at, so this also runs on the stand-ins of scripts/mesa."""

import re
from pathlib import Path
from unittest.mock import patch

import pytest

from engine.backends.opencl import probing, programs
from engine.operators.registry import OPERATORS
from engine.runtime.self_test import requests
from schemas import Tensor
from tests.kernels.test_large import noise
from tests.opencl.devices import opened

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def engine():
    """It compiles in this process alone, since an emulated child would take half a minute to load the driver."""
    with patch.object(probing, "_failure", return_value=None):
        yield opened()[0]


def configure(engine, name, request):
    return engine.configure(name, request.inputs, request.descriptor, precision=request.precision)


def test_no_kernel_of_a_network_spills_on_a_mali(engine, capfd):
    """It comes first, since Mesa reports on a kernel only as it compiles it."""
    for request in requests(OPERATORS["convolution"]):
        configure(engine, "convolution", request)
    x = {"input": Tensor(noise((1, 8, 8, 16)), layout="NHWC")}
    for name in "activation", "softmax", "instance_normalization":
        engine.configure(name, x, {"function": "SWISH"} if name == "activation" else {})
    engine.configure("pooling", x, {"pool_size": {"width": 2, "height": 2}})
    if "Panfrost" not in engine.likely_backend()[1]:
        pytest.skip("only Mesa's compiler for Mali tells of spills")
    spills = re.findall(r"(\d+:\d+) spills:fills", capfd.readouterr().err)
    assert len(spills) > 15
    assert set(spills) == {"0:0"}


@pytest.mark.parametrize("name", OPERATORS)
def test_the_example(engine, name):
    assert configure(engine, name, next(requests(OPERATORS[name]))).backend == "opencl"


def test_no_kernel_has_a_64_bit_type():
    """A Raspberry Pi's compiler aborts at one."""
    for file in Path(programs.__file__).parent.glob("kernels/*/*.cl"):
        code = re.sub("//.*", "", file.read_text())
        assert not re.findall(r"\b(?:(?:as_|convert_)?(?:u?long|double)\d*|\d+U?L|U?LONG_M\w+)\b", code), file.name
