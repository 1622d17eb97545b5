"""`preprocess` with boxes, and the batch that it gives to the nodes after it."""

import numpy as np
import pytest

from engine import Engine
from schemas import Tensor
from tests.models.detectors import save_classifier
from tests.models.making import noise
from tests.models.test_graphs import graph, node

FRAME = Tensor(np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8), format="RGB888")
BOXES = np.float32([[1, 2, 30, 20], [20.4, 9.6, 90, 35], [5, 5, 5, 5], [33, 0, 47, 40]])
HOW = {"width": 8, "height": 8, "fit": "LETTERBOX", "stddev": 255}
CROPS = node("crops", "preprocess", {"input": "frame", "boxes": "boxes"}, **HOW)
NAMES = {"name": "net", "model": "net", "inputs": {"pixel_values": "crops.output"}}


@pytest.fixture
def own(engine, tmp_path):
    """An engine whose folder has a classifier with a batch of 1."""
    save_classifier(tmp_path / "net.onnx", size=8)
    return Engine(engine.backend, 2, models=tmp_path)


def test_a_box_gives_what_its_region_does(engine):
    batch = engine.run("preprocess", {"input": FRAME, "boxes": BOXES}, HOW)
    one = engine.run("preprocess", {"input": FRAME}, HOW | {"region": {"x": 20, "y": 10, "width": 40, "height": 25}})
    np.testing.assert_allclose(batch["output"].array[1], one["output"].array[0], 0, 2e-4)
    np.testing.assert_allclose(batch["transform"].array[1], one["transform"].array, 1e-6)


def test_pixels_may_be_rounded_before_they_are_standardized(engine):
    how = {"width": 2, "height": 1, "format": "U8", "stddev": 2, "round_pixels": True}
    assert engine.run("preprocess", {"input": np.uint8([[0, 1, 8, 9]])}, how)["output"].array.ravel().tolist() == [
        0.5,
        4.5,
    ]


@pytest.mark.parametrize(
    ("how", "size", "transform"),
    [
        ({"fit": "CROP", "crop_fraction": 0.8}, (16, 16), [[2, 0, 14], [0, 2, 4]]),
        ({"fit": "LETTERBOX", "width": 30, "height": 30, "padding_multiple": 8}, (22, 30), [[2, 0, 0], [0, 2, -2]]),
        ({"fit": "BOUNDED", "width": 20, "height": 99}, (20, 30), [[2, 0, 0], [0, 2, 0]]),
    ],
)
def test_the_fits_of_other_libraries(cpu, how, size, transform):
    outputs = cpu.run("preprocess", {"input": FRAME}, {"width": 16, "height": 16} | how)
    assert (outputs["output"].shape[2:], outputs["transform"].array.tolist()) == (size, transform)


def test_any_number_of_boxes_runs_on_the_same_plans(own):
    after = node("shares", "softmax", "net.logits"), node("best", "top_k", "shares.output", k=2)
    model = own.graph(graph(CROPS, NAMES, *after, y="best.values", crops="crops.output"), ["frame", "boxes"])
    model.run({"frame": FRAME, "boxes": BOXES[:1]})
    planned = own.planner.misses["partition"]
    for count in 0, 4, 2, 3:
        inputs = {"frame": FRAME, "boxes": BOXES[:count]}
        outputs, described = model.run(inputs), model.estimate(inputs).described
        powers = np.exp(outputs["crops"].array.mean((2, 3)))
        want = np.sort(powers / powers.sum(1, keepdims=True))[:, :0:-1]
        np.testing.assert_allclose(outputs["y"].array, want, 1e-5, strict=True)
        assert described["y"]["shape"] == [count, 2]
    assert own.planner.misses["partition"] == planned


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize(
    ("last", "of_logits"),
    [
        (node("y", "reduce", "net.logits", operation="MAX", axes=[0]), lambda y, k: y.max(0, keepdims=True)),
        (node("y", "softmax", "net.logits", axis=0), lambda y, k: np.exp(y) / np.exp(y).sum(0)),
        (node("y", "reshape", "net.logits", shape=[1, -1]), lambda y, k: y.reshape(1, -1)),
        (node("y", "elementwise", {"a": "net.logits", "b": "k"}, operation="MUL"), lambda y, k: y * k),
    ],
)
def test_a_node_that_works_across_the_batch_gets_all_of_it(own, count, last, of_logits):
    model = own.graph(graph(CROPS, NAMES, last, y="y.output", logits="net.logits"), ["frame", "boxes", "k"])
    outputs = model.run({"frame": FRAME, "boxes": BOXES[:count], "k": noise(count, 1)})
    np.testing.assert_allclose(
        outputs["y"].array, of_logits(outputs["logits"].array, noise(count, 1)), 1e-5, strict=True
    )
