"""What an export of Ultralytics tells of itself."""

import ast
from typing import Any

from engine.graph.network import FileNotes
from engine.importers.documents import labels_by_number, read_json
from engine.runtime.tasks.pixels import PictureInput
from schemas import InvalidRequestError, UnsupportedError
from schemas.errors import quote
from schemas.task import Head, TaskKind

_WITH_BOXES = ("detect", "segment", "pose")
_LONGEST_LITERAL = 1 << 20


def metadata_of(notes: FileNotes) -> dict[str, Any]:
    """Its TFLite files hold the same as JSON, and older ones as a Python literal."""
    for name, contents in notes.attachments.items():
        if name.endswith(("metadata.json", "meta.txt")):
            stated = (
                read_json(contents) if name.endswith(".json") else _literal(contents.decode(errors="replace"), name)
            )
            return stated if isinstance(stated, dict) else {}
    return notes.metadata


def settings_of(notes: FileNotes, picture: PictureInput) -> dict[str, Any] | None:
    stated = metadata_of(notes)
    if "names" not in stated or not stated.keys() & {"task", "stride"}:
        return None
    names, size, arguments = (_literal(stated.get(field), field) for field in ("names", "imgsz", "args"))
    if not isinstance(names, dict | list):
        raise InvalidRequestError(f"expected a dict in the file's metadata, got {quote(names)}", "names")
    preprocess: dict[str, Any] = {"stddev": 255}
    if picture.is_free and isinstance(size, list | tuple):
        preprocess |= dict(zip(("height", "width"), size, strict=False))
    settings = {"labels": labels_by_number(names if isinstance(names, dict) else dict(enumerate(names)))}

    if (task := stated.get("task", "detect")) == "classify":
        preprocess |= {"fit": "CROP", "crop_fraction": 1, "antialias": True}
        return settings | {"task": TaskKind.CLASSIFICATION, "preprocess": preprocess}
    if task not in _WITH_BOXES:
        raise UnsupportedError(f"its task is {quote(task)}, which gives neither upright boxes nor classes")
    detector = settings | {"task": TaskKind.DETECTION, "preprocess": preprocess}
    is_end_to_end = str(stated.get("end2end")) == "True" or (isinstance(arguments, dict) and bool(arguments.get("nms")))
    if "rtdetr" in f"{stated.get('head')} {stated.get('description')}".lower().replace("-", ""):
        return detector | {"head": Head.DETR_END_TO_END if "head" in stated else Head.DETR}

    preprocess |= {"fit": "LETTERBOX", "pad_value": 114}
    if picture.is_free and "stride" in stated:
        preprocess["padding_multiple"] = _literal(stated["stride"], "stride")
    if is_end_to_end:
        return detector | {"head": Head.YOLO_END_TO_END, "in_shares": notes.is_tflite and picture.layout == "NHWC"}
    # The boxes of a segmenter or of a pose model come first, as a detector's do. YOLOv5 states no task.
    head = Head.YOLO if task != "detect" else None
    return detector | {"head": head, "in_shares": notes.is_tflite, "iou_threshold": 0.7 if "task" in stated else 0.45}


def _literal(text: Any, field: str) -> Any:
    if not isinstance(text, str):
        return text
    try:
        return ast.literal_eval(text[:_LONGEST_LITERAL])
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise InvalidRequestError(
            f"expected a Python literal in the file's metadata, got {quote(text)}", field
        ) from None
