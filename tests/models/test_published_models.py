"""Trained files as their makers publish them. TEST_MODELS names a folder of them."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from engine.runtime.tasks.answers import Answers
from tests.models.making import noise, run_onnx, run_tflite
from tests.models.test_real_models import assert_agrees
from tests.photos import photo

FOLDER = os.environ.get("TEST_MODELS")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not FOLDER, reason="TEST_MODELS is not set")]


def pixels(name, height, width):
    with Image.open(photo(name)) as image:
        return np.array(image.convert("RGB").resize((width, height)))[None]


def voice(count, rate=16_000):
    """The harmonics of a gliding pitch, which swell and fade."""
    time = np.arange(count) / rate
    phase = 2 * np.pi * (120 * time + 40 * time**2)
    return np.float32(sum(np.sin(n * phase) / n for n in range(1, 20)) * np.sin(9 * time) ** 2 / 4 + noise(count) / 200)


def both(engine, name, x, plain=False, inner=()):
    """The outputs of opserve and of LiteRT."""
    model = engine.load(path := Path(FOLDER, f"{name}.tflite"))
    inputs = dict.fromkeys(model.inputs, x)
    ours = model.run(inputs, outputs=inner or None)
    return [y.array for y in ours.values()], list(run_tflite(path, inputs, plain, inner).values())


@pytest.mark.parametrize(
    ("name", "picture", "side"), [("mobilenet_v2_quant", "chelsea.png", 224), ("vww_96_int8", "astronaut.png", 96)]
)
def test_classifiers(engine, name, picture, side):
    x = pixels(picture, side, side)
    (got,), (want,) = both(engine, name, np.int8(x.astype(int) - 128) if "int8" in name else x)
    assert got.argmax() == want.argmax()
    np.testing.assert_allclose(got.astype(int), want, 0, 1)


def test_the_detector_finds_the_same_cat(engine):
    got, want = both(engine, "ssd_mobilenet_v1", pixels("chelsea.png", 300, 300))
    assert got[1][0, 0] == 16
    for ours, theirs in zip(got[:3], want[:3], strict=True):
        np.testing.assert_allclose(ours[0, 0], theirs[0, 0], 0, 0.01)


@pytest.mark.parametrize("name", ["movenet", "yamnet"])
def test_poses_and_sounds(engine, name):
    """One rounding spreads far in these, so they are held to the distance between LiteRT's own two sets of kernels."""
    photos = [pixels("astronaut.png", 192, 192)]
    sounds = [voice(15_600, 16_000 + 3000 * n) for n in range(5)] + [noise(15_600, seed=n) / 5 for n in range(5)]
    ours, theirs = 0, 0
    for x in photos if name == "movenet" else sounds:
        ((got,), (want,)), (_, (plain,)) = (both(engine, name, x, plain) for plain in (False, True))
        ours, theirs = ours + abs(got - want).mean(), theirs + abs(plain - want).mean()
    assert ours <= theirs


@pytest.mark.parametrize("strokes", [[np.s_[4:24, 13:16]], [np.s_[5:8, 6:22], np.s_[5:24, 18:21]], []])
def test_digits(engine, strokes):
    """The scores before their softmax, which makes several steps of one."""
    digit = np.zeros((1, 28, 28), np.uint8)
    for stroke in strokes:
        digit[0][stroke] = 255
    (got,), (want,) = both(
        engine, "lstm_mnist", digit, plain=True, inner=["sequential/output/MatMul;sequential/output/BiasAdd"]
    )
    assert got.argmax() == want.argmax()
    np.testing.assert_allclose(got.astype(int), want, 0, 1)


def test_faces(engine):
    model = engine.load(path := Path(FOLDER, "yunet.onnx"))
    inputs = dict.fromkeys(model.inputs, np.float32(pixels("astronaut.png", 160, 224)).transpose(0, 3, 1, 2).copy())
    outputs = model.run(inputs)
    for name, want in run_onnx(path, inputs).items():
        np.testing.assert_allclose(outputs[name].array, want, 1e-5, 1e-5, err_msg=name, strict=True)


@pytest.mark.parametrize("rate", [16_000, 8000])
def test_speech_as_a_stream(engine, rate):
    model = engine.load(path := Path(FOLDER, "silero_vad.onnx"))
    inputs = {"state": np.zeros((2, 1, 128), np.float32), "sr": np.array(rate)}
    for piece in voice(4 * 576 * rate // 16_000, rate).reshape(4, 1, -1):
        outputs = model.run(inputs := inputs | {"input": piece})
        assert_agrees(outputs, run_onnx(path, inputs), 1e-4)
        inputs["state"] = outputs["stateN"].array


def test_the_example_finds_an_animal_and_names_its_kind(engine, tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "examples/crops", tmp_path, dirs_exist_ok=True)
    for name in "ssd_mobilenet_v1.tflite", "mobilenet_v2_quant.tflite", "imagenet_labels.txt":
        shutil.copy(Path(FOLDER, name), tmp_path)
    model = engine.load(tmp_path / "species.json")
    cat, nothing = (
        Answers.of(model.run({"frame": pixels(name, 300, 451)[0]}), model.labels)
        for name in ("chelsea.png", "rocket.jpg")
    )
    assert [bool(re.search("cat|tabby", cat.label(index))) for index in range(len(cat.scores))] == [True]
    assert nothing.boxes.shape == (0, 4)


@pytest.mark.parametrize("name", ["chelsea.png", "astronaut.png", "coffee.png"])
def test_the_detector_s_task_gives_litert_s_boxes(engine, name):
    frame, model = pixels(name, 300, 300), engine.load_task(Path(FOLDER, "ssd_mobilenet_v1.tflite"))
    got, (boxes, classes, scores, _) = (
        Answers.of(model.run({"frame": frame[0]}), model.labels),
        both(engine, "ssd_mobilenet_v1", frame)[1],
    )
    assert got.label(0) == {"chelsea.png": "cat", "astronaut.png": "person", "coffee.png": "cup"}[name]
    assert (got.classes[0], got.scores[0]) == (classes[0, 0], pytest.approx(scores[0, 0], abs=0.01))
    np.testing.assert_allclose(got.boxes[0], 300 * boxes[0, 0, [1, 0, 3, 2]].clip(0, 1), 0, 3)
