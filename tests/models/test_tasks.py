"""From a model's files to labelled answers."""

import json
import zipfile

import numpy as np
import pytest

from engine.importers.documents import read_labels
from engine.runtime.tasks.answers import Answers
from schemas import OpserveError, Tensor
from schemas.task import Head
from tests.models import detectors
from tests.models.detectors import LABELS, LETTERBOX, SIDE, as_ultralytics, save_classifier, save_detector, save_task
from tests.models.making import TfLite

FRAME = np.full((100, 200, 3), [255, 51, 0], np.uint8)
# The frame is 64 × 32 in the input, and starts 16 down.
FOUND = [("cat", 0.9, [25, 12.5, 75, 62.5]), ("ant", 0.6, [25, 15.625, 75, 65.625])]


def answers(model, frame=FRAME):
    return Answers.of(model.run({"frame": frame}), model.labels)


def assert_found(got, want):
    assert [got.label(index) for index in range(len(got.scores))] == [label for label, _, _ in want]
    np.testing.assert_allclose(got.scores, [score for _, score, _ in want], 1e-5)
    np.testing.assert_allclose(got.boxes, [box for _, _, box in want], 0, 1e-3)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


@pytest.mark.parametrize("head", [head for head in Head if head is not Head.DETR_END_TO_END])
def test_each_head_gives_boxes_in_the_frame(engine, tmp_path, head):
    save_detector(tmp_path / "net.onnx", head)
    stated = {"head": head} if head is Head.YOLOX else {}
    task = save_task(tmp_path / "t.json", "net", labels=LABELS, preprocess=LETTERBOX, **stated)
    assert_found(answers(engine.load(task)), FOUND)


def test_boxes_stay_within_the_frame_and_thresholds_hold(cpu, tmp_path):
    save_detector(tmp_path / "net.onnx", "yolo")
    how = {"labels": LABELS, "preprocess": LETTERBOX, "score_threshold": 0.05}
    got = answers(cpu.load(save_task(tmp_path / "t.json", "net", only=["bee"], **how)))
    assert_found(got, [("bee", 0.1, [125, 25, 200, 75])])
    assert len(answers(cpu.load(save_task(tmp_path / "t.json", "net", iou_threshold=0.95, **how))).scores) == 4


@pytest.mark.parametrize(
    ("head", "fields", "field", "saying"),
    [
        ("yolox", {"labels": LABELS}, "head", "could be yolov5 or yolox"),
        ("yolo", {"labels": [*LABELS, "dog"]}, "head", r"\[1, 7, 84\], for 4 labels, fit no head"),
        ("yolo", {"head": "ssd"}, "head", "does not give"),
        ("yolo", {"head": "yolov9"}, "head", "yolo_end_to_end"),
        ("yolo", {"labels": "missing.txt"}, "labels", "cannot be read"),
        ("yolo", {"labels": "../other.txt"}, "labels", "outside"),
        ("yolo", {"labels": LABELS, "only": ["dog"]}, "only", "no label is 'dog'"),
        ("yolo", {"preprocess": {"width": 32}}, "preprocess.width", "takes 64"),
        ("yolo", {"preprocess": {"fitt": 1}}, "preprocess.fitt", "fitt"),
        ("yolo", {"task": "classification"}, "labels", "a score for each class"),
        ("yolo", {"model": "other"}, "model", "no model is named"),
        ("yolo", {"model": "t"}, "model", "node of itself"),
    ],
)
def test_a_task_that_is_not_certain_says_why(cpu, tmp_path, head, fields, field, saying):
    save_detector(tmp_path / "net.onnx", head)
    with pytest.raises(OpserveError, match=saying) as refusal:
        cpu.load(save_task(tmp_path / "t.json", **{"model": "net"} | fields))
    assert refusal.value.field == field


@pytest.mark.parametrize(("head", "more"), [("yolo", {}), ("yolo_end_to_end", {"end2end": True})])
def test_an_ultralytics_export_needs_no_task_file(cpu, tmp_path, head, more):
    assert_found(answers(cpu.load_task(save_detector(tmp_path / "m.onnx", head, as_ultralytics(**more)))), FOUND)


def test_a_task_file_overrules_only_what_it_states(cpu, tmp_path):
    save_detector(tmp_path / "net.onnx", "yolo", as_ultralytics())
    assert_found(answers(cpu.load(save_task(tmp_path / "t.json", "net", score_threshold=0.7))), FOUND[:1])


