"""Arithmetic, logic and reductions, at run time and on constants."""

import numpy as np
from onnx import numpy_helper

from tests.models.making import noise
from tests.models.onnx_nodes.node import (
    COUNTED,
    F16,
    F32,
    LARGE,
    LEAST,
    MAPS,
    MOST,
    ROW,
    S8,
    S16,
    S32,
    S64,
    TWELVES,
    U8,
    U32,
    WHOLE,
    WIDE,
    X,
    folded,
    node,
    real,
    stored,
)

ARITHMETIC = [
    *(node(op, X, ROW, fed=2, types=COUNTED, opsets=(7, 14)) for op in ("Add", "Sub", "Mul")),
    *(node(op, stored(S32, 40), stored(S32, 40, seed=1), types=(S32,)) for op in ("Add", "Sub", "Mul")),
    node("Div", X, ROW, opsets=(7, 14)),
    *(
        node(
            "Div",
            stored(dtype, 9, 40),
            stored(dtype, 40) >> np.arange(40, dtype=dtype) % 31 | 1,
            fed=fed,
            types=(dtype,),
            opsets=(14,),
        )
        for dtype in (S32, U32, S16, S8, U8)
        for fed in (1, 2)
    ),
    node("Div", S32([[7], [-7], [MOST], [LEAST], [123]]), S32([2, -2, 41, 1, MOST, LEAST]), types=(S32,)),
    node("Pow", S32([[-7], [-1], [1], [2], [5]]), S32([-3, -2, 0, 1, 11]), fed=2, types=(S32,)),
    *(node("Pow", S32([-1289, 0, 46_341]), exponent, types=(S32,)) for exponent in (S64(2), F32(3))),
    *(node(op, S32([LEAST, -3, 0, MOST]), opsets=(14,), types=(S32,)) for op in ("Abs", "Neg", "Relu")),
    node("PRelu", MAPS, real(4, 1, 1), opsets=(7, 16)),
    *(node(op, X, ROW, real(3, 1), types=COUNTED) for op in ("Min", "Max")),
    *(node(op, *LARGE.T, fed=3, opsets=(8, 13)) for op in ("Sum", "Mean")),
    node("Pow", abs(X) + 0.05, [0.05, 0.1, -0.05, 0.15, 0], opsets=(7, 15)),
    node("Pow", F16([-1, 1, 0.999]), S32(2049), opsets=(12, 15), types=(F16,)),
    node("Pow", [3000.0, 0.001], F32(1.3337), opsets=(12, 15)),
    node("Pow", X, F32(2)),
    *(
        node(op, WIDE, opsets=(7, 22))
        for op in ("Relu", "LeakyRelu", "Elu", "Sigmoid", "HardSigmoid", "Tanh", "Softplus", "Softsign", "Selu")
    ),
    *(node(op, WIDE) for op in ("Abs", "Neg", "Sqrt", "Exp", "Log", "Erf", "Reciprocal")),
    *(node(op, WIDE, opsets=(22,)) for op in ("HardSwish", "Mish")),
    *(node("Gelu", x, opsets=(20,)) for x in (WIDE[abs(WIDE) != 3], np.linspace(-4, 8, 200))),
    node("Swish", WIDE, alpha=0.7, opsets=(24,)),
    node("Gelu", np.linspace(-5, 300, 3000), approximate="tanh", opsets=(20,)),
    *(node(op, WIDE, alpha=alpha) for op in ("LeakyRelu", "Elu", "HardSigmoid") for alpha in (0.0, -1.7)),
    node("Selu", X, alpha=1e5, gamma=1e-3),
    node("Clip", X, -0.3, 0.7, types=(*COUNTED, S8)),
    node("Clip", X, 0.7, 0.3, types=(*COUNTED, U8)),
    node("Clip", X, None, 0.3, types=COUNTED),
    node("Clip", F32([-np.inf, -1, 1, np.inf]), F32(0), types=(F32,)),
    node("Clip", F32([-np.inf, -1, 1, np.inf]), F32(0), F32(np.inf), types=(F32,)),
    node("Clip", X, min=-0.3, opsets=(7, 10)),
    *(node(op, 9 * X, opsets=(7, 11, 13)) for op in ("Softmax", "LogSoftmax")),
    *(node(op, 9 * X, axis=-3, opsets=(11, 13)) for op in ("Softmax", "LogSoftmax")),
]

