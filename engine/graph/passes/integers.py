"""Models spell 8-bit work as floats between `dequantize` and `quantize`. These rules make it work on the integers."""

import numpy as np

from engine.graph.passes.rewriting import Rewriter
from engine.numerics.affine import Affine
from engine.operators.common.checks import channel_axis
from engine.operators.common.results import stored_alike
from engine.operators.nn.products.operands import are_bytes, sum_scales
from engine.primitives import Value
from engine.program.program import Node
from engine.program.traits import Trait
from schemas import DataType, Tensor
from schemas.data_type import AFFINE
from schemas.values import Array

_UNSEEN_STEPS = 1 / 64
"""How far a float bias may be rounded, in steps of the quantized result."""


def quantize_parts(b: Rewriter, node: Node) -> Value | None:
    """Bytes that are joined and then quantized are requantized one by one, so that each may end a table's chain."""
    joining = b.made_by(node.inputs["input"], "concatenate", alone=True)
    if not joining or not is_byte(node.output) or joining.output.info.data_type is not DataType.F32:
        return None
    if not all((x := _integers(b, part)) and is_byte(x) for part in joining.inputs.values()):
        return None
    parts = {port: b.redo(node, {"input": part}) for port, part in joining.inputs.items()}
    return b.redo(joining, parts, output_data_type=None)


def is_f32(node: Node) -> bool:
    return all(x.info.data_type is DataType.F32 for x in (*node.inputs.values(), *node.outputs.values()))


def is_byte(x: Value) -> bool:
    return x.info.itemsize == 1 and x.info.quantization_axis is None


def delay_dequantizing(b: Rewriter, node: Node) -> Value | None:
    """What only moves values moves the integers."""
    if not (x := _integers(b, node.inputs.get("input"))) or node.output.info.data_type is not DataType.F32:
        return None
    name, descriptor = node.operator.name, node.descriptor
    if name == "retag":
        moved = b.in_layout(b.reshape(x, descriptor.shape), descriptor.layout)
    elif name == "pooling" and descriptor.pool_type == "MAX":
        moved = b.redo(node, {"input": x}, output_data_type=None)
    elif (Trait.MOVES_ONLY in node.operator.traits and not (name == "pad" and descriptor.value)) or _only_picks(node):
        moved = b.redo(node, {"input": x})
    else:
        return None
    return b("dequantize", moved)


def take_integers(b: Rewriter, node: Node) -> Value | None:
    """The node after a `dequantize` reads the integers themselves."""
    name, integers = node.operator.name, {port: _integers(b, x) for port, x in node.inputs.items()}
    if name == "quantize" and (x := integers["input"]):
        # q · scale / scale may fall just short of q, and then only rounding to nearest restores it.
        restores = stored_alike(x.info, node.output.info) and node.descriptor.rounding_policy != "TO_ZERO"
        return x if restores else b.redo(node, {"input": x})
    if node.output.info.data_type is not DataType.F32 or all(map(b.is_constant, node.inputs.values())):
        return None
    if Trait.ANY_STORAGE in node.operator.traits and all(integers.values()):
        return b.redo(node, {port: x for port, x in integers.items() if x}, output_data_type=DataType.F32)
    return _integer_product(b, node) if Trait.PRODUCT in node.operator.traits else None


def _integer_product(b: Rewriter, node: Node) -> Value | None:
    x_port, w_port, bias_port = *node.operator.inputs, *node.operator.optional_inputs
    x, w, bias = _integers(b, node.inputs[x_port]), _integers(b, node.inputs[w_port]), node.inputs.get(bias_port)
    if not x or not w or not are_bytes(x.info, w.info) or x.info.quantization_axis is not None:
        return None
    scales, headroom = sum_scales(x.info, w.info), 2**31 - _greatest_sum(node, x, w)
    if headroom <= 0 or scales.min() < np.finfo(np.float32).tiny or scales.max() == np.finfo(np.float32).max:
        return None
    factors = {x_port: x, w_port: w}
    if bias is None:
        return b.redo(node, factors, output_data_type=DataType.F32)
    # This comes first since the operator checks here that the weights' scales lie along the bias.
    unbiased = b.redo(node._replace(inputs=factors), output_data_type=DataType.F32)
    units = _in_units(b, node, bias, scales, headroom)
    if units is None and w.info.quantization_axis is not None and b.is_known(w):
        # Quantizers give a nearly dead channel so small a scale that its bias only just fits.
        units = _in_units(b, node, bias, scales, 2**31 - _greatest_steps(x) * b.summary(w, _summed_magnitudes))
    if units is not None:
        return b.redo(node, factors | {bias_port: b.constant(units, DataType.S32)}, output_data_type=DataType.F32)
    if not is_f32(node):
        return None
    if node.operator.name == "gemm":
        return b.apply("ADD", unbiased, bias) if node.descriptor.beta == 1 else None
    sums = b.redo(b.producers[unbiased], activation=None)
    y = b.apply("ADD", sums, b.reshape(bias, [-1] + [1] * (sums.info.rank - 1 - channel_axis(sums.info))))
    activation = node.descriptor.activation
    return b.activate(y, activation.function, activation.a, activation.b) if activation else y


