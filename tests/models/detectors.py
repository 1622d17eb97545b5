"""Small detectors and classifiers of each kind, whose answers are known."""

import json

import numpy as np
import onnx

from tests.models.making import Onnx

SIDE, CELLS, LABELS = 64, 8 * 8 + 4 * 4 + 2 * 2, ["ant", "bee", "cat"]
# x1, y1, x2, y2 in the network's input, a score and a class. The second overlaps the first, and so does the third.
OBJECTS = np.float32(
    [[8, 20, 24, 36, 0.9, 2], [9, 20, 25, 36, 0.8, 2], [8, 21, 24, 37, 0.6, 0], [40, 24, 72, 40, 0.1, 1]]
)
LETTERBOX = {"fit": "LETTERBOX", "stddev": 255}


def candidates(count):
    """Centres and sizes, and a score for each class."""
    boxes, scores = np.zeros((count, 4), np.float32), np.zeros((count, len(LABELS)), np.float32)
    low, high, found = OBJECTS[:, :2], OBJECTS[:, 2:4], np.arange(len(OBJECTS))
    boxes[found] = np.hstack([(low + high) / 2, high - low])
    scores[found, OBJECTS[:, 5].astype(int)] = OBJECTS[:, 4]
    return boxes, scores


def outputs_of(head):
    boxes, scores = candidates(3 * CELLS if head == "yolov5" else CELLS)
    half, once = np.full((len(boxes), 1), 0.95, np.float32), [0, 2, 3]
    match head:
        case "yolo":
            return {"y": np.hstack([boxes, scores]).T}
        case "yolo_end_to_end":
            return {"y": np.vstack([OBJECTS[once], np.zeros((7, 6))])}
        case "yolov5":
            return {"y": np.hstack([boxes, half, scores / half])}
        case "yolox":  # The objects belong to the first cells of the top row.
            boxes[:4] = np.hstack([boxes[:4, :2] / 8 - [[n, 0] for n in range(4)], np.log(boxes[:4, 2:] / 8)])
            return {"y": np.hstack([boxes, half, scores / half])}
        case "ssd":
            found = {
                "boxes": OBJECTS[once][:, [1, 0, 3, 2]] / SIDE,
                "scores": OBJECTS[once, 4],
                "classes": OBJECTS[once, 5],
            }
            return {f"detection_{name}": y for name, y in found.items()}
    shares = np.hstack([scores, 1 - scores.sum(1, keepdims=True)])[once]
    return {"pred_boxes": boxes[once] / SIDE, "logits": np.log(shares + 1e-9)}


def save_detector(path, head, metadata=None, factor=1.0):
    """Its outputs pass through the input's mean, so that they are not folded away."""
    m, names = Onnx(images=[1, 3, SIDE, SIDE]), []
    one = m("Add", m("Mul", m("ReduceMean", "images", keepdims=0), 0.0), factor)
    for name, y in outputs_of(head).items():
        m("Mul", np.float32(y)[None], one)
        m.nodes[-1].output[0] = name
        names.append(name)
    return with_metadata(m.save(path, *names), metadata)


def save_classifier(path, last=None, metadata=None, size=SIDE, output="logits"):
    """The scores of its three classes are the means of red, green and blue."""
    m = Onnx(pixel_values=[1, 3, size, size])
    y = m("Flatten", m("GlobalAveragePool", "pixel_values"))
    y = last(m, y) if last else y
    m.nodes[-1].output[0] = output
    return with_metadata(m.save(path, output), metadata)


def with_metadata(path, metadata):
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in (metadata or {}).items()})
    onnx.save(model, path)
    return path


def as_ultralytics(task="detect", names=LABELS, **more):
    return {"task": task, "stride": 32, "imgsz": [SIDE, SIDE], "names": dict(enumerate(names))} | more


def save_task(path, model, task="detection", **fields):
    path.write_text(json.dumps({"version": 1, "task": task, "model": model} | fields))
    return path
