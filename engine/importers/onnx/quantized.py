"""Quantized operators, as floats between `dequantize` and `quantize`. The passes make them work on the integers."""

from typing import Any

import numpy as np

from engine.graph.builder import Builder
from engine.importers.onnx import arithmetic, converts, layers
from engine.importers.onnx.shapes import data_type_of
from engine.importers.shared import affine
from engine.primitives import Value
from schemas import DataType, TensorInfo

_ONE = np.ones((), np.float32)
_MS = "com.microsoft."  # ONNX Runtime's quantizer writes these beside QLinearConv.


def _tagged(b: Builder, x: Value, scale: Any, offset: Any, axis: int) -> Value:
    return b.retag(x, **affine(x.info.data_type.dtype, scale, np.asarray(0 if offset is None else offset), axis))


@converts("DequantizeLinear", block_size=(0,), output_dtype=(0, 1))
def real(b: Builder, x: Value, scale: Any, offset: Any = None, *, axis: int = 1, output_dtype: int = 0) -> Value:
    data_type = data_type_of(output_dtype) if output_dtype else DataType.of(scale.dtype)
    if x.info.itemsize == 1:
        return b("dequantize", _tagged(b, x, scale, offset, axis), data_type=data_type)
    shape = [-1] + [1] * (x.info.rank - 1 - axis % x.info.rank) if scale.size > 1 else []
    y = b.cast(x, DataType.F32)
    y = b.apply("SUB", y, offset.reshape(shape)) if offset is not None and offset.any() else y
    return b.cast(b.apply("MUL", y, scale.reshape(shape)), data_type)


@converts("QuantizeLinear", block_size=(0,), output_dtype=(0, 2, 3, 5), saturate=(0, 1), precision=(0,))
def stored(b: Builder, x: Value, scale: Any, offset: Any = None, *, axis: int = 1, output_dtype: int = 0) -> Value:
    offset = np.zeros((), data_type_of(output_dtype or 2).dtype) if offset is None else offset
    y = b("quantize", x, **affine(offset.dtype, scale, offset, axis))
    return b.retag(y, TensorInfo(data_type=DataType.of(offset.dtype), shape=x.info.shape))


@converts("QLinearConv", attributes_of="Conv")
def _(
    b: Builder,
    x: Value,
    x_scale: Any,
    x_offset: Any,
    w: Value,
    w_scale: Any,
    w_offset: Any,
    y_scale: Any,
    y_offset: Any,
    bias: Value | None = None,
    **attributes: Any,
) -> Value:
    factors = real(b, x, x_scale, x_offset), real(b, w, w_scale, w_offset, axis=0)
    bias = bias and real(b, bias, x_scale * w_scale, axis=0)
    return stored(b, layers.convolution(b, *factors, bias, **attributes), y_scale, y_offset)


@converts("ConvInteger", attributes_of="Conv")
def _(b: Builder, x: Value, w: Value, x_offset: Any = None, w_offset: Any = None, **attributes: Any) -> Value:
    return layers.convolution(b, _tagged(b, x, _ONE, x_offset, 1), _tagged(b, w, _ONE, w_offset, 0), **attributes)


@converts("MatMulInteger")
def _(b: Builder, x: Value, w: Value, x_offset: Any = None, w_offset: Any = None) -> Value:
    return layers.product(b, _tagged(b, x, _ONE, x_offset, 0), _tagged(b, w, _ONE, w_offset, -1))


@converts("QLinearMatMul", _MS + "QLinearAdd", _MS + "QLinearMul")
def _(
    b: Builder,
    x: Value,
    x_scale: Any,
    x_offset: Any,
    w: Value,
    w_scale: Any,
    w_offset: Any,
    y_scale: Any,
    y_offset: Any,
    *,
    op: str,
) -> Value:
    x_scale, w_scale = x_scale.astype(np.float32), w_scale.astype(np.float32)
    x, w = real(b, x, x_scale, x_offset, axis=0), real(b, w, w_scale, w_offset, axis=-1)
    y = layers.product(b, x, w) if op == "QLinearMatMul" else b.apply(op.removeprefix("QLinear").upper(), x, w)
    return stored(b, y, y_scale, y_offset)


@converts(_MS + "QGemm", transA=(0,), alpha=(1,))
def _(
    b: Builder,
    x: Value,
    x_scale: Any,
    x_offset: Any,
    w: Value,
    w_scale: Any,
    w_offset: Any,
    bias: Value | None = None,
    y_scale: Any = None,
    y_offset: Any = None,
    *,
    transB: int = 0,
) -> Value:
    factors = real(b, x, x_scale, x_offset), real(b, w, w_scale, w_offset, axis=1 - transB)
    y = layers.gemm(b, *factors, bias and real(b, bias, x_scale * w_scale, axis=-1), transB=transB)
    return y if y_scale is None else stored(b, y, y_scale, y_offset)


@converts(
    *(f"{_MS}QLinear{name}" for name in ("Sigmoid", "LeakyRelu", "GlobalAveragePool", "Softmax")), channels_last=(0,)
)
def _(
    b: Builder,
    x: Value,
    x_scale: Any,
    x_offset: Any,
    y_scale: Any,
    y_offset: Any,
    *,
    op: str,
    opset: int,
    axis: int = -1,
    alpha: float | None = None,
) -> Value:
    x, op = real(b, x, x_scale, x_offset), op.removeprefix("QLinear")
    if op == "Softmax":
        y = arithmetic.softmax(b, x, op=op, opset=opset, axis=axis)
    else:
        y = layers.global_pooling(b, x, op=op) if "Pool" in op else arithmetic.activation(b, x, op=op, alpha=alpha)
    return stored(b, y, y_scale, y_offset)


@converts(_MS + "QLinearConcat")
def _(b: Builder, y_scale: Any, y_offset: Any, *triples: Value, axis: int) -> Value:
    parts = [
        real(b, triples[at], b.known(triples[at + 1]), b.known(triples[at + 2])) for at in range(0, len(triples), 3)
    ]
    return stored(b, b.concatenate(parts, axis), y_scale, y_offset)
