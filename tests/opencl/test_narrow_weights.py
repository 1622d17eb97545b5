"""Weights stay narrow on the device."""

import numpy as np
import pytest

from engine.graph.tracing import Traced
from schemas import DataType, Tensor
from tests.kernels.harness import engine_for
from tests.models.layers import Network
from tests.opencl.devices import whole_numbers


@pytest.mark.parametrize(("outputs", "groups"), [(64, 1), (64, 64), (2, 1)])
@pytest.mark.parametrize(
    ("data_type", "quantization"),
    [
        ("F16", None),
        ("QASYMM8", {"scale": 0.5, "offset": 2}),
        ("QSYMM8", {"axis": 0}),
        ("QSYMM8", {"axis": 1}),
    ],
)
def test_narrow_weights_beside_floats_keep_their_width(data_type, quantization, outputs, groups):
    """But for those whose scale changes within a sum."""
    net = Network(engine := engine_for("opencl"), channels=64)
    stored = (whole_numbers(net.rng, outputs, 3, 3, 64 // groups) + 2).astype(DataType(data_type).dtype)
    if axis_given := quantization and "axis" in quantization:
        quantization = quantization | {"scale": 2.0 ** (np.arange(stored.shape[quantization["axis"]]) % 3)}
    weights = net.b.constant(Tensor(stored, data_type=data_type, quantization=quantization))
    if quantization:
        weights = net.b("dequantize", weights)
    net.check(y := net.b("convolution", net.x, weights, groups=groups))
    plan = engine.planner.compile(Traced.of(net.b.program.leading_to({"y": y})), "opencl")
    width = 4 if axis_given and quantization["axis"] else stored.itemsize
    assert max(packed.nbytes for packed in plan.weights) == width * stored.size
