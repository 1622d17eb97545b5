"""Real networks on real photos, against their own runtimes."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantFormat

from schemas import UnsupportedError
from tests.models import zoo
from tests.models.making import planned, run_onnx, run_tflite

pytestmark = pytest.mark.slow


def assert_agrees(got, want, share):
    assert got.keys() == want.keys()
    for name, y in want.items():
        np.testing.assert_allclose(got[name].array, y, 0, share * abs(y).max(), err_msg=name, strict=True)


@pytest.mark.parametrize(
    ("name", "shape", "photo"),
    [
        ("resnet18", (2, 3, 96, 128), "coffee.png"),
        ("resnet50", (1, 3, 224, 224), "chelsea.png"),
        (zoo.CLASSIFIER, (3, 3, 48, 192), "text.png"),
        ("PP-OCRv6_det_small", (1, 3, 96, 192), "page.png"),
        ("PP-OCRv6_rec_small", (1, 3, 48, 104), "text.png"),
    ],
)
def test_onnx(engine, name, shape, photo):
    model = engine.load(path := zoo.model(f"{name}.onnx"))
    inputs = dict.fromkeys(model.inputs, zoo.picture(photo, shape))
    assert_agrees(model.run(inputs), run_onnx(path, inputs), 1e-3)


def test_sentence_embeddings(engine):
    """Dynamic quantization rounds at each layer, so that form is held to what quantizing costs it."""
    tokens = np.array([[101, 1037, 4937, 7719, 2006, 1996, 13523, 102], [101, 7592, 2088, 102, 0, 0, 0, 0]])
    inputs = {"input_ids": tokens, "attention_mask": np.sign(tokens), "token_type_ids": 0 * tokens}
    floats, bytes_ = (
        hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/model{form}.onnx") for form in ("", "_quantized")
    )
    assert_agrees(engine.load(floats).run(inputs), exact := run_onnx(floats, inputs), 1e-4)
    assert planned(engine.load(floats), inputs).count("attention") == 6
    for name, want in run_onnx(bytes_, inputs).items():
        assert abs(engine.load(bytes_).run(inputs)[name].array - want).mean() <= abs(exact[name] - want).mean()


@pytest.mark.parametrize(
    "name", ["face_detection_short_range", "face_landmark", "iris_landmark", "pose_detection", "pose_landmark_full"]
)
def test_tflite(engine, name):
    model = engine.load(path := zoo.model(f"{name}.tflite"))
    inputs = {name: zoo.picture("astronaut.png", spec.shape) / 2 + 0.5 for name, spec in model.inputs.items()}
    assert_agrees(model.run(inputs), run_tflite(path, inputs), 1e-3)


@pytest.mark.parametrize("name", [zoo.CLASSIFIER, "resnet18"])
def test_int8_runs_on_integers_and_gives_the_same_bytes_everywhere(engine, cpu, name):
    """ONNX Runtime rounds otherwise, so it is held to what quantizing costs it."""
    path = zoo.model(f"{name}_int8.onnx")
    inputs = dict.fromkeys(engine.load(path).inputs, zoo.picture("chelsea.png", zoo.SHAPES[name]))
    layers = engine.load(path).layers(inputs)
    assert all(layer.output.info.itemsize == 1 for layer in layers if layer.operator == "convolution")
    (got,), (here,) = (each.load(path).run(inputs).values() for each in (engine, cpu))
    (want,), (exact,) = (run_onnx(file, inputs).values() for file in (path, zoo.model(f"{name}.onnx")))
    np.testing.assert_array_equal(got.array, here.array)
    assert got.array.argmax() == want.argmax()
    assert abs(got.array - want).mean() <= abs(exact - want).mean()


def test_qlinear_operators_give_what_their_qdq_form_does(cpu, tmp_path):
    zoo.quantize(
        zoo.model(f"{zoo.CLASSIFIER}.onnx"),
        path := tmp_path / "q.onnx",
        zoo.SHAPES[zoo.CLASSIFIER],
        quant_format=QuantFormat.QOperator,
    )
    inputs = {"x": zoo.picture("text.png", zoo.SHAPES[zoo.CLASSIFIER])}
    assert planned(cpu.load(path), inputs).count("convolution") == 53
    (got,), (want,) = cpu.load(path).run(inputs).values(), run_onnx(path, inputs).values()
    np.testing.assert_allclose(got.array, want, 0, 0.02)


def test_resnet_is_its_convolutions_in_one_layout(cpu):
    operators = planned(cpu.load(zoo.model("resnet18.onnx")), {"image": np.zeros((1, 3, 64, 64), np.float32)})
    counts = {name: operators.count(name) for name in operators}
    assert counts == {"permute": 1, "convolution": 20, "pooling": 1, "chain": 8, "reduce": 1, "fully_connected": 1}


def test_what_is_lacking_is_named(cpu):
    with pytest.raises(UnsupportedError, match=r"lacks these TFLite operators: Convolution2DTransposeBias$"):
        cpu.load(zoo.model("selfie_segmentation.tflite"))
