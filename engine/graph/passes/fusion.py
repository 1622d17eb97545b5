"""Joins nodes, so that a tensor between them is never written."""

from typing import Any, NamedTuple

import numpy as np

from engine.graph.passes.rewriting import Rewriter
from engine.operators.common.checks import channel_axis
from engine.operators.common.sliding import to_nhwc
from engine.primitives import Value
from engine.primitives.pointwise import MOST_OPERANDS
from engine.program.program import Node
from engine.program.traits import Trait
from schemas import ActivationLayerInfo, Tensor
from schemas.data_type import AFFINE
from schemas.values import Array

_MOST_STAGES = 16
"""The most stages in a chain. Each longer one is checked anew, so with no limit planning would be quadratic."""
_MOST_F32 = float(np.finfo(np.float32).max)


def fuse_into_products(b: Rewriter, node: Node) -> Value | None:
    """A scale and a shift for each channel go into a product's weights and bias, and an activation follows them."""
    if not b.target.computes_on_floats(node):
        return None
    for port in _scaled_ports(node):
        x = node.inputs[port]
        product, axis = _product_behind(b, x)
        if not product or product.descriptor.activation or not b.target.computes_on_floats(product):
            continue
        if (x.info.shape, x.info.data_type) != (node.output.info.shape, node.output.info.data_type):
            continue
        drops_rounding = b.target.rounds_to_store(product)
        if terms := _scale_and_shift(b, node, x, axis):
            is_the_bias = "bias" not in product.inputs and (terms[0] == 1).all() and not drops_rounding
            # A later product of whole numbers would pass an exact quotient on.
            divides = node.operator.name == "elementwise" and node.descriptor.operation == "DIV"
            may_fold = is_the_bias or b.may_round(node, even_behind_products=divides or drops_rounding)
            if may_fold and (inputs := _folded(b, product, *terms)):
                return b.redo(product, inputs, activation=getattr(node.descriptor, "activation", None))
        if node.operator.name == "activation":
            activation = _activation(node)
            # A clamp gives the same before a rounding as after it.
            if not drops_rounding or activation.bounds or b.may_round(node, even_behind_products=True):
                return b.redo(product, activation=activation)
    return None


def _product_behind(b: Rewriter, x: Value) -> tuple[Node | None, int]:
    """The product that only `x` comes from, and the axis of `x` along which its output channels lie."""
    if (reshaping := b.made_by(x, "retag", alone=True)) and reshaping.inputs[
        "input"
    ].info.data_type is x.info.data_type:
        layer = b.made_by(reshaping.inputs["input"], "fully_connected", alone=True)
        return layer if layer and layer.output.info.shape[-1:] == x.info.shape[-1:] else None, x.info.rank - 1
    return b.made_by(x, Trait.TAKES_EPILOGUE, alone=True), channel_axis(x.info)


def _scaled_ports(node: Node) -> tuple[str, ...]:
    """The inputs that may be the one that `node` scales."""
    return node.operator.inputs if Trait.POINTWISE in node.operator.traits else node.operator.inputs[:1]


def _scale_and_shift(b: Rewriter, node: Node, x: Value, axis: int) -> tuple[Array, Array] | None:
    """In F64, if that is all that `node` does to `x`, but for an activation of its own."""
    others = {name: value for name, value in node.inputs.items() if value is not x}
    if len(others) + 1 != len(node.inputs) or not all(map(b.is_known, others.values())):
        return None
    descriptor, ones = node.descriptor, np.ones(x.info.shape[axis])
    if node.operator.name == "activation":
        return (
            (ones * descriptor.parameters[0], ones * descriptor.parameters[1])
            if descriptor.function == "LINEAR"
            else None
        )
    if node.operator.name == "batch_normalization":
        if axis != channel_axis(x.info):
            return None
        terms = {name: b.known(value).astype(np.float64) for name, value in others.items()}
        with np.errstate(all="ignore"):
            scale = terms.get("gamma", 1) / np.sqrt(terms["variance"] + descriptor.epsilon)
            return scale, terms.get("beta", 0) - terms["mean"] * scale
    (other,) = others.values()
    shape = (1,) * (x.info.rank - other.info.rank) + other.info.shape
    if other.info.size != shape[axis] or descriptor.operation not in ("ADD", "MUL", "DIV"):
        return None
    numbers = ones * b.known(other).ravel()
    if descriptor.operation == "DIV":
        return (1 / numbers, 0 * ones) if x is node.inputs["a"] and numbers.all() else None
    return (ones, numbers) if descriptor.operation == "ADD" else (numbers, 0 * ones)