@pytest.mark.parametrize(
    ("metadata", "saying"),
    [
        (None, "neither how its input is scaled"),
        (as_ultralytics("obb"), "'obb'"),
        (as_ultralytics() | {"names": "{"}, "literal"),
    ],
)
def test_a_model_with_no_task_says_why(cpu, tmp_path, metadata, saying):
    with pytest.raises(OpserveError, match=saying):
        cpu.load_task(save_detector(tmp_path / "m.onnx", "yolo", metadata))


@pytest.mark.parametrize(
    ("unit", "step", "metadata"), [(SIDE, None, True), (SIDE, 1 / 110, True), (SIDE, None, False), (1, None, False)]
)
def test_the_boxes_of_a_tflite_yolo_may_be_shares(cpu, tmp_path, unit, step, metadata):
    m, table = TfLite(step), detectors.outputs_of("yolo")["y"][None].copy()
    table[:, :4] /= unit
    least = m("REDUCE_MIN", m.input(np.ones((1, SIDE, SIDE, 3), np.float32)), [1, 2, 3], options="Reducer")
    path = m.save(tmp_path / "net.tflite", m("ADD", table, m("SUB", least, least, options="Sub"), options="Add"))
    if metadata:
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("metadata.json", json.dumps(as_ultralytics()))
    else:
        path = save_task(tmp_path / "t.json", "net", labels=LABELS, preprocess=LETTERBOX)
    got = answers(cpu.load_task(path))
    assert got.classes.tolist() == [2, 0]
    np.testing.assert_allclose(got.boxes, [box for _, _, box in FOUND], 0, 1.5 if step else 1e-3)


def spelt_out(m, y):
    powers = m("Exp", y)
    return m("Div", powers, m("ReduceSum", powers, [1]))


@pytest.mark.parametrize("last", [None, lambda m, y: m("Softmax", y), lambda m, y: m("LogSoftmax", y), spelt_out])
def test_confidences_are_probabilities_however_the_model_ends(engine, tmp_path, last):
    got = answers(engine.load_task(save_classifier(tmp_path / "m.onnx", last, as_ultralytics("classify"))))
    np.testing.assert_allclose(got.scores, softmax(np.array([1, 0.2, 0])), 1e-4)


def test_a_camera_frame_is_taken_as_video(cpu, tmp_path):
    model = cpu.load_task(save_classifier(tmp_path / "m.onnx", metadata=as_ultralytics("classify")))
    frame = cpu.run(
        "color_convert", {"input": Tensor(FRAME, format="RGB888")}, {"format": "NV12", "color_range": "LIMITED"}
    )
    np.testing.assert_allclose(answers(model, frame["output"]).scores, softmax(np.array([1, 0.2, 0])), 0.01)


@pytest.mark.parametrize("place", ["model.onnx", "onnx/model.onnx"])
@pytest.mark.parametrize(
    ("processor", "logits"),
    [
        ({"size": 64, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}, [1, -0.6, -1]),
        (
            {"size": {"shortest_edge": 80}, "do_center_crop": True, "crop_size": 64, "do_flip_channel_order": True},
            [0, 0.2, 1],
        ),
        ({"size": {"height": 64, "width": 64}, "rescale_factor": 0.01, "do_normalize": False}, [2.55, 0.51, 0]),
    ],
)
def test_a_hugging_face_folder(cpu, tmp_path, place, processor, logits):
    (tmp_path / "onnx").mkdir()
    save_classifier(tmp_path / place, size="free")
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate(LABELS))}))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    got = answers(cpu.load_task(tmp_path))
    assert got.labels == tuple(LABELS)
    np.testing.assert_allclose(got.scores, softmax(np.array(logits)), 1e-4)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor | {"do_thumbnail": True}))
    with pytest.raises(OpserveError, match="do_thumbnail"):
        cpu.load_task(tmp_path)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (b"\xef\xbb\xbfperson\r\ntraffic light \r\n\r\n", ["person", "traffic light"]),
        (b"0  person\n2\ttraffic light\n", ["person", "1", "traffic light"]),
        (b"0: a\n1:b", ["a", "b"]),
        (b"50 km/h\n30 km/h", ["50 km/h", "30 km/h"]),
        (b"0\n1\n\n3", ["0", "1", "2", "3"]),
        (b"\nb\nc", ["0", "b", "c"]),
    ],
)
def test_label_files(text, labels):
    assert read_labels(text, "labels.txt") == tuple(labels)


@pytest.mark.parametrize("text", ["é".encode("latin-1"), "cat".encode("utf-16"), b" \n"])
def test_a_label_file_that_cannot_be_read_is_named(text):
    with pytest.raises(OpserveError, match=r"labels\.txt"):
        read_labels(text, "labels.txt")
