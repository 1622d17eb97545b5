"""Each TFLite operator against LiteRT's reference kernels: in F32, and in 8 bits to within a step."""

from functools import reduce

import numpy as np
import pytest

from engine.importers.tflite import converts, reader  # noqa: F401 (the reader declares them)
from engine.importers.tflite.quantization import COMPARISONS
from tests.models.making import TfLite, noise, planned, run_tflite
from tests.models.tflite_layers import SEQUENCE, lstm, rnn, sparse_product

VALID, RELU6 = 1, 3
STRIDES = {"strideH": 2, "strideW": 1}


def of(operator, *more, options=None, **fields):
    return lambda m, x: m(operator, x, *more, options=options, **fields)


def positive(operator, *more):
    return lambda m, x: m(operator, m("ADD", m("ABS", x), np.float32([0.5]), options="Add"), *more)


def several(m, count, dtype=np.float32):
    return [m.tensor(dtype=dtype) for _ in range(count)]


def resize(operator, options, **fields):
    return of(operator, [10, 5], options=options, **fields)


def pool(operator, **fields):
    return of(operator, options="Pool2D", filterHeight=3, filterWidth=2, **STRIDES, **fields)


def with_sizes(m, x):
    sizes = m("SHAPE", x, options="Shape", outType=2, results=several(m, 1, np.int32))
    count = m("REDUCE_PROD", sizes, [0], options="Reducer", keepDims=True, results=several(m, 1, np.int32))
    return m("ADD", m("RESHAPE", x, count), m("FILL", count, np.float32(2)), options="Add")


def suppression(m, x):
    boxes, scores = m("RESHAPE", x, [-1, 4]), m.input(noise(84))
    return m(
        "NON_MAX_SUPPRESSION_V4",
        boxes,
        scores,
        np.int32(60),
        np.float32(0.2),
        np.float32(0),
        results=several(m, 2, np.int32),
    )


def typed(operator, dtype, *more, options=None, **fields):
    return lambda m, x: m(operator, x, *more, options=options, results=several(m, 1, dtype), **fields)


def chained(*steps):
    return lambda m, x: reduce(lambda y, step: step(m, y), steps, x)


def selection(operator, *shape):
    return lambda m, x: m(operator, m.input(noise(*shape, seed=2) > 0), x, noise(1, 6, 7, 8, seed=1))


def spectrum(part, lengths):
    return chained(typed("RFFT2D", np.complex64, lengths), typed("RESHAPE", np.complex64, [3, -1]), of(part))


def counting(m, x):
    rank = m("RANK", x, results=several(m, 1, np.int32))
    return m(
        "GATHER",
        x,
        m("RANGE", np.int32(1), rank, np.int32(2), results=several(m, 1, np.int32)),
        options="Gather",
        axis=1,
    )


IS_POSITIVE = typed("GREATER", bool, np.float32([0]))
WHOLE = chained(of("MUL", np.float32([50]), options="Mul"), typed("CAST", np.int32))
INDICES = np.int32([[0, 5], [0, 1], [0, 5]])

