"""Whether two back ends agree on a node's result, given the same inputs. Each operator has a bound of its own."""

from typing import NamedTuple

import numpy as np

from engine.numerics.affine import Affine
from engine.operators.vision.geometry.preprocess import takes_two_passes
from engine.program.operator import Output
from engine.program.program import Node
from engine.program.traits import Trait
from schemas import Records, Tensor, TensorInfo
from schemas.data_type import FLOATS, QUANTIZED
from schemas.options import Precision
from schemas.values import Array

_BLENDING_ERROR = 0.05
"""The error of a pixel value in `preprocess`, which blends in 16 bits."""
_TRACKING_ERROR = 0.02
"""The error of a position in `optical_flow`, in pixels."""
TOLERANCE = 1e-3
"""How far the GPU's floats may lie from the CPU's, as a share of an output's greatest value."""
F16_TOLERANCE = 0.03
"""Of a node that computes in F16, as a share of its greatest value. Winograd's method needs most of it."""


class Difference(NamedTuple):
    share: float
    """The share of values that differ by more than is allowed."""
    greatest: float


def difference(node: Node, got: Array, want: Array, tolerance: float, with_reference: bool = False) -> Difference:
    """Between two results of `node`. Floats may also differ by `tolerance`, as a share of the greatest in `want`.

    `with_reference` says that one of the two is the reference's.
    """
    if got.shape != want.shape:
        return Difference(1, np.inf)
    if np.array_equal(got, want):
        return Difference(0, 0)
    allowed = _own_bound(node, want, with_reference)
    if want.dtype.kind == "f":
        with np.errstate(invalid="ignore", over="ignore"):
            gaps = np.nan_to_num(abs(np.subtract(got, want, dtype=np.float32)), nan=np.inf, posinf=np.inf)
        gaps = np.where((got == want) | (np.isnan(got) & np.isnan(want)), 0, gaps)
        if node.precision is Precision.F16 and tolerance:
            tolerance = max(tolerance, F16_TOLERANCE)
        if tolerance:
            limits, greatest = np.finfo(want.dtype), float(np.max(abs(want), where=np.isfinite(want), initial=0))
            allowed += max(tolerance, 2 * float(limits.eps)) * greatest + float(limits.tiny)
    else:
        # Taken as unsigned, the greater less the smaller is exact for every type of integer.
        unsigned = f"u{want.itemsize}"
        gaps = np.subtract(np.maximum(got, want).view(unsigned), np.minimum(got, want).view(unsigned))
        if node.operator.name == "phase":
            turn = 180 if node.descriptor.type == "UNSIGNED" else 256
            gaps = np.minimum(gaps, abs(turn - gaps.astype(np.int16)))
    return Difference(np.count_nonzero(gaps > allowed) / gaps.size, float(gaps.max()))


def agree(node: Node, got: Output, want: Output, tolerance: float) -> bool:
    """Whether two back ends other than the reference agree on one output of `node`."""
    return not difference(node, values_of(got), values_of(want), tolerance).share


def values_of(output: Output) -> Array:
    """An output of any kind as an array. Records are its rows."""
    if isinstance(output, Tensor):
        return output.array
    if not isinstance(output, Records):
        return np.frombuffer(output.encode(), np.uint8)
    if "score" in output.columns:  # Scores that are nearly equal may change places, so the other fields give the order.
        output = output[np.lexsort([column for name, column in output.columns.items() if name != "score"])]
    return np.column_stack(list(output.columns.values())).astype(np.float32)


def _own_bound(node: Node, want: Array, with_reference: bool) -> float:
    """How far the operator's stored values may differ, besides the rounding of floats."""
    name, traits, y = node.operator.name, node.operator.traits, node.output.info
    if name == "optical_flow":
        return _TRACKING_ERROR
    if name == "preprocess" and (with_reference or "boxes" in node.inputs):
        return _in_stored_values(_pixel_error(node) / min(node.descriptor.stddev), y)
    if Trait.FIXED_POINT in traits and with_reference and want.dtype.kind != "f":
        return 0 if getattr(node.descriptor, "interpolation_policy", None) == "NEAREST_NEIGHBOR" else 1
    is_inexact = Trait.COMPUTES_IN_FLOATS in traits or (Trait.PRODUCT in traits and not _is_exact_product(node))
    if y.data_type in QUANTIZED and is_inexact:
        # The steps of a wide type may be finer than the roundings of F32.
        return 1 + 1e-5 * float(abs(want.astype(np.float32)).max())
    return 0


def _pixel_error(node: Node) -> float:
    """In `preprocess`, each rounding may take a near tie the other way, which moves a pixel by one level."""
    if not node.descriptor.round_pixels:
        return _BLENDING_ERROR
    roundings = 2 if takes_two_passes(node.inputs["input"].info, node.descriptor, node.inputs) else 1
    return 1.001 * roundings


def _in_stored_values(error: float, y: TensorInfo) -> float:
    """An error of real values, with the step that rounding to an integer may add."""
    if y.data_type in FLOATS:
        return error
    return 1 + error / (float(Affine.of(y).scales.min()) if y.data_type in QUANTIZED else 1)


def _is_exact_product(node: Node) -> bool:
    """Whether it sums bytes, and does no more to the sums than to add a bias, scale and clamp."""
    if any(node.inputs[port].info.itemsize > 1 for port in node.operator.inputs):
        return False
    descriptor = node.descriptor
    if node.operator.name == "gemm":
        c = node.inputs.get("c")
        is_bias = c is None or (descriptor.beta == 1 and c.info.shape == node.output.info.shape[-1:])
        return descriptor.alpha == 1 and is_bias
    return descriptor.activation is None or descriptor.activation.bounds is not None
