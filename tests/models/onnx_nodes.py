"""Models of one ONNX operator: some for each that opserve reads, with odd sizes, scales and attributes."""

from dataclasses import dataclass, field, replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.models.making import noise

F16, F32 = np.float16, np.float32
S8, U8, S16, S32, U32, S64 = np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64
LEAST, MOST = -(2**31), 2**31 - 1


@dataclass(frozen=True)
class Node:
    """An input of F64 stands for the type under test. The first `fed` inputs come with the request."""

    op: str
    inputs: tuple
    attributes: dict = field(default_factory=dict)
    opsets: tuple = (13, 21)
    types: tuple = (F32, F16)
    """Those that must run."""
    count: int = 1
    fed: int = 1

    def typed(self, dtype):
        def convert(x):
            if np.dtype(dtype).kind in "iu":
                return np.asarray(np.rint(np.nan_to_num(x, posinf=0, neginf=0) * 20).astype(S64).astype(dtype))
            return x.astype(dtype)

        return replace(self, inputs=tuple(x if x is None or x.dtype != float else convert(x) for x in self.inputs))

    @property
    def feed(self):
        return {f"x{n}": x for n, x in enumerate(self.inputs[: self.fed]) if x is not None}

    def save(self, path, opset):
        names = ["" if x is None else f"x{n}" for n, x in enumerate(self.inputs)]
        outputs, (domain, _, op) = [f"y{n}" for n in range(self.count)], self.op.rpartition(".")
        graph = helper.make_graph(
            [helper.make_node(op, names, outputs, domain=domain, **self.attributes)],
            "test",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
                for name, x in self.feed.items()
            ],
            list(map(helper.make_empty_tensor_value_info, outputs)),
            [
                numpy_helper.from_array(x, name)
                for name, x in list(zip(names, self.inputs, strict=True))[self.fed :]
                if name
            ],
        )
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
        return path


def node(op, *inputs, **keywords):
    own = {name: keywords.pop(name) for name in ("opsets", "types", "count", "fed") if name in keywords}
    return Node(op, tuple(None if x is None else np.asarray(x) for x in inputs), keywords, **own)


def folded(op, *inputs, types=(F32, S64), **keywords):
    return node(op, *inputs, types=types, fed=0, **keywords)


def real(*shape, seed=0):
    return noise(*shape, seed=seed).astype(float)


