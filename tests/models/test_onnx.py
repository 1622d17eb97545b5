"""The pieces that common networks are made of, against ONNX Runtime, and files as they really come."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas import InvalidRequestError, OpserveError, Tensor, UnsupportedError
from tests.models.making import Onnx, noise, planned, run_onnx

ROOT_2 = np.float32(2**0.5)


def channels(*rest, seed=0):
    return noise(8, *rest, seed=seed)


def convolved(m, x, taps=3, seed=0):
    return m("Conv", x, noise(8, 8, taps, taps, seed=seed) / (3 * taps), channels(), pads=[taps // 2] * 4)


def halves_swapped(m, x):
    return m("Concat", *m("Split", x, [3, 5], axis=1, count=2)[::-1], axis=1)


def shuffled(m, x):
    sizes = m("Shape", x)
    grouped = m("Reshape", x, m("Concat", m("Slice", sizes, [0], [1]), [2, 4], m("Slice", sizes, [2], [4]), axis=0))
    return m("Reshape", m("Transpose", grouped, perm=[0, 2, 1, 3, 4]), sizes)


def stored_as_bytes(m, x):
    return m("DequantizeLinear", m("QuantizeLinear", m("Relu", m("Mul", x, 0.0)), 0.5, np.int8(3)), 0.5, np.int8(3))


# Each takes [N, 8, H, W] and gives the same.
PIECES = {
    "3×3": convolved,
    "1×1": lambda m, x: convolved(m, x, 1),
    "depthwise": lambda m, x: m("Conv", x, channels(1, 3, 3) / 3, group=8, auto_pad="SAME_LOWER"),
    "padded": lambda m, x: m("Conv", m("Pad", x, [0, 0, 1, 2, 0, 0, 1, 0]), channels(8, 3, 3) / 8),
    "mirrored": lambda m, x: m("Conv", m("Pad", x, [0, 0, 1, 1] * 2, mode="reflect"), channels(8, 3, 3) / 8),
    "transposed": lambda m, x: m("ConvTranspose", x, channels(4, 3, 3) / 6, channels(), group=2, pads=[1] * 4),
    "batch norm": lambda m, x: m(
        "BatchNormalization", x, channels(), channels(seed=1), channels(seed=2), abs(channels()) + 1
    ),
    "instance norm": lambda m, x: m("InstanceNormalization", x, channels(), channels(seed=1), epsilon=0.1),
    "bias": lambda m, x: m("Add", channels(1, 1), x),
    "gain": lambda m, x: m("Mul", x, channels(1, 1)[None]),
    "number": lambda m, x: m("Sub", 0.5, m("Div", x, 3.0)),
    "relu": lambda m, x: m("Relu", x),
    "prelu": lambda m, x: m("PRelu", x, channels(1, 1)),
    "swish": lambda m, x: m("Mul", x, m("Sigmoid", x)),
    "hard swish": lambda m, x: m("Div", m("Mul", x, m("Clip", m("Add", x, 3.0), 0.0, 6.0)), 6.0),
    "gelu": lambda m, x: m("Mul", m("Mul", x, m("Add", m("Erf", m("Div", x, ROOT_2)), 1.0)), 0.5),
    "gelu, half first": lambda m, x: m("Mul", m("Mul", x, 0.5), m("Add", m("Erf", m("Div", x, ROOT_2)), 1.0)),
    "residual": lambda m, x: m("Add", convolved(m, x, seed=1), x),
    "twice": lambda m, x: m("Add", x, x),
    "excitation": lambda m, x: m("Mul", m("HardSigmoid", convolved(m, m("GlobalAveragePool", x), 1)), x),
    "pool": lambda m, x: m("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4),
    "up and down": lambda m, x: m(
        "AveragePool", m("Resize", x, "", [1.0, 1, 2, 2], mode="linear"), kernel_shape=[2, 2], strides=[2, 2]
    ),
    "pixel shuffle": lambda m, x: m("SpaceToDepth", m("DepthToSpace", x, blocksize=2, mode="CRD"), blocksize=2),
    "halves": halves_swapped,
    "channel shuffle": shuffled,
    "softmax": lambda m, x: m("Softmax", x, axis=1),
    "flipped": lambda m, x: m("Slice", x, [-1], [-99], [3], [-1]),
    "layer norm": lambda m, x: m(
        "Transpose",
        m("LayerNormalization", m("Transpose", x, perm=[0, 2, 3, 1]), channels(), epsilon=0.1),
        perm=[0, 3, 1, 2],
    ),
    "bytes": lambda m, x: m("Add", stored_as_bytes(m, x), x),
}


def assert_agrees(model, path, inputs):
    outputs = model.run(inputs)
    for name, want in run_onnx(path, inputs).items():
        np.testing.assert_allclose(
            outputs[name].array, want, 0, 1e-4 * (1 + abs(want).max()), err_msg=name, strict=True
        )


@settings(max_examples=settings.default.max_examples * 2)
@given(
    pieces=st.lists(st.sampled_from(list(PIECES)), min_size=1, max_size=6),
    tap=st.integers(0, 12),
    items=st.integers(1, 2),
)
def test_passes_keep_the_results_of_any_sequence(cpu, tmp_path, pieces, tap, items):
    m = Onnx(x=["items", 8, "height", "width"])
    names = [convolved(m, "x")]
    for piece in pieces:
        names.append(PIECES[piece](m, names[-1]))
    path = m.save(tmp_path / "m.onnx", *dict.fromkeys([names[-1], *names[tap : tap + 1]]))
    assert_agrees(cpu.load(path), path, {"x": noise(items, 8, 5, 6)})


def test_all_pieces_in_a_row(engine, tmp_path):
    m, x = Onnx(x=[1, 8, None, None]), "x"
    for piece in PIECES.values():
        x = piece(m, x)
    model = engine.load(path := m.save(tmp_path / "m.onnx", x))
    for size in (5, 6), (9, 4):
        assert_agrees(model, path, {"x": noise(1, 8, *size)})


@pytest.mark.parametrize(
    "pieces",
    [["batch norm", "relu"], ["gain", "bias", "number", "hard swish"], ["gelu"], ["gelu, half first"], ["swish"]],
)
def test_these_join_the_convolution_before_them(cpu, tmp_path, pieces):
    m = Onnx(x=[1, 8, 5, 6])
    x = PIECES["padded"](m, "x")
    for piece in pieces:
        x = PIECES[piece](m, x)
    assert planned(cpu.load(m.save(tmp_path / "m.onnx", x)), {"x": noise(1, 8, 5, 6)}) == [
        "permute",
        "convolution",
        "permute",
    ]


@pytest.mark.parametrize("window", [{"pads": [1, 2, 0, 1], "dilations": [1, 2]}, {"auto_pad": "SAME_LOWER"}])
def test_convolutions_of_bytes_take_the_attributes_of_conv(cpu, tmp_path, window):
    m, window = Onnx(x=[1, 8, 5, 6]), window | {"group": 2, "strides": [2, 1], "kernel_shape": [3, 2]}
    x, w = m("QuantizeLinear", "x", 0.5, middle := np.uint8(128)), (channels(4, 3, 2) + 128).astype(np.uint8)
    sums = m("ConvInteger", x, w, middle, middle, **window)
    stored = m("QLinearConv", x, 0.5, middle, w, 1.0, middle, 0.5, middle, **window)
    path = m.save(tmp_path / "m.onnx", sums, stored)
    assert_agrees(cpu.load(path), path, {"x": noise(1, 8, 5, 6)})


@pytest.mark.parametrize("value", [-np.inf, np.inf])
def test_infinite_padding_before_a_max_pool(engine, tmp_path, value):
    m, inputs = Onnx(x=[1, 8, 5, 6]), {"x": noise(1, 8, 5, 6)}
    padded = m("Pad", convolved(m, "x"), [0, 0, 1, 0, 0, 0, 1, 2], value)
    path = m.save(tmp_path / "m.onnx", padded, m("MaxPool", padded, kernel_shape=[3, 3], strides=[2, 2]))
    outputs = engine.load(path).run(inputs)
    for name, want in run_onnx(path, inputs).items():
        np.testing.assert_allclose(outputs[name].array, want, 0, 1e-5, err_msg=name, strict=True)


def test_a_transposed_convolution_of_the_same_size_is_a_multiple_of_its_stride(cpu, tmp_path):
    """As the standard says. ONNX Runtime stops after the last tap."""
    m, inputs = Onnx(x=[1, 8, 5, 6]), {"x": noise(1, 8, 5, 6)}
    y = m("ConvTranspose", "x", channels(4, 2, 2), strides=[3, 3], auto_pad="SAME_UPPER")
    path = m.save(tmp_path / "m.onnx", y)
    want = np.pad(run_onnx(path, inputs)[y], [(0, 0), (0, 0), (0, 1), (0, 1)])
    assert want.shape == (1, 4, 15, 18)
    np.testing.assert_allclose(cpu.load(path).run(inputs)[y].array, want, 0, 1e-5, strict=True)


@pytest.mark.parametrize("end", [-200, 2])
def test_a_backward_slice_from_before_the_first_element(cpu, tmp_path, end):
    m = Onnx(x=[2, 6])
    path, inputs = m.save(tmp_path / "m.onnx", y := m("Slice", "x", [-99], [end], [1], [-1])), {"x": noise(2, 6)}
    np.testing.assert_array_equal(cpu.load(path).run(inputs)[y].array, run_onnx(path, inputs)[y], strict=True)


@pytest.mark.parametrize("noop", [0, 1])
def test_a_product_of_sizes_along_no_axes(cpu, tmp_path, noop):
    m = Onnx(18, x=[2, 6])
    y = m("ReduceProd", m("Shape", "x"), np.zeros(0, np.int64), noop_with_empty_axes=noop)
    assert_agrees(cpu.load(path := m.save(tmp_path / "m.onnx", y)), path, {"x": noise(2, 6)})


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_dequantizing_to_another_type_than_the_scale_has(cpu, tmp_path, dtype):
    m = Onnx(23, x=[2, 6])
    x = m("QuantizeLinear", "x", 0.125, dtype(0))
    y = m("DequantizeLinear", x, np.float16(0.1), output_dtype=onnx.TensorProto.FLOAT)
    assert_agrees(cpu.load(path := m.save(tmp_path / "m.onnx", y)), path, {"x": noise(2, 6)})


def test_a_yolo_head_with_its_suppression(engine, tmp_path):
    """What follows the suppression has a size that only the data tell."""
    m = Onnx(x=[1, 8, 12, 12])
    head = m("Reshape", m("Conv", PIECES["swish"](m, convolved(m, "x")), noise(19, 8, 1, 1)), [1, 19, -1])
    bins, logits = m("Split", head, [16, 3], axis=1, count=2)
    shares = m("Softmax", m("Transpose", m("Reshape", bins, [1, 4, 4, -1]), perm=[0, 2, 1, 3]), axis=1)
    boxes = m(
        "Transpose", m("Reshape", m("Conv", shares, np.arange(4.0).reshape(1, 4, 1, 1)), [1, 4, -1]), perm=[0, 2, 1]
    )
    kept = m("NonMaxSuppression", boxes, m("Sigmoid", logits), [9], [0.3], [0.8], center_point_box=1)
    found = m("Gather", boxes, m("Gather", kept, np.int64(2), axis=1), axis=1)
    model = engine.load(path := m.save(tmp_path / "m.onnx", kept, found))
    counts = set()
    for gain in 1, 0.3, 0:
        assert_agrees(model, path, inputs := {"x": gain * noise(1, 8, 12, 12)})
        counts.add(model.run(inputs)[kept].shape[0])
    assert len(counts) > 1
    assert model.estimate(inputs).described[kept]["shape"] == [None, 3]


def test_any_tensor_can_be_asked_for(cpu, tmp_path):
    m = Onnx(x=[1, 8, 5, 6])
    inner = convolved(m, "x")
    model, inputs = cpu.load(m.save(tmp_path / "m.onnx", last := m("Relu", inner))), {"x": noise(1, 8, 5, 6)}
    outputs = model.run(inputs, outputs=[inner, last, "w1", "x"])
    np.testing.assert_allclose(
        outputs[inner].array, run_onnx(m.save(tmp_path / "inner.onnx", inner), inputs)[inner], 0, 1e-5
    )
    np.testing.assert_array_equal(outputs[last].array, outputs[inner].array.clip(0))
    np.testing.assert_array_equal(outputs["w1"].array, channels())
    with pytest.raises(InvalidRequestError, match="no tensor is named 'nothing'"):
        model.run(inputs, outputs=["nothing"])


@pytest.mark.parametrize(
    ("inputs", "field", "saying"),
    [
        ({"x": noise(1, 7, 5, 6)}, "inputs.x.shape", "expected [any, 8, any, 6], got [1, 7, 5, 6]"),
        ({"x": noise(1, 8, 5, 6).astype(float)}, "inputs.x.data_type", "expected F32, got F64"),
        ({"x": Tensor(np.zeros((4, 4, 3), np.uint8), format="RGB888")}, "inputs.x.shape", "preprocess"),
        ({"y": noise(1, 8, 5, 6)}, "inputs.x", "takes exactly x"),
        ({"x": noise(1, 8, 1, 6)}, "nodes.Conv0.inputs.weights.shape", "the window spans 3 elements"),
    ],
)
def test_inputs_that_do_not_fit(cpu, tmp_path, inputs, field, saying):
    m = Onnx(x=["items", 8, -1, 6])
    with pytest.raises(InvalidRequestError) as refusal:
        cpu.load(m.save(tmp_path / "m.onnx", m("Conv", "x", channels(8, 3, 3)))).run(inputs)
    assert (refusal.value.field, saying in refusal.value.detail) == (field, True)


def test_all_that_is_lacking_is_named_at_once(cpu, tmp_path):
    m = Onnx(x=[1, 8, 5, 6])
    x = m("MaxPool", m("Det", m("Acosh", "x")), kernel_shape=[1], colour="red")
    with pytest.raises(UnsupportedError) as refusal:
        cpu.load(m.save(tmp_path / "m.onnx", x))
    assert refusal.value.detail.endswith(": Acosh; Det; MaxPool with colour=red")


@pytest.fixture
def heavy():
    m = Onnx(x=["items", 64])
    return m, m("Gemm", "x", noise(64, 64))


@pytest.mark.parametrize("way", ["beside", "../w.bin", "absolute", "link", "short"])
def test_external_weights_must_lie_in_the_folder(cpu, tmp_path, heavy, way):
    (folder := tmp_path / "models").mkdir()
    path = heavy[0].save(folder / "m.onnx", heavy[1], save_as_external_data=True, location="w.bin")
    if way == "beside":
        return assert_agrees(cpu.load(path), path, {"x": noise(2, 64)})
    outside = (folder / "w.bin").rename(tmp_path / "w.bin")
    if way == "link":
        (folder / "w.bin").symlink_to(outside)
    elif way == "short":
        (folder / "w.bin").write_bytes(b"1234")
    else:
        proto = onnx.load(path, load_external_data=False)
        proto.graph.initializer[0].external_data[0].value = str(outside) if way == "absolute" else way
        path.write_bytes(proto.SerializeToString())
    with pytest.raises(InvalidRequestError, match="too short" if way == "short" else "outside the model's folder"):
        cpu.load(path)


@pytest.fixture(scope="module")
def whole_files(tmp_path_factory):
    from tests.models.making import TfLite
    from tests.models.test_tflite import EVERY_TYPE

    folder, m, lite = tmp_path_factory.mktemp("whole"), Onnx(x=[1, 8, 5, 6]), TfLite(0.04)
    x = PIECES["up and down"](m, shuffled(m, PIECES["depthwise"](m, stored_as_bytes(m, "x"))))
    y = EVERY_TYPE["MAX_POOL_2D"](
        lite, EVERY_TYPE["DEPTHWISE_CONV_2D"](lite, EVERY_TYPE["ADD"](lite, lite.input(noise(1, 6, 7, 8))))
    )
    return [(m.save(folder / "m.onnx", x), {"x": noise(1, 8, 5, 6)}), (lite.save(folder / "m.tflite", y), lite.inputs)]


@settings(max_examples=settings.default.max_examples * 5)
@given(which=st.integers(0, 1), seed=st.integers(0, 10**6), cut=st.booleans())
def test_a_damaged_file_runs_or_is_refused(cpu, whole_files, tmp_path, which, seed, cut):
    (whole, inputs), rng = whole_files[which], np.random.default_rng(seed)
    contents = bytearray(whole.read_bytes())
    for at in rng.integers(len(contents), size=2):
        contents[at] = rng.choice([0, 1, 2, 127, 255])
    (path := tmp_path / whole.name).write_bytes(contents[: at if cut and seed % 4 == 0 else None])
    try:
        model = cpu.load(path)
        outcome = model.estimate(inputs).nbytes > 1 << 26 or model.run(inputs).keys() == set(model.outputs)
    except OpserveError as error:
        outcome = error.detail
    assert outcome