_EXACT = "ReduceSum", "ReduceMean", "ReduceMin", "ReduceMax", "ReduceSumSquare", "ReduceL1"
_REAL = "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"
REDUCTIONS = [
    *(node(op, abs(X), axes=[0, -1], keepdims=0, opsets=(11,), types=COUNTED) for op in _EXACT),
    *(node(op, abs(X), axes=[0, -1], keepdims=0, opsets=(11,)) for op in _REAL),
    *(node(op, TWELVES, [1], opsets=(18,)) for op in _EXACT + _REAL),
    *(node(op, abs(X), noop_with_empty_axes=noop, opsets=(18,)) for op in _EXACT + _REAL for noop in (0, 1)),
    *(node(op, stored(S32, 30, 7), [1], opsets=(18,), types=(S32,)) for op in _EXACT),
    node(
        "ReduceMean",
        S32([[LEAST, LEAST, LEAST + 1], [MOST, MOST, MOST - 1], [-1, -1, 0]]),
        axes=[1],
        opsets=(13,),
        types=(S32,),
    ),
    node("ReduceLogSumExp", [[-np.inf, -np.inf], [-np.inf, 1]], [1], opsets=(18,)),
    *(node(op, MAPS + 3000) for op in ("GlobalAveragePool", "GlobalMaxPool")),
    *(
        node(op, X.round(), axis=-1, select_last_index=last, keepdims=last, types=COUNTED)
        for op in ("ArgMax", "ArgMin")
        for last in (0, 1)
    ),
    *(node("TopK", X.round(), [3], largest=largest, count=2, types=COUNTED) for largest in (0, 1)),
    node("TopK", X, [0], count=2),
    node("TopK", X, k=2, axis=1, count=2, opsets=(9,)),
    *(
        node(
            "NonMaxSuppression",
            abs(noise(2, 30, 4)),
            noise(2, 3, 30),
            [5],
            F32([0.2]),
            F32([0]),
            center_point_box=centred,
            fed=2,
            types=(F32,),
        )
        for centred in (0, 1)
    ),
]

_DIVISORS = np.array([3.0, -2, 0.7, -0.1, 1])
FOLDS = [
    *(folded(op, X) for op in ("Abs", "Neg")),
    *(folded(op, np.arange(-6, 6) / 4, types=(F32, F16)) for op in ("Floor", "Ceil", "Round", "Sin", "Cos")),
    *(folded(op, X, _DIVISORS) for op in ("Add", "Sub", "Mul", "Div", "Min", "Max")),
    *(folded(op, X.round(), ROW.round()) for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")),
    folded("Div", np.arange(-100, 100), 7, types=(S64,)),
    folded("Mod", X, _DIVISORS, fmod=1),
    folded("Mod", X, _DIVISORS, types=(S32, S64)),
    folded("Pow", S64([3, -7, 2**30 + 1]), 2, types=(S64,)),
    folded("Pow", abs(X), F32(0.5)),
    folded("Not", X > 0, types=(bool,)),
    *(folded(op, X > 0, ROW > 0, types=(bool,)) for op in ("And", "Or")),
    folded("Where", X > 0, ROW, 0.5),
    folded("ConstantOfShape", [2, 0, 3], types=(F32,)),
    folded("ConstantOfShape", [2, 3], value=numpy_helper.from_array(S64([2**53 + 1])), types=(S64,)),
    folded("Range", 0.1, 300.0, 0.1),
    folded("Range", 5.0, -1.0, -0.35),
    folded("ReduceProd", [[300, 300, 0.001]], [1], opsets=(18,), types=(F32, F16, S64)),
    folded("ReduceProd", S32([[70_000, 70_000], [70_000, -70_000]]), [1], opsets=(18,), types=(S32,)),
]

_TIES = np.array([-np.inf, -2.5, -1.5, -0.5, -0.0, 0.3, 0.5, 1.5, 2.5, 1025, np.inf, np.nan])
LOGIC = [
    *(node(op, _TIES) for op in ("Floor", "Ceil", "Round")),
    *(node(op, 40 * X, types=(F32,)) for op in ("Sin", "Cos")),
    node("Tan", X / 3, types=(F32,)),
    node("Sign", X.round(), types=(F32, F16, S8, U8, *WHOLE)),
    node("ThresholdedRelu", X, alpha=0.3, types=(F32,)),
    node("Mod", X, _DIVISORS, fmod=1, fed=2),
    *(node("Mod", X, _DIVISORS, fmod=fmod, fed=2, types=(S8, *WHOLE)) for fmod in (0, 1)),
    *(node(op, stored(S64, 40), stored(S64, 40) >> 30, fed=2, types=(S64,)) for op in ("Add", "Mul", "Div", "Min")),
    *(
        node(op, X.round(), ROW.round(), fed=2, types=(F32, *WHOLE))
        for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
    ),
    node("Less", S64([2**53, 2**53 + 1, -(2**63)]), S64(2**53 + 1), types=(S64,)),
    node("IsNaN", _TIES),
    *(
        node("IsInf", _TIES, detect_negative=negative, detect_positive=positive, opsets=(20,))
        for negative in (0, 1)
        for positive in (0, 1)
    ),
    node("Not", X > 0, types=(bool,)),
    *(node(op, X > 0, ROW > 0, fed=2, types=(bool,)) for op in ("And", "Or", "Xor", "Equal")),
    *(node(f"Bitwise{op}", X, ROW, fed=2, opsets=(18,), types=(U8, S16, *WHOLE)) for op in ("And", "Or", "Xor")),
    node("BitwiseNot", X, opsets=(18,), types=(U8, S16, *WHOLE)),
    *(
        node("BitShift", stored(dtype, 3, 8), np.arange(8, dtype=dtype), direction=side, fed=2, types=(dtype,))
        for dtype in (U8, U32)
        for side in ("LEFT", "RIGHT")
    ),
    node("Where", X > 0, ROW, real(2, 1, 1), fed=3, types=(F32, U8, *WHOLE)),
    *(node("Trilu", X, k, upper=upper, opsets=(14,), types=(F32, S64)) for k in (-1, 0, 7) for upper in (0, 1)),
    node("EyeLike", X[0], k=1, types=(F32, S64)),
    *(node("OneHot", [[0, -1], [4, 9]], 5, F32([0.5, 3]), axis=axis, types=(F32,)) for axis in (1, -1)),
]
