"""What a TFLite file tells of itself. The slots are those of `metadata_schema.fbs`."""

from typing import Any

import numpy as np

from engine.graph.network import FileNotes
from engine.importers.documents import read_labels
from engine.importers.tflite.attachments import METADATA
from engine.importers.tflite.flatbuffer import DamageError, Table
from engine.runtime.tasks.pixels import PictureInput
from schemas import InvalidRequestError, UnsupportedError
from schemas.task import Head, TaskKind

_NORMALIZATION, _SCORE_CALIBRATION = 1, 2
_LABEL_FILES = (2, 3)
"""Labels of an axis, and of values."""


def settings_of(notes: FileNotes, picture: PictureInput) -> dict[str, Any] | None:
    try:
        graphs = Table.root(notes.attachments[METADATA]).tables(3) if METADATA in notes.attachments else []
        return _settings(notes, picture, *(graphs[0].tables(slot) if graphs else [] for slot in (2, 3)))
    except DamageError as error:
        raise InvalidRequestError(f"its metadata are damaged: {error}") from None


def _settings(
    notes: FileNotes, picture: PictureInput, inputs: list[Table], outputs: list[Table]
) -> dict[str, Any] | None:
    if not outputs and not notes.detections:
        return None
    if any(unit.integer(0, "B") == _SCORE_CALIBRATION for tensor in outputs for unit in tensor.tables(4)):
        raise UnsupportedError("its scores need a calibration, which opserve does not apply")
    named = [file.text(0) for tensor in outputs for file in tensor.tables(6) if file.integer(2, "b") in _LABEL_FILES]
    texts = [name for name in notes.attachments if name.endswith(".txt")]
    # The first is the model's own list, and any others translate it.
    name = next((name for name in named if name in notes.attachments), texts[0] if len(texts) == 1 else None)
    settings = {
        "labels": read_labels(notes.attachments[name], name) if name else (),
        "preprocess": _scaling(inputs, picture),
    }
    if notes.detections:
        return settings | {"task": TaskKind.DETECTION, "head": Head.SSD}
    if len(outputs) > 1 or not name:
        raise UnsupportedError(
            "its metadata describe neither a classifier with labels nor a detector that ends in TFLite's operator"
        )
    return settings | {"task": TaskKind.CLASSIFICATION}


def _scaling(inputs: list[Table], picture: PictureInput) -> dict[str, Any]:
    """An input of unsigned bytes takes the pixels as they are."""
    if picture.dtype == np.uint8:
        return {}
    for unit in inputs[0].tables(4) if inputs else ():
        if unit.integer(0, "B") == _NORMALIZATION and (options := unit.table(1)):
            return {field: options.array(slot, np.float32).tolist() for slot, field in enumerate(("mean", "stddev"))}
    if picture.dtype.kind == "f":
        raise UnsupportedError("it does not say how its input is scaled")
    return {}