def _folded(b: Rewriter, product: Node, scale: Array, shift: Array) -> dict[str, Value] | None:
    """The product's new weights and bias, unless they are not constant or would overflow."""
    weights, bias = product.inputs["weights"], product.inputs.get("bias")
    if not (abs(scale) <= _MOST_F32).all() or (bias and not b.is_known(bias)):
        return None
    if bias:
        with np.errstate(invalid="ignore"):
            shift = shift + scale * b.known(bias)
    if not (abs(shift) <= _MOST_F32).all():
        return None
    if (scale != 1).any():
        is_reshaped = product.operator.name == "convolution" and product.descriptor.weights_info.are_reshaped
        if is_reshaped or not b.is_constant(weights) or b.made_by(weights, "dequantize"):  # Integers must stay so.
            return None
        if (gain := abs(scale).max()) > 1 and gain * _greatest_weight(b, weights) > _MOST_F32:
            return None
        weights = b.apply(
            "MUL", b.cast(weights, b.target.arithmetic), scale.reshape(-1, *[1] * (weights.info.rank - 1))
        )
    return {"weights": weights, "bias": b.constant(shift, b.target.arithmetic)}


def _greatest_weight(b: Rewriter, weights: Value) -> float:
    """The greatest magnitude among stored weights. Computed ones are not worked out, but taken to be up to 2¹⁰⁰."""
    if weights not in b.program.constants or not b.is_known(weights):
        return 2.0**100
    return b.summary(weights, _greatest_magnitude)


def _greatest_magnitude(x: Tensor) -> float:
    return max(float(x.array.max()), -float(x.array.min()))


def _activation(node: Node) -> ActivationLayerInfo:
    return ActivationLayerInfo(function=node.descriptor.function, a=node.descriptor.a, b=node.descriptor.b)


def fuse_padding(b: Rewriter, node: Node) -> Value | None:
    """Zeros around the maps are a convolution's own padding."""
    if not (pad := b.made_by(x := node.inputs["input"], "pad")):
        return None
    items, rows, columns, channels = to_nhwc(pad.descriptor.pad_list, x.info.layout)
    own = node.descriptor.pad_stride_info
    if pad.descriptor.mode != "CONSTANT" or pad.descriptor.value or any(items + channels):
        return None
    (top, bottom), (left, right) = np.add(own.padding, [rows, columns]).tolist()
    if max(top, bottom, left, right) >= 2**31:  # A descriptor cannot say so much.
        return None
    sliding = {"pad_top": top, "pad_bottom": bottom, "pad_left": left, "pad_right": right, "round": own.round}
    return b.redo(node, pad.inputs, pad_stride_info=sliding | {"stride_x": own.stride_x, "stride_y": own.stride_y})


def chain_pointwise(b: Rewriter, node: Node) -> Value | None:
    """Joins `node` to the pointwise node that gives its first operand."""
    if not (own := _as_chain(b, node)) or not own.stages:
        return None
    orders = [own.operands]
    if own.stages[0] in ("ADD", "MUL") and len(own.stages) == 1:  # Either operand may come first.
        orders.append(own.operands[::-1])
    for x, *others in orders:
        earlier = b.made_by(x, Trait.POINTWISE, "chain", alone=True)
        if not earlier or b.is_constant(x) or not (start := _as_chain(b, earlier)):
            continue
        if b.target.rounds_to_store(earlier) and not b.may_round(node, even_behind_products=True):
            continue
        fits = len(start.operands + others) <= MOST_OPERANDS and len(start.stages) < _MOST_STAGES
        if fits and start.operands[0].info.shape == node.output.info.shape:
            stages, stored = start.stages + own.stages, node.output.info.data_type
            return b("chain", *start.operands, *others, stages=stages, output_data_type=stored)
    return None


class _Chain(NamedTuple):
    operands: list[Value]
    stages: tuple[Any, ...]


def _as_chain(b: Rewriter, node: Node) -> _Chain | None:
    """What `node` does, if a chain can do it. A chain reads real values, so a `dequantize` takes no stage."""
    match node.operator.name:
        case "chain":
            return _Chain(list(node.inputs.values()), node.descriptor.stages)
        case "dequantize" if node.inputs["input"].info.data_type in AFFINE:
            return _Chain([node.inputs["input"]], ())
        case "elementwise" if b.target.computes_on_floats(node):
            return _Chain([node.inputs["a"], node.inputs["b"]], (node.descriptor.operation,))
        case "activation" if b.target.computes_on_floats(node):
            return _Chain([node.inputs["input"]], (_activation(node),))
    return None
