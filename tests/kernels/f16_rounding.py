"""How far a result in F16 arithmetic may lie from the reference's, besides the rounding to the output's type."""

import math

import numpy as np

from engine.operators.common.results import exact_values
from schemas import Tensor
from tests.kernels.rounding import PASS, on_magnitudes

UNIT = 2.0**-11
"""The most that one rounding changes a normal value, as a share of it."""
LEAST = 2.0**-25
"""The most that it changes a subnormal one."""
CURVE = 1.2e-3
"""The error of the tabulated logistic and normal distributions: that of their quadratics, and three roundings of ½."""

_A, _B = 0.625, 1.5
_WINOGRAD_POINTS = {2: [0, 1, -1], 4: [0, _A, -_A, _B, -_B]}


def winograd_growth(tile):
    """How many times a rounding of the transformed sums counts in a result, beside one of a plain sum, as an RMS.

    Each point has a row of the weights' transform, a row of the input's, and a column of the output's. Along one axis
    their squared norms multiply, and three plain taps have 3. The square of two axes undoes the root.
    """
    points = _WINOGRAD_POINTS[tile]
    energies = []
    for point in points:
        others = np.poly([other for other in points if other != point])
        energies.append((1 + point**2 + point**4) / np.polyval(others, point) ** 2 * (others**2).sum())
    rows = [sum(energy * point ** (2 * i) for energy, point in zip(energies, points, strict=True)) for i in range(tile)]
    rows[-1] += (np.poly(points) ** 2).sum()  # The point at infinity.
    return max(rows) / 3


def roundings_of_sum(depth):
    """In units of UNIT times the sum of the terms' magnitudes, which no partial sum passes.

    The operands, the bias and the activation round four times. The roundings of the additions are independent, so
    they grow as the root of their number, and twice that is beyond three of their standard deviations.
    """
    return 4 + 2 * math.sqrt(min(depth, PASS) + depth / PASS)


def product(operator, inputs, descriptor):
    """Returns the error, and the greatest size that a value may reach on the way."""
    x, w, *_ = inputs.values()
    plain = descriptor | {name: abs(descriptor[name]) for name in ("alpha", "beta") if name in descriptor}
    terms = on_magnitudes(operator, inputs, plain, leave_out=["activation"])
    ones = {name: Tensor(np.ones(y.shape, np.float32), layout=y.layout) for name, y in list(inputs.items())[:2]}
    depth = on_magnitudes(operator, ones, plain | ({"alpha": 1} if operator == "gemm" else {}), ["activation"])
    depth, greatest = depth.max(initial=0), [abs(exact_values(y)).max(initial=0) for y in (x, w)]
    growth = 1
    if operator == "convolution" and w.info.size % 9 == 0 and descriptor.get("method") not in ("GEMM", "DIRECT"):
        terms, growth = terms.max(initial=0), winograd_growth(4)  # It mixes the roundings of a whole tile.
    underflow = 2 * LEAST * (depth + 1) * (1 + sum(greatest))
    error = growth * (UNIT * roundings_of_sum(depth) * terms + underflow)
    function = (descriptor.get("activation") or {}).get("function")
    # No activation of these tests is steeper than 1.5.
    error = 1.5 * error + CURVE * (function == "LOGISTIC")
    return error, growth**2 * max(np.max(terms, initial=0) / min(1, abs(descriptor.get("alpha", 1))), *greatest)


def activation(x, descriptor, want):
    function, a, b = descriptor["function"], descriptor.get("a", 1), descriptor.get("b", 0)
    if function == "LOGISTIC":
        return CURVE
    if function in ("SWISH", "GELU"):
        # The share's error is multiplied by |x|, and shrinks faster than that grows.
        return CURVE * np.minimum(abs(x), 1) + LEAST
    if function in ("LINEAR", "HARD_SIGMOID"):
        return UNIT * (abs(a * x) + abs(b)) + LEAST  # Its parameters are rounded.
    if function == "HARD_SWISH":
        return 2 * UNIT * abs(x) * (abs(x) < 3.1) + LEAST
    return UNIT * abs(want) + 2e-6