# On an input of [1, 6, 7, 8]. The first word of a name is the operator.
EVERY_TYPE = {
    "CONV_2D": lambda m, x: m(
        "CONV_2D", x, *m.weights(noise(5, 3, 2, 8) / 8), options="Conv2D", fusedActivationFunction=RELU6, **STRIDES
    ),
    "CONV_2D dilated": lambda m, x: m(
        "CONV_2D",
        x,
        *m.weights(noise(4, 2, 2, 8) / 8),
        options="Conv2D",
        padding=VALID,
        dilationHFactor=2,
        strideH=1,
        strideW=1,
    ),
    "DEPTHWISE_CONV_2D": lambda m, x: m(
        "DEPTHWISE_CONV_2D",
        x,
        *m.weights(noise(1, 3, 3, 16) / 4, 3),
        options="DepthwiseConv2D",
        depthMultiplier=2,
        **STRIDES,
    ),
    "TRANSPOSE_CONV": lambda m, x: m(
        "TRANSPOSE_CONV",
        [1, 12, 7, 3],
        (both := m.weights(noise(3, 3, 3, 8) / 8))[0],
        x,
        both[1],
        options="TransposeConv",
        **STRIDES,
    ),
    "FULLY_CONNECTED": lambda m, x: m(
        "FULLY_CONNECTED", x, *m.weights(noise(5, 8) / 4), options="FullyConnected", keepNumDims=True
    ),
    "MAX_POOL_2D": pool("MAX_POOL_2D"),
    "AVERAGE_POOL_2D": pool("AVERAGE_POOL_2D"),
    "RESIZE_BILINEAR": resize("RESIZE_BILINEAR", "ResizeBilinear", halfPixelCenters=True),
    "RESIZE_BILINEAR aligned": resize("RESIZE_BILINEAR", "ResizeBilinear", alignCorners=True),
    "RESIZE_NEAREST_NEIGHBOR": resize("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
    "RESIZE_NEAREST_NEIGHBOR centred": resize(
        "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", halfPixelCenters=True
    ),
    **{name: of(name, noise(7, 1), options=name.title(), fusedActivationFunction=1) for name in ("ADD", "SUB", "MUL")},
    **{name: of(name, noise(8)) for name in ("MINIMUM", "MAXIMUM")},
    **{name: of(name) for name in ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH")},
    "LEAKY_RELU": of("LEAKY_RELU", options="LeakyRelu", alpha=0.2),
    **{
        name: of(name, [1, 2], options="Reducer", keepDims=name == "MEAN")
        for name in ("MEAN", "REDUCE_MIN", "REDUCE_MAX")
    },
    "ARG_MAX": lambda m, x: m("ARG_MAX", x, [3], options="ArgMax", outputType=4, results=several(m, 1, np.int64)),
    "ARG_MIN": lambda m, x: m("ARG_MIN", x, [1], options="ArgMin", outputType=2, results=several(m, 1, np.int32)),
    "RESHAPE": of("RESHAPE", [-1, 14]),
    "SQUEEZE": of("SQUEEZE", options="Squeeze", squeezeDims=[0]),
    "EXPAND_DIMS": of("EXPAND_DIMS", [-2]),
    "TRANSPOSE": of("TRANSPOSE", [0, 3, 1, 2]),
    "CONCATENATION": of("CONCATENATION", noise(1, 6, 2, 8), options="Concatenation", axis=2),
    "PACK": lambda m, x: m("PACK", x, x, options="Pack", valuesCount=2, axis=1),
    "UNPACK": lambda m, x: m("UNPACK", x, options="Unpack", num=6, axis=1, results=several(m, 6)),
    "SPLIT": lambda m, x: m("SPLIT", np.int32(3), x, options="Split", numSplits=2, results=several(m, 2)),
    "SPLIT_V": lambda m, x: m("SPLIT_V", x, [2, -1], np.int32(2), options="SplitV", numSplits=2, results=several(m, 2)),
    "SLICE": of("SLICE", [0, 1, 2, 0], [1, -1, 3, 4]),
    "STRIDED_SLICE": of(
        "STRIDED_SLICE", [0, 5, -1, 1], [1, 0, 0, 7], [1, -2, 1, 2], options="StridedSlice", endMask=2, shrinkAxisMask=4
    ),
    "GATHER": of("GATHER", [[4, 0], [1, 1]], options="Gather", axis=2),
    "GATHER batched": of("GATHER", [[4, 0, 1]], options="Gather", axis=2, batchDims=1),
    "GATHER_ND": of("GATHER_ND", INDICES),
    "REVERSE_V2": of("REVERSE_V2", [2]),
    **{name: typed(name, bool, noise(8).round()) for name in COMPARISONS},
    "SELECT": selection("SELECT", 1, 6, 7, 8),
    "SELECT_V2": selection("SELECT_V2", 7, 1),
    "BROADCAST_TO": of("BROADCAST_TO", [2, 6, 7, 8]),
    "TILE": of("TILE", [1, 2, 1, 3]),
    "PAD": of("PAD", [[0, 0], [1, 2], [0, 1], [0, 4]]),
    "PADV2": of("PADV2", [[0, 0], [1, 2], [0, 1], [0, 0]], np.float32(1.5)),
    "MIRROR_PAD": of("MIRROR_PAD", [[0, 0], [1, 2], [3, 1], [0, 0]], options="MirrorPad", mode=1),
    "DEPTH_TO_SPACE": of("DEPTH_TO_SPACE", options="DepthToSpace", blockSize=2),
    "SPACE_TO_DEPTH": lambda m, x: m(
        "SPACE_TO_DEPTH", m("SLICE", x, [0] * 4, [1, 6, 4, 8]), options="SpaceToDepth", blockSize=2
    ),
    "SPACE_TO_BATCH_ND": of("SPACE_TO_BATCH_ND", [2, 2], [[0, 0], [0, 1]]),
    "BATCH_TO_SPACE_ND": lambda m, x: m("BATCH_TO_SPACE_ND", m("RESHAPE", x, [4, 3, 7, 4]), [2, 2], [[0, 1], [1, 0]]),
}
FLOATS = {
    **{name: of(name) for name in ("LOGISTIC", "TANH", "ELU", "ABS", "SQUARE", "EXP", "NEG", "LOG_SOFTMAX")},
    **{name: positive(name) for name in ("SQRT", "RSQRT", "LOG")},
    "PADV2 infinite": of("PADV2", [[0, 0], [1, 2], [0, 1], [0, 0]], np.float32(-np.inf)),
    "POW": positive("POW", np.float32([1.5])),
    "DIV": of("DIV", noise(8), options="Div"),
    "PRELU": of("PRELU", noise(1, 1, 8)),
    "ADD_N": lambda m, x: m("ADD_N", x, x, noise(1, 6, 7, 8)),
    "SQUARED_DIFFERENCE": of("SQUARED_DIFFERENCE", noise(8)),
    "GELU": of("GELU", options="Gelu"),
    "GELU approximate": of("GELU", options="Gelu", approximate=True),
    "SUM": of("SUM", [-1], options="Reducer"),
    "SOFTMAX": of("SOFTMAX", options="Softmax", beta=2),
    "L2_POOL_2D": pool("L2_POOL_2D", padding=VALID),
    "L2_NORMALIZATION": of("L2_NORMALIZATION", options="L2Norm"),
    "LOCAL_RESPONSE_NORMALIZATION": of(
        "LOCAL_RESPONSE_NORMALIZATION", options="LocalResponseNormalization", radius=2, bias=1, alpha=0.3, beta=0.75
    ),
    "BATCH_MATMUL": of("BATCH_MATMUL", noise(6, 5, 8), options="BatchMatMul", adjY=True),
    "CAST": lambda m, x: m("CAST", x, results=several(m, 1, np.int32)),
    "QUANTIZE DEQUANTIZE": lambda m, x: m(
        "DEQUANTIZE", m("QUANTIZE", x, results=[m.tensor(dtype=np.int8, scales=[0.03], offset=-7)])
    ),
    "SHAPE REDUCE_PROD FILL": with_sizes,
    "TOPK_V2": lambda m, x: m("TOPK_V2", x, np.int32(3), results=[m.tensor(), m.tensor(dtype=np.int32)]),
    "NON_MAX_SUPPRESSION_V4": suppression,
    **{name: of(name) for name in ("FLOOR", "CEIL", "ROUND", "SIN", "COS", "SIGN", "ZEROS_LIKE")},
    **{name: of(name, noise(8)) for name in ("FLOOR_DIV", "FLOOR_MOD")},
    **{
        f"{name} whole": chained(WHOLE, typed(name, np.int32, [3, -2, 7, -9, 1, 5, 40, -1]))
        for name in ("FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR", "RIGHT_SHIFT")
    },
    **{name: chained(IS_POSITIVE, typed(name, bool, noise(8) > 0)) for name in ("LOGICAL_AND", "LOGICAL_OR")},
    "LOGICAL_NOT": chained(IS_POSITIVE, typed("LOGICAL_NOT", bool)),
    **{name: chained(IS_POSITIVE, typed(name, bool, [1], options="Reducer")) for name in ("REDUCE_ALL", "REDUCE_ANY")},
    "REDUCE_PROD": of("REDUCE_PROD", [1], options="Reducer"),
    "WHERE": chained(IS_POSITIVE, typed("WHERE", np.int64)),
    "ONE_HOT": chained(WHOLE, of("ONE_HOT", np.int32(9), np.float32(3), np.float32(-1), options="OneHot", axis=2)),
    "CUMSUM": of("CUMSUM", np.int32(2), options="Cumsum", exclusive=True, reverse=True),
    "SCATTER_ND": lambda m, x: m("SCATTER_ND", INDICES, m("RESHAPE", x, [3, 112]), [1, 6, 112]),
    "EMBEDDING_LOOKUP": lambda m, x: m("EMBEDDING_LOOKUP", [5, 0, 41], m("RESHAPE", x, [42, 8])),
    "EMBEDDING_LOOKUP of bytes": lambda m, x: m(
        "EMBEDDING_LOOKUP",
        m.input(np.int32([2, 0])),
        m.tensor([3, 2], np.int8, np.int8([[1, -9], [3, 4], [77, 0]]), [0.5]),
    ),
    "RANK RANGE": counting,
    "RFFT2D REAL": spectrum("REAL", [4, 16]),
    "RFFT2D IMAG": spectrum("IMAG", [8, 4]),
    "RFFT2D COMPLEX_ABS": spectrum("COMPLEX_ABS", [1, 8]),
    "RNN": rnn("RNN", "RNN", [42, 8]),
    "UNIDIRECTIONAL_SEQUENCE_RNN": rnn("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN", [6, 7, 8]),
    "LSTM": lstm("LSTM", "LSTM", [42, 8], cellClip=0.4),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lstm(*SEQUENCE, [6, 7, 8]),
    "UNIDIRECTIONAL_SEQUENCE_LSTM by time": lstm(*SEQUENCE, [6, 6, 8], timeMajor=True, peepholes=True),
    "UNIDIRECTIONAL_SEQUENCE_LSTM coupled": lstm(*SEQUENCE, [6, 7, 8], coupled=True, peepholes=True),
    "DENSIFY rows": sparse_product(()),
    "DENSIFY blocks": sparse_product((2, 4)),
}


def compare(engine, path, inputs, steps=0, plain=True):
    model = engine.load(path)
    outputs, expected = model.run(inputs), run_tflite(path, inputs, plain)
    for name, want in expected.items():
        allowed = {"atol": steps * (want.itemsize == 1)} if want.dtype.kind != "f" else {"rtol": 1e-5, "atol": 1e-5}
        assert outputs[name].array.dtype == want.dtype
        np.testing.assert_allclose(outputs[name].array.astype(float), want.astype(float), strict=True, **allowed)
    return model, expected


def test_every_operator_has_a_case():
    named = {word for name in EVERY_TYPE | FLOATS for word in name.split() if word.isupper()}
    assert named == converts.keys() - {"TFLite_Detection_PostProcess"}


@pytest.mark.parametrize("name", EVERY_TYPE | FLOATS)
def test_floats(engine, name, tmp_path):
    m = TfLite()
    path = m.save(tmp_path / "m.tflite", (EVERY_TYPE | FLOATS)[name](m, m.input(noise(1, 6, 7, 8))))
    # The reference kernel of this one leaves out the last cell of its window. The usual kernel does not.
    compare(engine, path, m.inputs, plain=name != "LOCAL_RESPONSE_NORMALIZATION")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, np.int8) for name in EVERY_TYPE), ("CONV_2D", np.uint8), ("DEPTHWISE_CONV_2D", np.uint8)],
)
def test_bytes(engine, name, dtype, tmp_path):
    m = TfLite(0.04, dtype)
    path = m.save(tmp_path / "m.tflite", EVERY_TYPE[name](m, m.input(noise(1, 6, 7, 8))))
    model, _ = compare(engine, path, m.inputs, steps=1)
    needs_floats = name.startswith(("ARG", "RESIZE_BI", "PADV2", "SELECT", *COMPARISONS))
    assert needs_floats or "dequantize" not in planned(model, m.inputs)


