"""Quantized nodes, ONNX Runtime's own included."""

import numpy as np

from tests.models.making import noise
from tests.models.onnx_nodes.node import (
    F32,
    S8,
    S16,
    S32,
    U8,
    X,
    node,
    stored,
)

_SCALES = F32([0.013, 0.3, 1 / 7])
_IN, _OUT = (F32(0.037), U8(131)), (F32(0.11), U8(97))
_BYTES = {"types": (U8,)}
QUANTIZED = [
    *(node("QuantizeLinear", np.arange(-150, 150) * 0.05, 0.1, zero, opsets=(21,)) for zero in (U8(7), S8(-3), S16(0))),
    node("QuantizeLinear", 9 * noise(2, 3, 5), _SCALES, S8([1, 0, -9]), types=(F32,)),
    *(node("DequantizeLinear", stored(dtype, 2, 3), 0.0137, dtype(7), opsets=(21,)) for dtype in (U8, S8, S16)),
    node("DequantizeLinear", stored(S8, 3, 2), _SCALES, S8([1, 0, -9]), axis=-2, types=(S8,)),
    node("DequantizeLinear", stored(S32, 2, 3), _SCALES, types=(S32,)),
    node("ConvInteger", stored(U8, 1, 4, 5, 5), stored(U8, 3, 4, 2, 2), U8(9), U8(200), pads=[1, 0, 0, 1], **_BYTES),
    node("MatMulInteger", stored(U8, 2, 4, 5), stored(S8, 5, 3), U8(9), S8([1, 0, -9]), **_BYTES),
    node(
        "QLinearConv",
        stored(U8, 1, 4, 5, 5),
        *_IN,
        stored(S8, 3, 4, 2, 2),
        _SCALES / 30,
        S8([0] * 3),
        *_OUT,
        S32([900, -70, 5]),
        **_BYTES,
    ),
    node("QLinearMatMul", stored(U8, 2, 4, 5), *_IN, stored(S8, 5, 3), _SCALES / 30, S8([0] * 3), *_OUT, **_BYTES),
    *(
        node(
            "com.microsoft.QGemm",
            stored(U8, 4, 5),
            *_IN,
            stored(S8, 3, 5),
            _SCALES / 30,
            S8([0] * 3),
            bias,
            *out,
            transB=1,
            **_BYTES,
        )
        for bias, out in ((S32([900, -70, 5]), _OUT), (S32([900]), ()), (stored(S16, 4, 3).astype(S32), ()))
    ),
    *(
        node(f"com.microsoft.QLinear{op}", stored(U8, 4, 5), *_IN, stored(U8, 5), F32(0.021), U8(3), *_OUT, **_BYTES)
        for op in ("Add", "Mul")
    ),
    *(
        node(f"com.microsoft.QLinear{op}", stored(U8, 2, 3, 4, 5), *_IN, F32(1 / 256), U8(0), **more, **_BYTES)
        for op, more in (
            ("Sigmoid", {}),
            ("LeakyRelu", {"alpha": 0.3}),
            ("GlobalAveragePool", {}),
            ("Softmax", {"axis": 2, "opset": 11}),
        )
    ),
    node("com.microsoft.QLinearAveragePool", stored(U8, 1, 3, 6, 6), *_IN, *_OUT, kernel_shape=[3, 3], **_BYTES),
    node("com.microsoft.QLinearWhere", X > 0, stored(U8, 5), *_IN, stored(U8, 3, 1), *_OUT, *_OUT, **_BYTES),
    *(
        node(f"{domain}QuantizeLinear", 9 * noise(2, 3, 5), F32(0.001), np.uint16(30_000), opsets=(21,), types=(F32,))
        for domain in ("", "com.microsoft.")
    ),
    node("com.microsoft.DequantizeLinear", stored(np.uint16, 9), F32(0.001), np.uint16(30_000), types=(np.uint16,)),
    node(
        "QuantizeLinear", 9 * noise(2, 5), abs(noise(2, 3)), stored(S8, 2, 3), block_size=2, opsets=(21,), types=(F32,)
    ),
    node("DequantizeLinear", stored(S8, 2, 5), abs(noise(2, 3)), block_size=2, opsets=(21,), types=(S8,)),
    *(node("DynamicQuantizeLinear", x, count=3, types=(F32,)) for x in (X, abs(X), -abs(X), 0 * X)),
    node("MatMulInteger", stored(U8, 2, 4, 5), stored(S8, 5, 3), U8(9), S8([1, 0, -9]), fed=4, **_BYTES),
    node("ConvInteger", stored(U8, 1, 4, 5, 5), stored(U8, 3, 4, 2, 2), U8(9), U8(200), pads=[1] * 4, fed=4, **_BYTES),
    node("com.microsoft.QLinearMul", stored(U8, 9), *_IN, stored(U8, 1), *_IN, _OUT[0], **_BYTES),
    node("com.microsoft.QLinearSigmoid", stored(S8, 9), _IN[0], None, F32(0.01), None, types=(S8,)),
    node(
        "com.microsoft.QLinearConcat", *_OUT, stored(U8, 2, 3), *_IN, stored(U8, 1, 3), *_OUT, axis=0, fed=3, **_BYTES
    ),
]
