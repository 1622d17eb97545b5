"""Quantized operators, as floats between `dequantize` and `quantize`. The passes make them work on the integers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.onnx import arithmetic, converts, layers, sequences
from engine.importers.onnx.shapes import data_type_of
from engine.importers.shared import affine
from engine.primitives import Value
from schemas import DataType, InvalidRequestError, TensorInfo, UnsupportedError
from schemas.values import Array

_ONE = np.ones((), np.float32)
_MS = "com.microsoft."  # ONNX Runtime's quantizer writes these beside QLinearConv.


def _tagged(b: Builder, x: Value, scale: Array, offset: Array | None, axis: int) -> Value:
    return b.retag(x, **affine(x.info.data_type.dtype, scale, np.asarray(0 if offset is None else offset), axis))


def _along(b: Builder, x: Value, terms: Value, axis: int, field: str, block_size: int = 0) -> Value:
    """One for all of `x`, for each place along `axis`, or for each block there, in a shape that broadcasts with it."""
    if terms.info.size == 1:
        return b.reshape(terms, [])
    axis = shared.axis_in(x, axis)
    if block_size:
        shared.require_rank(terms, [x.info.rank], field)
        shared.require_count(range(terms.info.shape[axis]), -(-x.info.shape[axis] // block_size), field)
        return b(
            "gather",
            terms,
            b.apply("FLOOR_DIV", shared.positions_along(b, [x.info.shape[axis]], 0), block_size),
            axis=axis,
        )
    shared.require_count(range(terms.info.size), x.info.shape[axis], field)
    return b.reshape(terms, [terms.info.size] + [1] * (x.info.rank - 1 - axis))


def _as_f32(b: Builder, x: Value, terms: Value | Array, axis: int, field: str, block_size: int = 0) -> Value:
    given = terms if isinstance(terms, Value) else b.constant(terms)
    return _along(b, x, b.cast(given, DataType.F32), axis, field, block_size)


def _real_bias(b: Builder, bias: Value | None, x_scale: Array, w_scale: Array) -> Value | None:
    """The bias in real values. It is stored in the units of the sums."""
    if bias is None:
        return None
    shared.require_count(x_scale.ravel(), 1, "x_scale")
    if w_scale.size > 1:  # A bias of Gemm may hold one value for all columns.
        bias = b("broadcast_to", bias, shape=[*bias.info.shape[:-1], w_scale.size])
    return real(b, bias, x_scale.ravel() * w_scale.ravel(), axis=-1)


@converts("DequantizeLinear", _MS + "DequantizeLinear", output_dtype=(0, 1, 10))
def real(
    b: Builder,
    x: Value,
    scale: Array,
    offset: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    data_type = data_type_of(output_dtype) if output_dtype else DataType.of(scale.dtype)
    if x.info.itemsize == 1 and not block_size:
        return b("dequantize", _tagged(b, x, scale, offset, axis), data_type=data_type)
    y = b.cast(x, DataType.F32)
    if offset is not None and offset.any():
        y = b.apply("SUB", y, _as_f32(b, x, offset, axis, "offset", block_size))
    return b.cast(b.apply("MUL", y, _as_f32(b, x, scale, axis, "scale", block_size)), data_type)


@converts("QuantizeLinear", _MS + "QuantizeLinear", output_dtype=(0, 2, 3, 4, 5), saturate=(0, 1), precision=(0,))
def stored(
    b: Builder,
    x: Value,
    scale: Array,
    offset: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    offset = np.zeros((), data_type_of(output_dtype or 2).dtype) if offset is None else offset
    if block_size or offset.dtype == np.uint16 or (offset.dtype == np.int16 and offset.any()):  # No type of ours is so.
        terms = (
            _as_f32(b, x, given, axis, field, block_size) for field, given in (("scale", scale), ("offset", offset))
        )
        return _in_steps(b, b.cast(x, DataType.F32), *terms, data_type=DataType.of(offset.dtype))
    y = b("quantize", x, **affine(offset.dtype, scale, offset, axis))
    return b.retag(y, TensorInfo(data_type=DataType.of(offset.dtype), shape=x.info.shape))


def _in_steps(b: Builder, x: Value, scale: Value, offset: Value, *, data_type: DataType) -> Value:
    """The cast saturates."""
    return b.cast(b.apply("ADD", b.activate(b.apply("DIV", x, scale), "ROUND"), offset), data_type)


@converts("DynamicQuantizeLinear", gives=3)
def stored_over_own_range(b: Builder, x: Value) -> list[Value]:
    if x.info.data_type is not DataType.F32:
        raise InvalidRequestError(f"expected F32, got {x.info.data_type}", "input")
    scale, offset = (b.reshape(term, []) for term in shared.byte_range(b, x, range(x.info.rank)))
    return [_in_steps(b, x, scale, offset, data_type=DataType.U8), scale, b.cast(offset, DataType.U8)]


@converts("QLinearConv", attributes_of="Conv")
def quantized_convolution(
    b: Builder,
    x: Value,
    x_scale: Array,
    x_offset: Array,
    w: Value,
    w_scale: Array,
    w_offset: Array,
    y_scale: Array,
    y_offset: Array,
    bias: Value | None = None,
    **attributes: Any,
) -> Value:
    factors = real(b, x, x_scale, x_offset), real(b, w, w_scale, w_offset, axis=0)
    bias = _real_bias(b, bias, x_scale, w_scale)
    return stored(b, layers.convolution(b, *factors, bias, **attributes), y_scale, y_offset)


@converts("ConvInteger", attributes_of="Conv")
def integer_convolution(
    b: Builder, x: Value, w: Value, x_offset: Value | None = None, w_offset: Value | None = None, **attributes: Any
) -> Value:
    product = partial(layers.convolution, b, **attributes)
    return _integer_sums(
        b,
        product,
        _Factor(x, x_offset, 1, x.info.shape),
        _Factor(w, w_offset, 0, w.info.shape),
        (-1, *[1] * (x.info.rank - 2)),
    )


@converts("MatMulInteger")
def integer_product(
    b: Builder, x: Value, w: Value, x_offset: Value | None = None, w_offset: Value | None = None
) -> Value:
    if x_offset and x_offset.info.size > 1:
        raise UnsupportedError(f"expected one zero point for all rows, got {x_offset.info.size}", "a_zero_point")
    one_row, one_column = x.info.shape[-1:], (*w.info.shape[-2:-1], 1) if w.info.rank > 1 else w.info.shape
    first = _Factor(x, x_offset, 0, (1, *one_row) if x.info.rank > 1 else one_row)
    return _integer_sums(b, partial(layers.product, b), first, _Factor(w, w_offset, -1, one_column), (-1,))


class _Factor(NamedTuple):
    value: Value
    offset: Value | None
    axis: int
    """That of its offsets."""
    ones: tuple[int, ...]
    """The shape of the ones whose product with the other factor sums what each result takes of that."""


def _integer_sums(
    b: Builder, product: Callable[[Value, Value], Value], x: _Factor, w: _Factor, channels: Sequence[int]
) -> Value:
    """A zero point that comes with each run stays out of the product, and its share is taken off the sums afterwards.

    `channels` is the shape in which the weights' zero points broadcast with the sums.
    """
    x_late, w_late = (
        None if not offset or b.is_known(offset) else b.cast(offset, DataType.S32) for offset in (x.offset, w.offset)
    )
    first, second = (
        _tagged(b, factor.value, _ONE, b.known(factor.offset) if factor.offset and not late else None, factor.axis)
        for factor, late in ((x, x_late), (w, w_late))
    )

    def ones(shape: Sequence[int]) -> Value:
        return _tagged(b, b("broadcast_to", b.constant(1, DataType.U8), shape=shape), _ONE, None, 0)

    def less(sums: Value, terms: Value, offset: Value) -> Value:
        return arithmetic.binary(b, sums, arithmetic.binary(b, terms, offset, op="Mul"), op="Sub")

    def with_centred_x(weights: Value) -> Value:
        sums = product(first, weights)
        return less(sums, product(ones(x.ones), weights), b.reshape(x_late, [])) if x_late else sums

    if not w_late:
        return with_centred_x(second)
    return less(
        with_centred_x(second),
        with_centred_x(ones(w.ones)),
        b.reshape(w_late, channels if w_late.info.size > 1 else []),
    )


@converts(_MS + "DynamicQuantizeLSTM", gives=3, attributes_of="LSTM")
def quantized_lstm(
    b: Builder,
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None,
    lengths: Value | None,
    hidden: Value | None,
    cell: Value | None,
    peepholes: Value | None,
    w_scale: Value,
    w_offset: Value,
    r_scale: Value,
    r_offset: Value,
    **attributes: Any,
) -> list[Value]:
    """It runs on floats, and so lacks the error of quantizing the input and the state at each step."""

    def weights(stored: Value, scale: Value, offset: Value) -> Value:
        shared.require_rank(stored, [3], "weights")
        offset, scale = (
            b.reshape(b.cast(terms, DataType.F32), [stored.info.shape[0], 1, -1]) for terms in (offset, scale)
        )
        return b.permute(b.apply("MUL", b.apply("SUB", b.cast(stored, DataType.F32), offset), scale), [0, 2, 1])

    attributes["op"] = "LSTM"
    w, r = weights(w, w_scale, w_offset), weights(r, r_scale, r_offset)
    return sequences.recurrent(b, x, w, r, bias, lengths, hidden, cell, peepholes, **attributes)


@converts("QLinearMatMul", _MS + "QLinearAdd", _MS + "QLinearMul")
def quantized_binary(
    b: Builder,
    x: Value,
    x_scale: Array,
    x_offset: Array | None,
    w: Value,
    w_scale: Array,
    w_offset: Array | None,
    y_scale: Array,
    y_offset: Array | None,
    *,
    op: str,
) -> Value:
    y_offset = np.zeros((), x.info.data_type.dtype) if y_offset is None else y_offset
    x_scale, w_scale = x_scale.astype(np.float32), w_scale.astype(np.float32)
    x, w = real(b, x, x_scale, x_offset, axis=0), real(b, w, w_scale, w_offset, axis=-1)
    y = layers.product(b, x, w) if op == "QLinearMatMul" else b.apply(op.removeprefix("QLinear").upper(), x, w)
    return stored(b, y, y_scale, y_offset)


@converts(_MS + "QGemm")
def quantized_gemm(
    b: Builder,
    x: Value,
    x_scale: Array,
    x_offset: Array,
    w: Value,
    w_scale: Array,
    w_offset: Array,
    bias: Value | None = None,
    y_scale: Array | None = None,
    y_offset: Array | None = None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    factors = real(b, x, x_scale, x_offset), real(b, w, w_scale, w_offset, axis=0 if transB else 1)
    y = layers.gemm(
        b, *factors, _real_bias(b, bias, x_scale, w_scale), alpha=alpha, beta=alpha, transA=transA, transB=transB
    )
    return y if y_scale is None else stored(b, y, y_scale, y_offset)


@converts(
    *(f"{_MS}QLinear{name}" for name in ("Sigmoid", "LeakyRelu", "GlobalAveragePool", "Softmax")), channels_last=(0,)
)
def quantized_unary(
    b: Builder,
    x: Value,
    x_scale: Array,
    x_offset: Array | None,
    y_scale: Array,
    y_offset: Array | None,
    *,
    op: str,
    opset: int,
    axis: int = -1,
    alpha: float | None = None,
) -> Value:
    y_offset = np.zeros((), x.info.data_type.dtype) if y_offset is None else y_offset
    x, op = real(b, x, x_scale, x_offset), op.removeprefix("QLinear")
    if op == "Softmax":
        y = arithmetic.softmax(b, x, op=op, opset=opset, axis=axis)
    else:
        y = layers.global_pooling(b, x, op=op) if "Pool" in op else arithmetic.activation(b, x, op=op, alpha=alpha)
    return stored(b, y, y_scale, y_offset)


@converts(_MS + "QLinearAveragePool", attributes_of="AveragePool", channels_last=(0,))
def quantized_pooling(
    b: Builder,
    x: Value,
    x_scale: Array,
    x_offset: Array | None,
    y_scale: Array,
    y_offset: Array | None,
    **attributes: Any,
) -> Value:
    y_offset = np.zeros((), x.info.data_type.dtype) if y_offset is None else y_offset
    return stored(b, layers.pooling(b, real(b, x, x_scale, x_offset), **attributes), y_scale, y_offset)


@converts(_MS + "QLinearWhere")
def quantized_choice(
    b: Builder,
    condition: Value,
    x: Value,
    x_scale: Array,
    x_offset: Array,
    y: Value,
    y_scale: Array,
    y_offset: Array,
    scale: Array,
    offset: Array,
) -> Value:
    return stored(b, b.select(condition, real(b, x, x_scale, x_offset), real(b, y, y_scale, y_offset)), scale, offset)


@converts(_MS + "QLinearConcat")
def quantized_concatenation(b: Builder, y_scale: Array, y_offset: Array, *triples: Value, axis: int) -> Value:
    if len(triples) % 3:
        raise InvalidRequestError(f"expected a scale and a zero point with each part, got {len(triples)} tensors")
    parts = [
        real(b, triples[at], b.known(triples[at + 1]), b.known(triples[at + 2])) for at in range(0, len(triples), 3)
    ]
    return stored(b, b.concatenate(parts, axis), y_scale, y_offset)
