"""The outputs of a detector or of a classifier, as a list of labelled answers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from engine.operators.common.results import exact_values
from engine.runtime.model import Model
from schemas import InvalidRequestError, Tensor, UnsupportedError
from schemas.values import Array


class Answers(NamedTuple):
    scores: Array
    classes: Array
    boxes: Array | None
    """[N, 4], if they are a detector's."""
    labels: tuple[str, ...]

    @staticmethod
    def outputs_of(model: Model) -> list[str]:
        return [name for name in ("boxes", "scores", "classes") if name in model.outputs]

    @classmethod
    def of(cls, outputs: Mapping[str, Any], labels: tuple[str, ...]) -> "Answers":
        if not all(isinstance(y, Tensor) for y in outputs.values()):
            raise UnsupportedError("a detector's outputs must be tensors")
        scores = exact_values(outputs["scores"]).ravel()
        if "boxes" not in outputs:
            return cls(scores, np.arange(len(scores)), None, labels)
        boxes = exact_values(outputs["boxes"]).ravel()
        classes = exact_values(outputs["classes"]).ravel() if "classes" in outputs else np.zeros(len(scores))
        if (len(boxes), len(classes)) != (4 * len(scores), len(scores)):
            raise InvalidRequestError(f"the detector gave {len(scores)} scores, and not a box and a class for each")
        return cls(scores, classes, boxes.reshape(-1, 4), labels)

    def best_first(self, least: float) -> Array:
        """The places of those with at least this score."""
        order = np.argsort(-self.scores, kind="stable")
        return order[self.scores[order] >= least]

    def label(self, index: int) -> str:
        number = self.classes[index]
        return self.labels[int(number)] if 0 <= number < len(self.labels) else f"{number:g}"
