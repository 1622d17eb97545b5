"""Convolutions, products, pooling, normalization and resampling."""

import numpy as np

from tests.models.making import noise
from tests.models.onnx_nodes.node import (
    F16,
    F32,
    LARGE,
    MAPS,
    ROW,
    S8,
    S32,
    TWELVES,
    U8,
    X,
    node,
    real,
    stored,
)

LAYERS = [
    node(
        "Conv",
        MAPS,
        real(6, 2, 3, 2),
        real(6),
        group=2,
        strides=[2, 1],
        dilations=[1, 2],
        pads=[0, 1, 2, 0],
        opsets=(7, 22),
    ),
    node("Conv", MAPS, real(3, 4, 2, 2), auto_pad="SAME_LOWER", strides=[3, 2]),
    node("Conv", X, real(2, 3, 2), pads=[1, 0], kernel_shape=[2]),
    node("Conv", np.full((1, 2, 1, 1), 300.0), np.full((1, 2, 1, 1), 150.0), [-6e4]),
    node(
        "ConvTranspose",
        MAPS,
        real(4, 3, 3, 2),
        real(6),
        group=2,
        strides=[2, 3],
        pads=[1, 0, 0, 1],
        output_padding=[1, 2],
    ),
    node("ConvTranspose", MAPS, real(4, 3, 3, 3), strides=[2, 2], output_shape=[10, 14]),
    node("ConvTranspose", X, real(3, 2, 4), strides=[3], auto_pad="SAME_UPPER"),
    node(
        "ConvTranspose", np.full((1, 2, 1), 300.0), np.full((2, 1, 1), 150.0), [-6e4], strides=[2], output_padding=[1]
    ),
    node("Gemm", real(3, 5), real(4, 5), real(4), transB=1, opsets=(7, 13)),
    node("Gemm", real(5, 3), real(5, 4), real(3, 1), transA=1, alpha=0.3, beta=-1.7),
    node("Gemm", TWELVES, TWELVES, LARGE[:, 0], transB=1, alpha=1e-3, beta=1e-4),
    node("Gemm", real(3, 5), real(5, 4), np.full(4, np.nan), beta=0.0),
    node("MatMul", X, real(5, 4)),
    node("MatMul", ROW, MAPS, fed=2),
    node("MatMul", X, ROW),
    *(
        node(op, x, kernel_shape=[3, 3], strides=[2, 2], pads=pads, ceil_mode=1, opsets=(10, 19, 22), **more)
        for op, more in (("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1}))
        for x, pads in ((real(1, 3, 2, 2), [0] * 4), (real(1, 3, 1, 1), [1, 0, 0, 1]), (MAPS, [1, 0, 2, 1]))
    ),
    node("MaxPool", MAPS, kernel_shape=[2, 3], auto_pad="SAME_LOWER", types=(F32, F16, U8, S8)),
    node("AveragePool", X, kernel_shape=[4], strides=[2], auto_pad="SAME_UPPER", opsets=(7, 19)),
    node("AveragePool", X, kernel_shape=[2], auto_pad="VALID", pads=[1, 1]),
    node(
        "BatchNormalization",
        300 * MAPS,
        real(4),
        real(4, seed=1),
        real(4, seed=2),
        abs(real(4)) * 1e4,
        epsilon=0.3,
        opsets=(7, 15),
    ),
    node("InstanceNormalization", 300 * MAPS, real(4), real(4, seed=1)),
    node("LayerNormalization", 300 * X, real(3, 5), real(3, 5, seed=1), axis=1, count=3, opsets=(17,)),
    node("LayerNormalization", X, np.full(5, 5e4), np.full(5, -3e4), opsets=(17,)),
    node("GroupNormalization", 300 * MAPS, real(4), real(4, seed=1), num_groups=2, opsets=(21,)),
    node("LRN", 300 * MAPS, size=3, alpha=0.3, beta=0.6, bias=2.0),
    node("Resize", MAPS, None, F32([1, 1, 1.7, 0.6]), mode="linear", types=(F32, F16, U8, S8, S32)),
    node("Resize", MAPS, None, F32([1, 1.7, 0.6, 1]), mode="linear", types=(F32, F16, U8, S8, S32)),
    node("Resize", X, None, F32([1, 1, 2.3]), mode="linear", types=(F32, F16, U8, S8, S32)),
    node("Resize", X, None, F32([1.5, 0.7, 2.3]), mode="linear", types=(F32, F16, U8, S8, S32)),
    node("Resize", X[0], None, None, [7, 3], mode="linear", types=(F32, F16, U8, S8, S32)),
    node("Resize", MAPS, None, F32([2, 0.5, 1.1, 1.3]), types=(F32, F16, U8, S8, S32)),
    node("Resize", MAPS, None, None, [9, 4], axes=[-1, 2], opsets=(18,), types=(F32, F16, U8, S8, S32)),
    node("Upsample", MAPS, scales=[1.0, 1, 1.2, 3], opsets=(7,)),
    node("Upsample", MAPS, F32([1, 1, 1.2, 3]), mode="linear", opsets=(9,)),
]

_BOXES = np.array([[0.3, 0.6, 5.2, 3.9], [-2, -1, 3, 8], [4, 2, 4.2, 2.1]])
# In sixteenths, so that there are ties, and the runtime's cubic weights are exact.
_GRID = (16 * real(2, 6, 9, 2)).round() / 16
SAMPLING = [
    *(
        node(
            "GridSample",
            MAPS,
            _GRID,
            mode=mode,
            padding_mode=padding,
            align_corners=corners,
            fed=2,
            opsets=(20,),
            types=(F32,),
        )
        for mode in ("nearest", "linear", "cubic")
        for padding in ("zeros", "border", "reflection")
        for corners in (0, 1)
    ),
    *(
        node(
            "RoiAlign",
            MAPS,
            _BOXES,
            [1, 0, 1],
            output_height=2,
            output_width=3,
            fed=3,
            opsets=(10, 16),
            types=(F32,),
            **how,
        )
        for how in ({}, {"sampling_ratio": 2, "spatial_scale": 0.7}, {"mode": "max", "sampling_ratio": 2})
    ),
    *(
        node("Resize", x, None, F32([1, 1, 0.41, 1.73]), opsets=(18,), types=(x.dtype,), **how)
        for x in (noise(1, 2, 17, 9), stored(U8, 1, 2, 17, 9))
        for how in (
            {"mode": "cubic"},
            {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
            {"mode": "cubic", "antialias": 1},
            {"mode": "linear", "antialias": 1},
        )
        if x.dtype == F32 or "antialias" in how
    ),
    *(
        node(
            "Resize",
            MAPS,
            F32([0, 0, 0.1, -0.2, 1, 1, 0.8, 1.3]),
            None,
            [2, 4, 3, 9],
            mode=mode,
            coordinate_transformation_mode="tf_crop_and_resize",
            extrapolation_value=7.0,
            types=(F32,),
        )
        for mode in ("nearest", "linear")
    ),
    node("Resize", MAPS, None, None, [9, 9], axes=[2, 3], keep_aspect_ratio_policy="not_larger", opsets=(18,)),
    *(
        node(
            op,
            x,
            kernel_shape=[2] * (x.ndim - 2),
            dilations=[gap] * (x.ndim - 2),
            pads=[1] * 2 * (x.ndim - 2),
            opsets=(19,),
            types=(F32,),
        )
        for op in ("MaxPool", "AveragePool")
        for x, gap in ((MAPS, 2), (real(1, 2, 3, 4, 5), 1))
    ),
    node("Conv", real(1, 16, 9, 10), real(24, 16, 3, 3) / 8, dilations=[6, 6], pads=[6] * 4, types=(F32,)),
    node("ConvTranspose", MAPS, real(4, 3, 2, 3), dilations=[2, 3], strides=[2, 1], types=(F32,)),
]
