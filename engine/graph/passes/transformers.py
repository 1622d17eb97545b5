"""Finds the layers of transformers, which exporters spell out in products, reductions and arithmetic."""

import math
from itertools import permutations
from typing import NamedTuple

from engine.graph.passes.integers import is_f32
from engine.graph.passes.rewriting import Rewriter
from engine.graph.passes.simplify import number_in, order_of, scaling_of, undo
from engine.operators.common.checks import axis_of
from engine.primitives import Value
from engine.program.program import Node
from engine.program.traits import Trait

_ABSORBING = -1e30
"""Adding a score to a mask this low leaves the mask as it is."""


def find_fully_connected(b: Rewriter, node: Node) -> Value | None:
    """A product with one constant matrix, so that what follows it can go into its weights, bias and activation."""
    x, w = node.inputs["a"], node.inputs["b"]
    is_weights = w.info.rank == 2 and b.is_constant(w) and not b.is_constant(x) and not b.made_by(w, "dequantize")
    if not (is_weights and _is_plain_product(node) and not node.descriptor.transpose_a and x.info.size):
        return None
    rows = b.reshape(x, [-1, x.info.shape[-1]])
    return b("fully_connected", rows, w if node.descriptor.transpose_b else b.permute(w, [1, 0]))


def _is_plain_product(node: Node) -> bool:
    descriptor = node.descriptor
    return is_f32(node) and "c" not in node.inputs and descriptor.alpha == 1 and not descriptor.gemm_info.reshape_info


def find_layer_normalization(b: Rewriter, node: Node) -> Value | None:
    """d / √(mean(d²) + epsilon), where d may be x − mean(x). Then a constant factor and a constant addend join it."""
    if not is_f32(node) or b.is_constant(node.output) or not b.may_round(node):
        return None
    operation, first, second = node.descriptor.operation, node.inputs["a"], node.inputs["b"]
    if operation == "DIV":
        return _normalized(b, first, undo(b, second, "SQRT"))
    if operation not in ("MUL", "ADD"):
        return None
    for x, other in (first, second), (second, first):
        if operation == "MUL" and (y := _normalized(b, x, undo(b, other, "RSQRT"))):
            return y
        layer = b.made_by(x, "layer_normalization", alone=True)
        port = "gamma" if operation == "MUL" else "beta"
        if layer and b.is_constant(other) and not layer.inputs.keys() & {port, "beta"}:
            return b.redo(layer, {port: other})
    return None


def _normalized(b: Rewriter, distances: Value, spread: Value | None) -> Value | None:
    shift = spread and scaling_of(b, b.producers.get(spread))
    if not shift or shift.factor != 1 or shift.addend < 0 or not (variance := _mean_of_rows(b, shift.x)):
        return None
    squares, axis = variance
    product = b.made_by(squares, "elementwise")
    is_own_product = product and product.descriptor.operation == "MUL" and set(product.inputs.values()) == {distances}
    if not is_own_product and undo(b, squares, "SQUARE") is not distances:
        return None
    how = {"axis": axis, "epsilon": abs(shift.addend)}
    centring = b.made_by(distances, "elementwise")
    if centring and centring.descriptor.operation == "SUB" and is_f32(centring):
        x = centring.inputs["a"]
        if _mean_of_rows(b, centring.inputs["b"]) == (x, axis):
            return b("layer_normalization", x, **how)
    return b("layer_normalization", distances, subtract_mean=False, **how)


def _mean_of_rows(b: Rewriter, mean: Value) -> tuple[Value, int] | None:
    """What it is the mean of, over all axes from some one on, and that axis."""
    node = b.made_by(mean, "reduce")
    if not node or node.descriptor.operation != "MEAN" or not node.descriptor.keep_dims or not is_f32(node):
        return None
    x = node.inputs["input"]
    axes = sorted(axis_of(x.info, axis) for axis in node.descriptor.axes)
    return (x, axes[0]) if axes == list(range(axes[0], x.info.rank)) else None


class _Shares(NamedTuple):
    """softmax(scale · product + mask), along the last axis."""

    product: Node
    scale: float
    mask: Value | None
    shape: tuple[int, ...]
    """That in which the mask was added."""
    is_safe: bool


def find_attention(b: Rewriter, node: Node) -> Value | None:
    """softmax(query · keyᵀ) · value, or its transpose, value ᵀ · softmax(query · keyᵀ)ᵀ."""
    if not _is_plain_product(node) or node.descriptor.transpose_a or b.is_constant(node.output):
        return None
    first, second = node.inputs["a"], node.inputs["b"]
    if shares := _shares(b, first):
        return _attended(b, shares, _transposed(b, second) if node.descriptor.transpose_b else second, node)
    turn = b.made_by(second, "permute", alone=True)
    if turn and not node.descriptor.transpose_b and order_of(turn) == _swapped(second.info.rank):
        shares = _shares(b, turn.inputs["input"])
        y = shares and _attended(b, shares, _transposed(b, first), node)
        return y and _transposed(b, y)
    return None


