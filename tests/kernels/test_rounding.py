"""Inputs that lie where rounding steps, which random ones never do."""

import numpy as np
import pytest

from engine.numerics.reciprocal import split_reciprocals
from schemas import RoundingPolicy, Tensor
from tests.kernels.harness import check


def around_steps(scale, steps):
    """Every half step, and the three floats on each side of it."""
    centres = (np.arange(-2 * steps, 2 * steps + 1) / 2 * np.float32(scale)).astype(np.float32)
    return (centres[centres != 0].view(np.int32)[:, None] + np.arange(-3, 4, dtype=np.int32)).view(np.float32)


# Multiplying by this scale's split reciprocal would store one input a step off.
TREACHEROUS_SCALE = float.fromhex("0x1.a7fffep-6")


def test_only_proven_scales_are_multiplied_by():
    assert split_reciprocals(np.float32([0.1, 1 / 255]), 8, RoundingPolicy.TO_NEAREST_EVEN) is not None
    assert split_reciprocals(np.float32([0.1, TREACHEROUS_SCALE]), 8, RoundingPolicy.TO_NEAREST_EVEN) is None


@pytest.mark.parametrize("policy", RoundingPolicy)
def test_quantize_rounds_the_exact_quotient(policy):
    for scale in 0.1, 1 / 255, 3.0, 0.25, 1.9999999, 2e-38, 1e35, TREACHEROUS_SCALE:
        for offset in (0, 255):
            descriptor = {"quantization": {"scale": scale, "offset": offset}, "rounding_policy": policy}
            check("quantize", {"input": around_steps(scale, 260)}, descriptor)


@pytest.mark.parametrize("policy", RoundingPolicy)
def test_quantize_to_16_bits_rounds_the_exact_quotient(policy):
    descriptor = {"data_type": "QSYMM16", "quantization": {"scale": 9.7e-5}, "rounding_policy": policy}
    check("quantize", {"input": around_steps(9.7e-5, 32770)}, descriptor)


@pytest.mark.parametrize("policy", RoundingPolicy)
def test_quantize_to_32_bits_saturates(policy):
    x = np.float32([0.49999997, 0.5, 2**23 - 0.5, 2**23 + 1, 2**31 - 128, 2**31, 3e38, np.inf, np.nan])
    descriptor = {"data_type": "QS32", "fixed_point_position": 0, "rounding_policy": policy}
    stored = check("quantize", {"input": np.stack([x, -x])}, descriptor)["output"].array
    assert stored[:, -4:].tolist() == [[2**31 - 1] * 3 + [0], [-(2**31)] * 3 + [0]]


def test_every_half_is_read_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 1)
    ranges = check("quantize", {"input": halves}, {"data_type": "U8"})["min_max"].array
    finite = np.isfinite(halves[:, 0])
    np.testing.assert_array_equal(ranges[finite, 0], halves[finite, 0])


@pytest.mark.parametrize("scale", [2.0**-26, 2.0**-12, 1.0, 2.0009, 0.1])
def test_halves_are_rounded_to_even(scale):
    x = Tensor(np.arange(-(2**15), 2**15), data_type="QSYMM16", quantization={"scale": scale})
    check("dequantize", {"input": x}, {"data_type": "F16"})


def test_a_range_wider_than_f32_makes_the_round_trip():
    stored = check("quantize", {"input": np.float32([[-3e38, 0, 3e38, np.inf, -np.inf]])}, {"data_type": "U8"})
    assert stored["output"].array.tolist() == [[0, 128, 255, 255, 0]]
    real = check("dequantize", {"input": stored["output"], "min_max": stored["min_max"]})["output"].array
    np.testing.assert_allclose(real[0, [0, 2]], [-3e38, 3e38], rtol=1e-6)
