"""Attention, and the rotation of its queries and keys."""

import math
from collections.abc import Sequence

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.onnx import converts
from engine.primitives import Value
from schemas import DataType


@converts("Attention", gives=4, qk_matmul_output_mode=range(4), softmax_precision=(1, 10, 11))
def attention(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
    *,
    is_causal: bool = False,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> list[Value]:
    given, own_keys = query, _in_heads(b, key, kv_num_heads)
    query, value = _in_heads(b, query, q_num_heads), _in_heads(b, value, kv_num_heads)
    key = b.concatenate([past_key, own_keys], 2) if past_key else own_keys
    value = b.concatenate([past_value, value], 2) if past_value else value
    shape = (*query.info.shape[:3], key.info.shape[2])
    past = shape[3] - own_keys.info.shape[2]
    addend = mask and _as_addend(b, mask, shape[3])
    limited = _limited(b, addend, shape, past, lengths, left_window_size, 0 if is_causal else right_window_size)

    # The operator can keep to a plain causal limit with no mask of all queries by all keys.
    if is_causal and not lengths and left_window_size < 0:
        y = b("attention", query, key, value, addend, scale=scale, is_causal=True, causal_offset=past)
    else:
        y = b("attention", query, key, value, limited, scale=scale)

    # What follows is dropped, unless the scores are capped or asked for.
    factor = 1 / math.sqrt(query.info.shape[3]) if scale is None else scale
    scores = b("gemm", b.cast(query, DataType.F32), _for_each_head(b, key, shape[1]), alpha=factor, transpose_b=True)
    capped = b.activate(scores, "TANH", softcap, 1 / softcap) if softcap else scores
    masked = b.apply("ADD", capped, limited) if limited else capped
    shares = b("softmax", masked)
    shares = b.select(b.compare("EQUAL", shares, shares), shares, 0)
    if softcap:
        y = b("gemm", shares, _for_each_head(b, value, shape[1]), output_data_type=query.info.data_type)
    stage = b.cast((scores, capped, masked, shares)[qk_matmul_output_mode], query.info.data_type)
    return [_as_given(b, y, given), key, value, stage]


def _in_heads(b: Builder, x: Value, heads: int) -> Value:
    shared.require_rank(x, [3, 4], "input")
    if x.info.rank == 4:
        return x
    shared.require_positive([heads], "num_heads")
    return b.permute(b.reshape(x, [*x.info.shape[:2], heads, x.info.shape[2] // heads]), [0, 2, 1, 3])


def _as_given(b: Builder, y: Value, given: Value) -> Value:
    items, heads, length, depth = y.info.shape
    return y if given.info.rank == 4 else b.reshape(b.permute(y, [0, 2, 1, 3]), [items, length, heads * depth])


def _for_each_head(b: Builder, x: Value, heads: int) -> Value:
    items, own, *rest = x.info.shape
    copies = b("broadcast_to", shared.unsqueezed(b, x, [2]), shape=[items, own, heads // own, *rest])
    return b.reshape(copies, [items, heads, *rest])


def _as_addend(b: Builder, mask: Value, keys: int) -> Value:
    """Keys past the mask's last are not seen."""
    shared.require_rank(mask, range(1, 5), "attn_mask")
    if mask.info.data_type is DataType.BOOL:
        mask = b.select(mask, b.constant(0, DataType.F32), -math.inf)
    pads = [(0, 0)] * (mask.info.rank - 1) + [(0, max(0, keys - mask.info.shape[-1]))]
    return shared.padded(b, b.cast(mask, DataType.F32), pads, -math.inf)


def _limited(
    b: Builder, addend: Value | None, shape: Sequence[int], past: int, lengths: Value | None, left: int, right: int
) -> Value | None:
    """With −∞ for the keys past each item's length, and for those too far `left` or `right` of a query's own."""
    queries, keys = (shared.positions_along(b, shape, axis) for axis in (2, 3))
    conditions = []
    if lengths:
        lengths = b.reshape(b.cast(lengths, DataType.S64), [-1, 1, 1, 1])
        conditions.append(b.compare("LESS", keys, lengths))
    distances = b.apply("SUB", keys, b.apply("ADD", queries, b.apply("SUB", lengths, shape[2]) if lengths else past))
    if left >= 0:
        conditions.append(b.compare("GREATER_EQUAL", distances, -left))
    if right >= 0:
        conditions.append(b.compare("LESS_EQUAL", distances, right))
    for is_seen in conditions:
        addend = b.select(is_seen, addend or b.constant(0, DataType.F32), -math.inf)
    return addend


@converts("RotaryEmbedding", in_f32=True)
def rotation(
    b: Builder,
    x: Value,
    cosines: Value,
    sines: Value,
    positions: Value | None = None,
    *,
    interleaved: bool = False,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    heads = _in_heads(b, x, num_heads)
    *outer, depth = heads.info.shape
    half = (rotary_embedding_dim or depth) // 2
    turned, rest = shared.split(b, heads, 3, [2 * half, depth - 2 * half])
    cosines, sines = (
        shared.unsqueezed(b, b("gather", table, positions) if positions else table, [1]) for table in (cosines, sines)
    )
    parts = (slice(0, None, 2), slice(1, None, 2)) if interleaved else (slice(half), slice(half, None))
    real, imaginary = (b.slice(turned, {3: part}) for part in parts)
    first = b.apply("SUB", b.apply("MUL", real, cosines), b.apply("MUL", imaginary, sines))
    second = b.apply("ADD", b.apply("MUL", real, sines), b.apply("MUL", imaginary, cosines))
    turned = b.reshape(b("stack", first, second, axis=4 if interleaved else 3), [*outer, 2 * half])
    return _as_given(b, b.concatenate([turned, rest], 3) if rest.info.size else turned, x)
