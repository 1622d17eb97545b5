"""A long sum of floats is taken in passes. Equal terms show it, since their roundings do not cancel."""

import numpy as np
import pytest

from schemas import Tensor
from tests.kernels.harness import TARGETS, check, engine_for
from tests.kernels.rounding import PASS, REFERENCE
from tests.kernels.test_large import noise

LENGTH = 4096
BOUND = (PASS + LENGTH / PASS) * 2**-24
"""Each addition within a pass, and each of a pass to the total, loses at most 2^-24 of the result."""


def gemm(rows, columns):
    return lambda n: ("gemm", {"a": (rows, n), "b": (n, columns)}, {})


def convolution(input_shape, weights_shape, **descriptor):
    return "convolution", {"input": input_shape, "weights": weights_shape}, descriptor


def pooling(width, height):
    descriptor = {"pool_type": "AVG", "pool_size": {"width": width, "height": height}}
    return "pooling", {"input": (1, height + 1, width + 1, 3)}, descriptor


# Each kernel's request with sums of about n terms: the operator, its inputs' shapes, and its descriptor.
SUMS = {
    "one column": gemm(1, 1),
    "a tile": gemm(7, 20),
    "direct": lambda n: convolution((1, 1, 5, n), (3, 1, 1, n), method="DIRECT"),
    "many taps": lambda n: convolution((1, 1, n + 4, 1), (8, 1, n, 1), method="GEMM"),
    "dilated": lambda n: convolution((1, 1, 5, n), (8, 1, 2, n), dilation={"width": 2, "height": 1}),
    "depthwise across": lambda n: convolution((1, 1, n + 8, 16), (16, 1, n, 1), groups=16),
    "depthwise down": lambda n: convolution((1, n // 3, 4, 16), (16, n // 3, 3, 1), groups=16),
    "winograd": lambda n: convolution((1, 4, 4, n), (4, 3, 3, n), method="WINOGRAD"),
    "mean across": lambda n: pooling(n, 1),
    "mean down": lambda n: pooling(1, n),
    "keys": lambda n: ("attention", {"value": (1, 1, n, 4), "key": (1, 1, n, 4), "query": (1, 1, 2, 4)}, {}),
}


def tensor(name, values):
    return Tensor(values, layout="NHWC") if name == "input" and values.ndim == 4 else Tensor(values)


@pytest.mark.parametrize("kernel", SUMS)
def test_equal_terms(kernel):
    """One running sum of so many tenths is off by more than twice the bound."""
    operator, shapes, descriptor = SUMS[kernel](LENGTH)
    inputs = {
        name: tensor(name, np.full(shape, 1 if index else 0.1, np.float32))
        for index, (name, shape) in enumerate(shapes.items())
    }
    want = REFERENCE.run(operator, inputs, descriptor)["output"].array
    for target in TARGETS:
        got = engine_for(target).run(operator, inputs, descriptor)["output"].array
        np.testing.assert_allclose(got, want, BOUND, err_msg=target)


@pytest.mark.parametrize("length", [PASS, PASS + 1, 2 * PASS, 2 * PASS + 7])
@pytest.mark.parametrize("kernel", SUMS)
def test_no_term_is_lost_between_passes(kernel, length):
    operator, shapes, descriptor = SUMS[kernel](length)
    check(operator, {name: tensor(name, noise(shape)) for name, shape in shapes.items()}, descriptor)


def test_a_bin_of_many_samples():
    inputs = {
        "input": tensor("input", np.full((1, 63, 65, 3), 0.1, np.float32)),
        "rois": np.float32([[0, 0, 0, 65, 63]]),
    }
    for target in TARGETS:
        output = engine_for(target).run(
            "roi_align", inputs, {"spatial_scale": 1, "pooled_width": 1, "pooled_height": 1}
        )["output"]
        np.testing.assert_allclose(output.array, 0.1, BOUND, err_msg=target)


def test_attention_over_many_features():
    shapes = {"query": (1, 1, 5, PASS + 7), "key": (1, 1, 9, PASS + 7), "value": (1, 1, 9, 4)}
    check("attention", {name: noise(shape) for name, shape in shapes.items()})


@pytest.mark.parametrize(
    ("operator", "gates", "descriptor"), [("rnn", 1, {}), ("gru", 3, {"linear_before_reset": False}), ("lstm", 4, {})]
)
def test_a_state_of_many_units(operator, gates, descriptor):
    units = PASS + 7
    inputs = {
        "input": noise((1, 3, 4)),
        "weights": noise((1, gates * units, 4)) / 4,
        "recurrent_weights": noise((1, gates * units, units)) / 64,
    }
    check(operator, inputs, descriptor)


def test_a_classifier_on_a_flat_picture():
    """One running sum gives 345.5987."""
    inputs = {"input": np.full((1, 32, 3, 4), 0.9, np.float32), "weights": np.ones((1, 384), np.float32)}
    assert check("fully_connected", inputs)["output"].array.item() == pytest.approx(345.6, rel=1e-7)
