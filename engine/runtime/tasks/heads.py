"""The forms in which detectors give their candidates, and the nodes that take each to `decode_boxes`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from engine.runtime.tasks.assembly import Assembly
from schemas import BoxFormat, DataType, InvalidRequestError, TensorInfo, UnsupportedError
from schemas.errors import one_of, shorten
from schemas.task import Head
from schemas.values import Array

SUPPRESSING = (Head.YOLO, Head.YOLOV5, Head.YOLOX)
"""The others give each object once."""
IN_SHARES = (Head.SSD, Head.DETR, Head.DETR_END_TO_END)
_STRIDES = (8, 16, 32)
_TENSORFLOW = ("detection_boxes", "detection_classes", "detection_scores")


class Results(NamedTuple):
    """What a model gives for one picture."""

    infos: Mapping[str, TensorInfo]
    detections: tuple[str, ...]
    """As in `FileNotes`."""
    size: tuple[int, int]
    """The height and the width of its input."""
    classes: int
    """How many labels there are, or 0."""

    @property
    def tables(self) -> list[str]:
        return [name for name, y in self.infos.items() if y.rank == 3 and y.shape[0] == 1]

    @property
    def described(self) -> str:
        shapes = shorten(", ".join(str(list(y.shape)) for y in self.infos.values()))
        return f"{shapes}, for {self.classes} labels" if self.classes else shapes


class Candidates(NamedTuple):
    inputs: dict[str, str]
    """Those of `decode_boxes`."""
    box_format: BoxFormat


def choose_head(stated: Head | None, results: Results) -> Head:
    if stated:
        if not tensors_of(stated, results, is_stated=True):
            raise InvalidRequestError(f"a {stated} head does not give {results.described}", "head")
        return stated
    fitting = [head for head in Head if tensors_of(head, results, is_stated=False)]
    if len(fitting) != 1:
        could = f"could be {one_of(fitting)}; name one" if fitting else "fit no head that opserve knows"
        raise UnsupportedError(f"the model's outputs, {results.described}, {could}", "head")
    return fitting[0]


def tensors_of(head: Head, results: Results, is_stated: bool) -> tuple[str, ...]:
    """The tensors that hold such a head's candidates, or none if the model cannot have that head."""
    infos, tables, classes = results.infos, results.tables, results.classes
    if head is Head.SSD:
        by_name = tuple(name for wanted in _TENSORFLOW for name in infos if name.partition(":")[0] == wanted)
        return results.detections or (by_name if len(by_name) == len(_TENSORFLOW) else ())
    if head is Head.DETR and len(tables) > 1:
        is_named = {"pred_boxes", "logits"} <= set(tables)
        pair = ["pred_boxes", "logits"] if is_named else sorted(tables, key=lambda name: infos[name].shape[2] != 4)
        shapes = [infos[name].shape for name in pair]
        if len(pair) != 2 or shapes[0] != (*shapes[1][:2], 4) or (classes and shapes[1][2] - classes not in (0, 1)):
            return ()
        is_sure = is_named or (shapes[1][2] != 4 and (is_stated or shapes[1][2] == classes + 1 > 1))
        return tuple(pair) if is_sure else ()
    if len(tables) != 1 or (
        len(infos) > 1 and not is_stated and any(y.rank < 4 for name, y in infos.items() if name not in tables)
    ):
        return ()
    _, rows, columns = infos[tables[0]].shape
    cells = len(_grid(results.size))
    fits = {
        # Masks or key points may follow the classes.
        Head.YOLO: rows == 4 + classes or (rows > 4 + classes and (is_stated or (not classes and rows < columns))),
        Head.YOLO_END_TO_END: columns == 6 or (is_stated and 6 < columns < rows),
        Head.YOLOV5: _has_columns(columns, 5, classes) and (is_stated or rows >= cells),
        Head.YOLOX: _has_columns(columns, 5, classes) and rows == cells,
        Head.DETR: is_stated and _has_columns(columns, 4, classes),
        Head.DETR_END_TO_END: is_stated and columns == 6,
    }
    return tuple(tables) if fits[head] else ()


def _has_columns(columns: int, leading: int, classes: int) -> bool:
    return columns == leading + classes if classes else columns > leading


def add_candidates(a: Assembly, head: Head, results: Results) -> Candidates:
    names = tensors_of(head, results, is_stated=True)
    x, *others = (a.real(name, results.infos[name]) for name in names)
    shape = results.infos[names[-1]].shape
    if head is Head.SSD:
        return Candidates({"boxes": x, "classes": others[0], "scores": others[1]}, BoxFormat.CORNERS_YX)
    if head in (Head.YOLO_END_TO_END, Head.DETR_END_TO_END):
        box_format = BoxFormat.CORNERS if head is Head.YOLO_END_TO_END else BoxFormat.CENTER_SIZE
        return Candidates({"boxes": x, "scores": a.part(x, 2, 4, 5), "classes": a.part(x, 2, 5, 6)}, box_format)
    if head is Head.DETR:
        if not others:
            scores = a.part(x, 2, 4, shape[2])
        elif shape[2] == results.classes:
            scores = a("activation", others[0], function="LOGISTIC")
        else:  # The last class means that there is no object.
            scores = a.part(a("softmax", others[0]), 2, 0, -1)
        return Candidates({"boxes": x, "scores": scores}, BoxFormat.CENTER_SIZE)
    if head is Head.YOLO:
        boxes = a("permute", a.part(x, 1, 0, 4), permutation=[0, 2, 1])
        scores, classes = _best(a, a.part(x, 1, 4, 4 + results.classes if results.classes else shape[1]), 1)
        return Candidates({"boxes": boxes, "scores": scores, "classes": classes}, BoxFormat.CENTER_SIZE)
    scores, classes = _best(a, a.part(x, 2, 5, shape[2]), 2)
    objectness = a("reshape", a.part(x, 2, 4, 5), shape=[1, -1])
    inputs = {
        "boxes": x,
        "scores": a("elementwise", {"a": scores, "b": objectness}, operation="MUL"),
        "classes": classes,
    }
    if head is Head.YOLOV5:
        return Candidates(inputs, BoxFormat.CENTER_SIZE)
    anchors = a.constant("anchors", _grid(results.size), DataType.F32)
    return Candidates(inputs | {"anchors": anchors}, BoxFormat.CENTER_LOG_SIZE)


def _best(a: Assembly, scores: str, axis: int) -> list[str]:
    return [a("reduce", scores, operation=operation, axes=[axis], keep_dims=False) for operation in ("MAX", "ARG_MAX")]


def _grid(size: tuple[int, int]) -> Array:
    """YOLOX's anchors: a square of one stride around the top left corner of each cell."""
    grids = []
    for stride in _STRIDES:
        y, x = np.indices((size[0] // stride, size[1] // stride)).reshape(2, -1)
        grids.append(stride * np.column_stack([x - 0.5, y - 0.5, x + 0.5, y + 0.5]))
    return np.concatenate(grids)