def _greatest_sum(node: Node, x: Value, w: Value) -> int:
    """The greatest magnitude that a sum of the product can have, whatever the bytes are."""
    if node.operator.name == "gemm":
        depth = x.info.shape[-2 if node.descriptor.transpose_a else -1]
    else:
        depth = w.info.size // node.output.info.shape[channel_axis(node.output.info)]
    return depth * _greatest_steps(x) * _greatest_steps(w)


def _summed_magnitudes(w: Tensor) -> Array:
    """The sum of each output channel's magnitudes, in steps. The weights have a scale for each channel."""
    magnitudes = abs(w.array - Affine.of(w.info).broadcastable()[1].astype(np.int16))
    others = tuple(axis for axis in range(w.info.rank) if axis != w.info.quantization_axis)
    return np.asarray(magnitudes.sum(others, np.int64))


def _greatest_steps(x: Value) -> int:
    limits, offsets = np.iinfo(x.info.data_type.dtype), Affine.of(x.info).offsets
    return max(limits.max - int(offsets.min()), int(offsets.max()) - limits.min)


def _in_units(b: Rewriter, node: Node, bias: Value, scales: Array, headroom: int | Array) -> Array | None:
    """The bias in whole units of the sums and short of `headroom`, unless rounding it so would show."""
    if not b.is_known(bias):
        return None
    real, scales = b.known(bias).astype(np.float64), scales.astype(np.float64)
    allowed = 4e-7 * abs(real)  # The roundings of a bias that was stored in those units.
    reader = b.only_reader(node)
    if reader and reader.operator.name == "quantize" and reader.output.info.data_type in AFFINE:
        allowed = allowed + _UNSEEN_STEPS * Affine.of(reader.output.info).scales.min()
        if node.operator.name != "gemm" and not node.descriptor.activation:
            # A channel that saturates whatever its sum is hides any change that leaves it so.
            low, high = _real_range(reader.output)
            allowed = np.maximum(allowed, np.maximum(low - real, real - high) - (2**31 - headroom) * scales)
    with np.errstate(invalid="ignore"):
        units = np.clip(np.rint(real / scales), 1 - headroom, headroom - 1)
        return units if (abs(units * scales - real) <= allowed).all() else None


def _real_range(y: Value) -> tuple[float, float]:
    """The least and the greatest real value that any channel of `y` can hold."""
    limits, affine = np.iinfo(y.info.data_type.dtype), Affine.of(y.info)
    scales = affine.scales.astype(np.float64)
    return ((limits.min - affine.offsets) * scales).min(), ((limits.max - affine.offsets) * scales).max()


def give_integers(b: Rewriter, node: Node) -> Value | None:
    """The node before a `quantize` stores its result in that form."""
    if node.descriptor.rounding_policy != "TO_NEAREST_EVEN":
        return None
    x, y = node.inputs["input"], node.output.info
    earlier = b.made_by(x, Trait.PRODUCT, Trait.ANY_STORAGE, alone=True)
    if earlier and x.info.data_type is DataType.F32 and y.data_type in AFFINE and y.quantization_axis is None:
        return b.redo(earlier, output_data_type=y.data_type, output_quantization=y.quantization)
    return None


def _integers(b: Rewriter, real: Value | None) -> Value | None:
    node = real and real.info.data_type is DataType.F32 and b.made_by(real, "dequantize")
    return node.inputs["input"] if node and node.inputs["input"].info.data_type in AFFINE else None


def _only_picks(node: Node) -> bool:
    if node.operator.name != "resample":
        return False
    return all(taps.each == 1 for taps in node.descriptor.taps(node.inputs["input"].info))
