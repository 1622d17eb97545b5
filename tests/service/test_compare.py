"""`opserve compare` judges each layer on the same inputs, by its own bound."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from engine.operators.nn.products.convolution import Convolution
from engine.operators.vision.geometry.preprocess import Preprocess
from service.cli.compare import print_comparison
from service.core.settings import Settings
from tests.models.test_graphs import graph, node

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
BYTES = {"data_type": "QASYMM8_SIGNED", "quantization": {"scale": 1 / 128}}
WEIGHTS = BYTES | {"data": RNG.integers(-127, 128, (3, 3, 3, 3)).tolist()}
INT8_NETWORK = graph(
    node("pixels", "preprocess", "frame", width=37, height=29, mean=127.5, stddev=127.5, **BYTES),
    node("first", "convolution", {"input": "pixels.output", "weights": "w"}),
    node("second", "convolution", {"input": "first.output", "weights": "w"}),
    node("best", "reduce", "second.output", operation="ARG_MAX", axes=[1]),
    y="best.output",
)


@pytest.fixture
def compare(tmp_path, capsys):
    def compare(stated, *places):
        inputs = {"frame": {"data_type": "U8", "format": "RGB888"}}
        path, frame = tmp_path / "m.json", io.BytesIO()
        path.write_text(json.dumps({"version": 1, "inputs": inputs, "constants": {"w": WEIGHTS}} | stated))
        Image.fromarray(np.random.default_rng(1).integers(0, 256, (90, 120, 3), np.uint8)).save(frame, "PNG")
        agrees = print_comparison(Settings(), path, frame.getvalue(), places, 1e-4)
        return agrees, capsys.readouterr().out.splitlines()

    return compare


@pytest.mark.parametrize("places", [("cpu", "reference"), ("reference", "cpu")])
def test_a_permitted_step_does_not_spread(compare, places):
    agrees, lines = compare(INT8_NETWORK, *places)
    assert (agrees, lines[-1]) == (True, "All 5 layers agree.")
    assert lines[1].split()[:4] == ["pixels", "preprocess", "1×3×29×37", "1"]


@pytest.mark.parametrize(("operator", "steps", "layer"), [(Convolution, 1, "first"), (Preprocess, 2, "pixels")])
def test_a_step_past_a_layers_bound_is_found(compare, monkeypatch, operator, steps, layer):
    right = operator.reference

    def wrong(*arguments):
        outputs = right(*arguments)
        return outputs | {"output": np.maximum(outputs["output"] - steps, -128)}

    monkeypatch.setattr(operator, "reference", wrong)
    agrees, lines = compare(INT8_NETWORK, "cpu", "reference")
    assert (agrees, lines[-1].partition(",")[0]) == (False, f"They first differ at {layer}")


def test_floats_and_corners_agree(compare):
    stated = graph(
        node("pixels", "preprocess", "frame", width=37, height=29, mean=127.5, stddev=127.5),
        node("small", "scale", "frame", width=50, height=41),
        node("grey", "color_convert", "small.output", format="U8"),
        node("corners", "fast_corners", "grey.output", threshold=20),
        pixels="pixels.output",
        corners="corners.keypoints",
    )
    assert compare(stated, "cpu", "reference")[0]