def stored(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


X, MAPS, ROW = real(2, 3, 5), real(2, 4, 5, 7), real(5)
WIDE = np.array([-6e4, -300, -17, -3, -0.5, -1e-4, 0, 1e-4, 0.5, 3, 17, 300, 6e4])
TWELVES = np.full((2, 512), 12.0)
LARGE = np.array([[4e4, 5e4, 6e4], [4e4, 5e4, -6e4]])
MOVED = F32, F16, U8, S32, S64
COUNTED = F32, F16, S32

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

MOVES = [
    *(node(op, X, types=MOVED) for op in ("Identity", "Shape", "Size", "Transpose", "Flatten")),
    node("Dropout", X, opsets=(7, 13)),
    node("Shape", X, start=-9, end=-1, opsets=(15,)),
    *(node("Cast", abs(X) * 3, to=to, types=MOVED) for to in (1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13)),
    *(node("Cast", stored(S64, 9), to=to, types=(S64,)) for to in (1, 2, 3, 6, 10, 13)),
    node("CastLike", -9 * X, S16(0), opsets=(15,)),
    node("Reshape", X, [0, -1, 1], types=MOVED),
    node("Flatten", X, axis=3),
    node("Flatten", X, axis=-3),
    node("Squeeze", real(1, 3, 1), [-1]),
    node("Squeeze", real(1, 3, 1), opsets=(7, 13)),
    node("Unsqueeze", X, [-1, 1]),
    node("Unsqueeze", X, axes=[4, 0], opsets=(7, 11)),
    node("Transpose", X, perm=[1, 2, 0]),
    node("Concat", X, real(2, 0, 5), real(2, 1, 5), axis=-2, types=MOVED),
    node("Split", X, [1, 0, 4], axis=2, count=3, types=MOVED),
    node("Split", X, split=[2, 1], axis=1, count=2, opsets=(7, 11)),
    node("Split", X, num_outputs=3, axis=-1, count=3, opsets=(18,)),
    node("Slice", X, [-1, 1], [-(2**63), 2**63 - 1], [2, 1], [-2, 1], types=MOVED),
    node("Slice", X, [3], [2**63 - 1], [2], [-1]),
    node("Slice", X, starts=[1, -2], ends=[9, -1], opsets=(9,)),
    node("Gather", X, [[-1, 0], [4, 2]], axis=2, types=MOVED),
    node("Expand", real(3, 1), [2, 1, 4], types=MOVED),
    node("Tile", X, [2, 1, 3], types=MOVED),
    *(
        node("Pad", X, [0, 2, -1, 1, 0, 3], mode=mode, opsets=(19,), types=MOVED)
        for mode in ("constant", "reflect", "edge", "wrap")
    ),
    node("Pad", X, [1, 2], 0.3, [-1], opsets=(18,), types=MOVED),
    node("Pad", S64([1]), [1, 2], 2**53 + 1, types=(S64,)),
    node("Pad", S64([[1]]), [1, 0, 0, 2], 2**63 - 1, types=(S64,)),
    node("Pad", X, pads=[0, 1, 0, 0, 0, 2], value=0.3, opsets=(7,)),
    node("Pad", X, [0, 1, 0, 0, 0, 2], np.nan),
    *(node("DepthToSpace", real(1, 8, 2, 3), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    node("SpaceToDepth", real(1, 2, 6, 3), blocksize=3),
]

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
_WHOLE = S32, S64
LOGIC = [
    *(node(op, _TIES) for op in ("Floor", "Ceil", "Round")),
    *(node(op, 40 * X, types=(F32,)) for op in ("Sin", "Cos")),
    node("Tan", X / 3, types=(F32,)),
    node("Sign", X.round(), types=(F32, F16, S8, U8, *_WHOLE)),
    node("ThresholdedRelu", X, alpha=0.3, types=(F32,)),
    node("Mod", X, _DIVISORS, fmod=1, fed=2),
    *(node("Mod", X, _DIVISORS, fmod=fmod, fed=2, types=(S8, *_WHOLE)) for fmod in (0, 1)),
    *(node(op, stored(S64, 40), stored(S64, 40) >> 30, fed=2, types=(S64,)) for op in ("Add", "Mul", "Div", "Min")),
    *(
        node(op, X.round(), ROW.round(), fed=2, types=(F32, *_WHOLE))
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
    *(node(f"Bitwise{op}", X, ROW, fed=2, opsets=(18,), types=(U8, S16, *_WHOLE)) for op in ("And", "Or", "Xor")),
    node("BitwiseNot", X, opsets=(18,), types=(U8, S16, *_WHOLE)),
    *(
        node("BitShift", stored(dtype, 3, 8), np.arange(8, dtype=dtype), direction=side, fed=2, types=(dtype,))
        for dtype in (U8, U32)
        for side in ("LEFT", "RIGHT")
    ),
    node("Where", X > 0, ROW, real(2, 1, 1), fed=3, types=(F32, U8, *_WHOLE)),
    *(node("Trilu", X, k, upper=upper, opsets=(14,), types=(F32, S64)) for k in (-1, 0, 7) for upper in (0, 1)),
    node("EyeLike", X[0], k=1, types=(F32, S64)),
    *(node("OneHot", [[0, -1], [4, 9]], 5, F32([0.5, 3]), axis=axis, types=(F32,)) for axis in (1, -1)),
]

_PLACES = np.array([[[0, -1, 2], [1, 3, -5]]])
_TUPLES = np.array([[1, -1], [0, 2], [1, 2]])
INDEXING = [
    node("GatherElements", X, _PLACES, axis=2, fed=2, types=MOVED),
    node("GatherND", X, _TUPLES, fed=2, types=MOVED),
    node("GatherND", X, [[[2], [0]], [[-1], [1]]], batch_dims=1, fed=2, types=MOVED),
    node("ScatterND", X, _TUPLES[:2], real(2, 5), fed=3, types=MOVED),
    *(
        node("ScatterND", X, _TUPLES, real(3, 5), reduction=how, fed=3, opsets=(18,), types=(F32, *_WHOLE))
        for how in ("add", "mul", "min", "max")
    ),
    node("ScatterElements", X, _PLACES, real(1, 2, 3), axis=-1, fed=3, types=MOVED),
    node("ScatterElements", X, _PLACES * 0, real(1, 2, 3), axis=1, reduction="add", opsets=(18,), types=(F32, S32)),
    node("Scatter", X, abs(_PLACES) % 5, real(1, 2, 3), axis=2, opsets=(9,), types=(F32,)),
    *(node("NonZero", x, types=(F32, U8, *_WHOLE)) for x in (X.round(), X * 0, ROW.round())),
    *(
        node("CumSum", X, axis, exclusive=exclusive, reverse=reverse, opsets=(14,), types=(F32, *_WHOLE))
        for axis, exclusive, reverse in ((0, 0, 0), (-1, 1, 0), (1, 0, 1), (2, 1, 1))
    ),
    node("ReduceProd", X, [0, 2], opsets=(18,), types=(F32,)),
    node("TopK", stored(S64, 3, 9) >> np.arange(0, 63, 7), [4], count=2, types=(S64,)),
    *(
        node("Einsum", *operands, equation=equation, fed=len(operands), types=(F32,))
        for equation, *operands in (
            ("bij,bkj->bik", X, real(2, 4, 5)),
            ("bchw,kc->bkhw", MAPS, real(3, 4)),
            ("...j,j", X, ROW),
            ("ii->i", real(3, 3)),
            ("i,j->ji", ROW, real(3)),
            ("bij->j", X),
            ("ij,jk,kl", real(2, 3), real(3, 4), real(4, 5)),
        )
    ),
]


def recurrent(op, gates, *, directions=1, states=(), **how):
    """Five steps of three items, with four inputs and six units."""
    weights = (real(directions, gates * 6, size) / 2 for size in (4, 6))
    return node(op, real(5, 3, 4), *weights, *states, hidden_size=6, count=2 + (op == "LSTM"), types=(F32,), **how)


_CELLS = ("RNN", 1), ("GRU", 3), ("LSTM", 4)
_HEADS = noise(2, 4, 5, 8), noise(2, 2, 7, 8), noise(2, 2, 7, 6)  # In F16, the runtime rounds on the way.
_ATTENDING = {"opsets": (23,), "types": (F32,), "fed": 3}
SEQUENCES = [
    *(recurrent(op, gates, direction=way) for op, gates in _CELLS for way in ("forward", "reverse")),
    *(
        recurrent(
            op,
            gates,
            directions=2,
            direction="bidirectional",
            states=(real(2, gates * 12), S32([5, 2, 1]), real(2, 3, 6)),
            clip=0.9,
        )
        for op, gates in _CELLS
    ),
    recurrent("GRU", 3, states=(real(1, 36),), linear_before_reset=1),
    recurrent("LSTM", 4, states=(None, None, real(1, 3, 6), real(1, 3, 6, seed=1), real(1, 18))),
    recurrent("LSTM", 4, activations=["HardSigmoid", "Relu", "Relu"], activation_alpha=[0.3], activation_beta=[0.4]),
    *(node("DFT", real(2, size, 2), inverse=back, opsets=(17, 20), types=(F32,)) for size in (8, 7) for back in (0, 1)),
    node("DFT", real(2, 3, 6, 1), 8, axis=2, onesided=1, opsets=(17,), types=(F32,)),
    node("STFT", real(2, 30, 1), 5, abs(real(8)), 8, opsets=(17,), types=(F32,)),
    node("Attention", *_HEADS, scale=0.2, **_ATTENDING),
    *(node("Attention", *_HEADS, mask, **_ATTENDING) for mask in (noise(2, 1, 5, 7), noise(5, 7) > -1)),
    node("Attention", *_HEADS, softcap=2.0, **_ATTENDING),
    node("Attention", *[noise(2, 3, 5)] * 3, q_num_heads=1, kv_num_heads=1, is_causal=1, **_ATTENDING),
    *(
        node(
            "RotaryEmbedding",
            _HEADS[0],
            noise(9, 4),
            noise(9, 4, seed=1),
            [[0, 3, 8, 1, 2]] * 2,
            interleaved=pairs,
            opsets=(23,),
            types=(F32,),
        )
        for pairs in (0, 1)
    ),
    node("RMSNormalization", X, ROW, opsets=(23,), types=(F32,)),
    *(node("LpNormalization", X, p=p, axis=1, types=(F32,)) for p in (1, 2)),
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

NODES = ARITHMETIC + REDUCTIONS + LAYERS + MOVES + QUANTIZED + FOLDS + LOGIC + INDEXING + SEQUENCES + SAMPLING