def test_a_backward_slice_from_before_the_first_element_is_empty(cpu, tmp_path):
    m = TfLite()
    y = m("STRIDED_SLICE", m.input(noise(2, 6)), [0, -99], [2, 2], [1, -1], options="StridedSlice")
    _, expected = compare(cpu, m.save(tmp_path / "m.tflite", y), m.inputs)
    assert expected[f"t{y}"].shape == (2, 0)


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize(("least", "classes"), [(0.3, 1), (2.2, 1), (9.0, 1), (0.3, 2), (2.2, 3)])
def test_ssd_post_processing(engine, regular, least, classes, tmp_path):
    m, anchors = TfLite(), np.hstack([noise(200, 2) / 4 + 0.5, abs(noise(200, 2, seed=1)) / 4 + 0.1])
    inputs = m.input(noise(1, 200, 4)), m.input(noise(1, 200, 4, seed=1)), anchors
    how = {"max_detections": 12, "max_classes_per_detection": classes, "detections_per_class": 5, "num_classes": 3}
    how |= {"nms_score_threshold": least, "nms_iou_threshold": 0.4, "use_regular_nms": regular}
    how |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    path = m.save(tmp_path / "m.tflite", m("TFLite_Detection_PostProcess", *inputs, results=several(m, 4), **how))
    got, want = [y.array for y in engine.load(path).run(m.inputs).values()], list(run_tflite(path, m.inputs).values())
    count = int(want[3].item())
    assert got[3].tolist() == [count]
    assert (count > 0) == (least < 9)
    count *= 1 if regular else classes
    for ours, theirs in zip(got[:3], want[:3], strict=True):  # LiteRT does not always clear the rest.
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours[:, :count], theirs[:, :count], 1e-5, 1e-6)
        assert not ours[:, count:].any()


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(("x_shape", "w_shape"), [((5, 190), (200, 190)), ((2, 2, 3, 190), (200, 1, 1, 190))])
def test_floats_beside_int8_weights_are_rounded_as_litert_rounds_them(engine, x_shape, w_shape, per_channel, tmp_path):
    m, x = TfLite(), noise(*x_shape)
    x[1] = 0 if len(x) > 2 else abs(x[1]) * 9
    scales = np.linspace(0.001, 0.002, 200 if per_channel else 1)
    terms = m.input(x), m.tensor(w_shape, np.int8, np.int8(30 * noise(*w_shape).clip(-4, 4)), scales), noise(200)
    if x.ndim == 2:
        y = m("FULLY_CONNECTED", *terms, options="FullyConnected", results=[m.tensor([5, 200])])
    else:
        y = m("CONV_2D", *terms, options="Conv2D", results=[m.tensor([2, 1, 3, 200])], **STRIDES)
    compare(engine, m.save(tmp_path / "m.tflite", y), m.inputs, plain=False)
