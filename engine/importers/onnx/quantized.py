"""Quantized operators, as floats between `dequantize` and `quantize`. The passes make them work on the integers."""

from typing import Any

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.onnx import arithmetic, converts, layers
from engine.importers.onnx.shapes import data_type_of
from engine.importers.shared import affine
from engine.primitives import Value
from schemas import DataType, InvalidRequestError, TensorInfo
from schemas.values import Array

_ONE = np.ones((), np.float32)
_MS = "com.microsoft."  # ONNX Runtime's quantizer writes these beside QLinearConv.


def _tagged(b: Builder, x: Value, scale: Array, offset: Array | None, axis: int) -> Value:
    return b.retag(x, **affine(x.info.data_type.dtype, scale, np.asarray(0 if offset is None else offset), axis))


def _along(x: Value, terms: Array, axis: int, field: str) -> Array:
    """One for all of `x`, or one for each place along `axis`, in a shape that broadcasts with it."""
    if terms.size == 1:
        return terms.reshape(())
    axis = shared.axis_in(x, axis)
    shared.require_count(terms.ravel(), x.info.shape[axis], field)
    return terms.reshape([terms.size] + [1] * (x.info.rank - 1 - axis))


def _real_bias(b: Builder, bias: Value | None, x_scale: Array, w_scale: Array) -> Value | None:
    """The bias in real values. It is stored in the units of the sums."""
    if bias is None:
        return None
    shared.require_count(x_scale.ravel(), 1, "x_scale")
    if w_scale.size > 1:  # A bias of Gemm may hold one value for all columns.
        bias = b("broadcast_to", bias, shape=[*bias.info.shape[:-1], w_scale.size])
    return real(b, bias, x_scale.ravel() * w_scale.ravel(), axis=-1)


@converts("DequantizeLinear", block_size=(0,), output_dtype=(0, 1))
def real(
    b: Builder, x: Value, scale: Array, offset: Array | None = None, *, axis: int = 1, output_dtype: int = 0
) -> Value:
    data_type = data_type_of(output_dtype) if output_dtype else DataType.of(scale.dtype)
    if x.info.itemsize == 1:
        return b("dequantize", _tagged(b, x, scale, offset, axis), data_type=data_type)
    y = b.cast(x, DataType.F32)
    if offset is not None and offset.any():
        y = b.apply("SUB", y, _along(x, offset, axis, "offset"))
    return b.cast(b.apply("MUL", y, _along(x, scale, axis, "scale")), data_type)


@converts("QuantizeLinear", block_size=(0,), output_dtype=(0, 2, 3, 5), saturate=(0, 1), precision=(0,))
def stored(
    b: Builder, x: Value, scale: Array, offset: Array | None = None, *, axis: int = 1, output_dtype: int = 0
) -> Value:
    offset = np.zeros((), data_type_of(output_dtype or 2).dtype) if offset is None else offset
    y = b("quantize", x, **affine(offset.dtype, scale, offset, axis))
    return b.retag(y, TensorInfo(data_type=DataType.of(offset.dtype), shape=x.info.shape))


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
    b: Builder, x: Value, w: Value, x_offset: Array | None = None, w_offset: Array | None = None, **attributes: Any
) -> Value:
    return layers.convolution(b, _tagged(b, x, _ONE, x_offset, 1), _tagged(b, w, _ONE, w_offset, 0), **attributes)


@converts("MatMulInteger")
def integer_product(
    b: Builder, x: Value, w: Value, x_offset: Array | None = None, w_offset: Array | None = None
) -> Value:
    return layers.product(b, _tagged(b, x, _ONE, x_offset, 0), _tagged(b, w, _ONE, w_offset, -1))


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


@converts(_MS + "QGemm", transA=(0,), alpha=(1,))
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
    transB: int = 0,
) -> Value:
    factors = real(b, x, x_scale, x_offset), real(b, w, w_scale, w_offset, axis=0 if transB else 1)
    y = layers.gemm(b, *factors, _real_bias(b, bias, x_scale, w_scale), transB=transB)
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


@converts(_MS + "QLinearConcat")
def quantized_concatenation(b: Builder, y_scale: Array, y_offset: Array, *triples: Value, axis: int) -> Value:
    if len(triples) % 3:
        raise InvalidRequestError(f"expected a scale and a zero point with each part, got {len(triples)} tensors")
    parts = [
        real(b, triples[at], b.known(triples[at + 1]), b.known(triples[at + 2])) for at in range(0, len(triples), 3)
    ]
    return stored(b, b.concatenate(parts, axis), y_scale, y_offset)
