"""`opserve compare` on a folder of photos: how often two models, precisions or back ends give the same answers."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

import numpy as np
from rich.console import Console
from rich.progress import track

from engine import Engine, Model
from engine.runtime.tasks.answers import Answers
from schemas import InvalidRequestError, OpserveError, Tensor, UnsupportedError
from schemas.errors import quote
from schemas.options import BackendName, Precision
from schemas.values import Array
from service.core.settings import Settings
from service.wire.body import Body
from service.wire.files import decoding_for, read_file

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")
_LEAST_SCORE, _LEAST_OVERLAP = 0.4, 0.5
"""Each box of this score must overlap one of the other side's that has its label, whatever that one's score."""
_MOST_NAMED = 10


@dataclass
class _Side:
    title: str
    model: Model
    backend: str | None = None
    precision: str | None = None
    ran_in: set[str] = field(default_factory=set)
    seconds: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, engine: Engine, model: Model, stated: str) -> "_Side":
        if stated.upper() in list(Precision):
            return cls(stated.upper(), model, precision=stated)
        if stated.lower() in list(BackendName):
            return cls(stated.lower(), model, backend=stated)
        return cls(stated, _with_answers(engine, Path(stated)))

    def answers(self, body: Body, settings: Settings) -> Answers:
        ((name, spec),) = self.model.inputs.items()
        frame: Tensor = read_file(body, settings, decoding_for(spec) or "RGB888").load(body)
        start, wanted = perf_counter(), Answers.outputs_of(self.model)
        outputs = self.model.run({name: frame}, outputs=wanted, backend=self.backend, precision=self.precision)
        self.seconds.append(perf_counter() - start)
        self.ran_in.add(f"{outputs.backend} in {outputs.precision}")
        return Answers.of(outputs, self.model.labels)


def print_agreement(settings: Settings, path: Path, folder: Path, stated: list[str]) -> bool:
    """Whether they agree on every photo. Each of `stated` is a model, a precision or a back end."""
    engine = settings.engine()
    model = _with_answers(engine, path)
    sides = [_Side.of(engine, model, side) for side in stated or list(Precision)[::-1]]
    first, second = [_Side(str(path), model), *sides][-2:]
    if ("boxes" in first.model.outputs) != ("boxes" in second.model.outputs):
        raise InvalidRequestError("one is a detector and the other a classifier, so their answers cannot agree")

    photos = sorted(x for x in folder.rglob("*") if x.suffix.lower() in _SUFFIXES and x.is_file() and x.name[0] != ".")
    differing, gaps, compared, answered = list[Path](), [0.0], 0, 0
    for photo in track(photos, "Comparing", console=Console(stderr=True), transient=True):
        try:
            body = Body(memoryview(photo.read_bytes()))
            if not body.is_picture:
                raise InvalidRequestError("it is not a picture")
            ours, theirs = (side.answers(body, settings) for side in (first, second))
        except (OpserveError, OSError) as error:
            print(f"{photo} is left out: {error}")
            continue
        found = [*_score_gaps(ours, theirs), *_score_gaps(theirs, ours)]
        compared, answered, gaps = (
            compared + 1,
            answered + bool(found),
            gaps + [gap for gap in found if gap is not None],
        )
        differing += [photo] * (None in found)
    if not compared:
        raise InvalidRequestError(f"{quote(str(folder))} has no picture that both can take")

    for side in first, second:
        print(
            f"{side.title}: {', '.join(sorted(side.ran_in))}, {1000 * statistics.median(side.seconds):.1f} ms a photo"
        )
    if first.precision != second.precision and first.ran_in == second.ran_in:
        print("This device has no half arithmetic, so both ran in F32.")
    what, agreeing = "boxes" if "boxes" in model.outputs else "top class", compared - len(differing)
    print(f"They agree on the {what} in {agreeing} of {compared} photos ({agreeing / compared:.1%}).")
    if answered < compared:
        print(f"In {compared - answered} of those, neither found anything.")
    print(f"Where they agree, a score differs by at most {max(gaps):.4f}.")
    for photo in differing[:_MOST_NAMED]:
        print(f"They differ on {photo}")
    return not differing


def _with_answers(engine: Engine, path: Path) -> Model:
    model = engine.load_task(path)
    if len(model.inputs) != 1 or "scores" not in model.outputs:
        raise UnsupportedError(f"expected a detector or a classifier, and {quote(path.name)} has no task")
    return model


def _score_gaps(ours: Answers, theirs: Answers) -> list[float | None]:
    """For each of our answers that counts, how far its score is from theirs, or None if they lack that answer."""
    if ours.boxes is None or theirs.boxes is None:
        own, other = int(ours.scores.argmax()), int(theirs.scores.argmax())
        return [abs(ours.scores[own] - theirs.scores[other]) if _is_same(ours, own, theirs, other) else None]
    gaps: list[float | None] = []
    for own in ours.best_first(_LEAST_SCORE):
        near = np.flatnonzero(overlaps(ours.boxes[own], theirs.boxes) >= _LEAST_OVERLAP).tolist()
        found = (abs(ours.scores[own] - theirs.scores[other]) for other in near if _is_same(ours, own, theirs, other))
        gaps.append(min(found, default=None))
    return gaps


def _is_same(ours: Answers, own: int, theirs: Answers, other: int) -> bool:
    if ours.labels and theirs.labels:
        return ours.label(own) == theirs.label(other)
    return bool(ours.classes[own] == theirs.classes[other])


def overlaps(box: Array, others: Array) -> Array:
    """Boxes of no area overlap if they are equal."""
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared
    return np.where((others == box).all(1), 1, shared / np.maximum(union, 1e-9))