def _shares(b: Rewriter, y: Value) -> _Shares | None:
    matrix, y = y.info.shape[-2:], _before_reshaping(b, y)
    unguarded = _before_guard(b, y)
    softmax = b.made_by(unguarded or y, "softmax", alone=not unguarded)
    if not softmax or not is_f32(softmax) or softmax.descriptor.beta != 1:
        return None
    x = softmax.inputs["input"]
    if axis_of(x.info, softmax.descriptor.axis) != x.info.rank - 1 or x.info.shape[-1] != matrix[1]:
        return None
    x = _before_reshaping(b, x)
    shape, (x, mask) = x.info.shape, _before_mask(b, x)
    x, scale = _before_scaling(b, _before_reshaping(b, x))
    product = b.made_by(_before_reshaping(b, x), "gemm", alone=True)
    if not product or not _is_plain_product(product) or not product.output.info.shape[-2:] == shape[-2:] == matrix:
        return None
    return _Shares(product, scale, mask, shape, is_safe=unguarded is not None)


def _before_reshaping(b: Rewriter, y: Value) -> Value:
    node = b.made_by(y, "retag", alone=True)
    return node.inputs["input"] if node and is_f32(node) else y


def _before_guard(b: Rewriter, y: Value) -> Value | None:
    """What `y` is, but for zeros in the place of NaN."""
    choice = b.made_by(y, "select", alone=True)
    test = choice and b.made_by(choice.inputs["condition"], "comparison", alone=True)
    if not choice or not test or test.descriptor.operation != "IS_NAN" or number_in(b, choice.inputs["x"]) != 0:
        return None
    x = choice.inputs["y"]
    return x if test.inputs["a"] is x and b.readers[x] == 2 else None


def _before_mask(b: Rewriter, y: Value) -> tuple[Value, Value | None]:
    """The scores, and what is added to them."""
    if node := b.made_by(y, "select", alone=True):
        condition, filler, x = node.inputs.values()
        is_filled = filler.info.size == 1 and b.is_known(filler) and b.known(filler).item() <= _ABSORBING
        return (x, b.select(condition, filler, 0)) if is_filled and x.info.shape == y.info.shape else (y, None)
    node = b.made_by(y, "elementwise", alone=True)
    if node and node.descriptor.operation == "ADD" and is_f32(node):
        for x, mask in permutations(node.inputs.values()):
            if x.info.shape == y.info.shape and b.made_by(_before_scaling(b, _before_reshaping(b, x))[0], "gemm"):
                return x, mask
    return y, None


def _before_scaling(b: Rewriter, y: Value) -> tuple[Value, float]:
    scaling = scaling_of(b, b.made_by(y, Trait.POINTWISE, alone=True))
    if scaling and scaling.addend == 0 and 1e-6 < abs(scaling.factor) < 1e6 and scaling.x.info.shape == y.info.shape:
        return scaling.x, scaling.factor
    return y, 1


def _attended(b: Rewriter, shares: _Shares, value: Value, node: Node) -> Value | None:
    """In the shape of the result of `node`, or of its transpose."""
    (query, query_scale), (key, key_scale) = (_before_scaling(b, shares.product.inputs[port]) for port in "ab")
    query = _transposed(b, query) if shares.product.descriptor.transpose_a else query
    key = key if shares.product.descriptor.transpose_b else _transposed(b, key)
    batch, mask = (1, *shares.shape[:-2]), shares.mask
    items, heads = math.prod(batch[:-1]), batch[-1]
    if not node.output.info.size or any(
        math.prod(x.info.shape[:-2]) != items * heads for x in (query, key, value, node.output)
    ):
        return None
    if mask and b.is_known(mask) and not b.known(mask).any():
        mask = None
    if mask:
        own = (1, 1, 1, 1, *mask.info.shape)
        if math.prod(own[:-3]) not in (1, items):
            return None
        mask = b.reshape(mask, [math.prod(own[:-3]), *own[-3:]])
    operands = (b.reshape(x, [items, heads, *x.info.shape[-2:]]) for x in (query, key, value))
    y = b("attention", *operands, mask, scale=shares.scale * query_scale * key_scale, safe_softmax=shares.is_safe)
    return b.reshape(y, [*node.output.info.shape[:-2], *y.info.shape[2:]])


def _swapped(rank: int) -> list[int]:
    return [*range(rank - 2), rank - 1, rank - 2]


def _transposed(b: Rewriter, x: Value) -> Value:
    return b.permute(x, _swapped(x.info.rank))
