"""Gathers a task's settings: those that the model's own files tell, and those of a task file over them."""

from contextlib import suppress
from typing import Any

from engine.graph.network import Network
from engine.runtime.tasks import hugging_face, ultralytics
from engine.runtime.tasks.pixels import PictureInput
from schemas import OpserveError, UnsupportedError
from schemas.task import TaskFile, TaskSettings

_WITH_THE_FIT = ("crop_fraction", "padding_multiple")


def own_settings(network: Network) -> TaskSettings:
    notes, picture = network.notes, PictureInput.of(network)
    assert notes
    told = ultralytics.settings_of(notes, picture) or hugging_face.settings_of(notes, picture, network.outputs)
    if not told and notes.is_tflite:
        from engine.runtime.tasks import tflite_metadata  # It loads the importer.

        told = tflite_metadata.settings_of(notes, picture)
    if not told:
        raise UnsupportedError("it says neither how its input is scaled nor what its outputs mean")
    # All makers resize bytes. That rounding is part of what their networks have learnt.
    return TaskSettings.parse(told | {"preprocess": told["preprocess"] | {"round_pixels": True}})


def overruled(network: Network, file: TaskFile) -> TaskSettings:
    own: dict[str, Any] = {}
    with suppress(OpserveError):
        own = own_settings(network).model_dump(exclude_unset=True)
    stated = file.model_dump(exclude_unset=True, include=set(TaskSettings.model_fields))
    preprocess = own.get("preprocess", {})
    if str(file.preprocess.get("fit", preprocess.get("fit"))).upper() != str(preprocess.get("fit")):
        preprocess = {field: value for field, value in preprocess.items() if field not in _WITH_THE_FIT}
    return TaskSettings.parse(own | stated | {"preprocess": preprocess | file.preprocess})
