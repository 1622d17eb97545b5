"""A model with the graphs that make labelled answers of it."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from engine.graph.network import Network
from engine.operators.common.results import exact_values
from engine.program.traits import Trait
from engine.runtime.model import Model
from engine.runtime.planner import Planner
from engine.runtime.tasks import heads
from engine.runtime.tasks.assembly import FRAME, Assembly
from engine.runtime.tasks.pixels import PictureInput
from schemas import DataType, Fit, Format, InputSpec, InvalidRequestError, TensorInfo, UnsupportedError
from schemas.descriptors.color import CONVERTIBLE
from schemas.errors import quote
from schemas.task import Head, TaskKind, TaskSettings

USUAL_SCORE = 0.25
_FAINT_SCORE = 1e-6
_USUAL_OVERLAP = 0.45
_GREATEST_SHARE = 4
"""Boxes reach a little past the picture. With no coordinate over this, they are not in pixels."""
_FRAMES = InputSpec(data_type=DataType.U8, format=(Format.RGB888, *CONVERTIBLE))
_KEEPING_VALUES = ("retag", "reshape", "permute", "slice", "cast", "quantize", "dequantize")


class Task:
    """`model` takes a `frame` in any format. A detector's gives `boxes`, `scores` and `classes`, and a classifier's
    gives `scores`, a probability for each of its `labels`.
    """

    def __init__(self, network: Network, settings: TaskSettings, planner: Planner) -> None:
        self.kind, self.labels = settings.task, settings.labels
        self.picture = PictureInput.of(network)
        self.preprocess = self.picture.descriptor(settings.preprocess)
        self._network, self._settings, self._planner = network, settings, planner
        self.without_preprocessing = lru_cache(4)(self._without_preprocessing)

        a = self._up_to_the_model()
        detections = network.notes.detections if network.notes else ()
        tensors = {name: f"network.{name}" for name in (*network.outputs, *detections)}
        bare = Model(a.network(tensors | {"": "pixels.output"}), planner)
        self._sample = {FRAME: np.full((self.preprocess.height, self.preprocess.width, 3), 114, np.uint8)}
        infos = dict(bare.estimate(self._sample).tensors)
        self._results = heads.Results(infos, detections, self._size_of(infos.pop("")), len(self.labels))
        if self.kind is TaskKind.CLASSIFICATION:
            self.model = self._classifier(a)
        else:
            self._head = heads.choose_head(settings.head, self._results)
            self._in_shares = self._gives_shares(bare) if settings.in_shares is None else settings.in_shares
            self._least = USUAL_SCORE if settings.score_threshold is None else settings.score_threshold
            self.model = self._detector(self._least)
        self.model.estimate(self._sample)

    def down_to(self, score: float) -> Model:
        """A detector that gives all boxes of this score, unless the task states a threshold of its own."""
        return self._sensitive if score < USUAL_SCORE and self._settings.score_threshold is None else self.model

    @cached_property
    def _sensitive(self) -> Model:
        return self._detector(_FAINT_SCORE)

    def _without_preprocessing(self, x: TensorInfo) -> Model:
        """A detector that takes the network's own input as its `frame`, and gives boxes as shares of that."""
        a, (height, width) = Assembly(self._network, InputSpec()), self._size_of(x)
        a.run_model(FRAME)
        results = self._results._replace(size=(height, width)) if self._head is not Head.YOLOX else self._results
        return self._decoded(a, results, {}, self._least, scale=(1, 1) if self._in_shares else (1 / width, 1 / height))

    def _size_of(self, x: TensorInfo) -> tuple[int, int]:
        if x.rank != 4 or not x.size:
            raise InvalidRequestError(f"expected a batch of one picture, got {list(x.shape)}", "shape")
        return (x.shape[2], x.shape[3]) if self.picture.layout == "NCHW" else (x.shape[1], x.shape[2])

    def _up_to_the_model(self) -> Assembly:
        a = Assembly(self._network, _FRAMES)
        a.run_model(a("preprocess", FRAME, "pixels", **self.preprocess.model_dump(exclude_unset=True)))
        return a

    def _gives_shares(self, bare: Model) -> bool:
        """Some tools write YOLO's boxes as shares in TFLite files, and some do not. One run tells."""
        if self._head not in (Head.YOLO, Head.YOLOV5) or not (self._network.notes and self._network.notes.is_tflite):
            return self._head in heads.IN_SHARES
        (name,) = self._results.tables
        table = exact_values(bare.run(self._sample)[name])[0]
        return bool(abs(table[:4] if self._head is Head.YOLO else table[:, :4]).max() <= _GREATEST_SHARE)

    def _detector(self, least: float) -> Model:
        a, how, mapping = self._up_to_the_model(), self.preprocess, {"size": "pixels.size"}
        if self._in_shares and how.fit is Fit.BOUNDED and not how.region:
            return self._decoded(a, self._results, mapping, least, in_shares=True)
        if (self._in_shares or self._head is Head.YOLOX) and (how.fit is Fit.BOUNDED or how.padding_multiple):
            raise UnsupportedError(f"this {self._head} head needs an input of one size", "preprocess")
        scale = (how.width, how.height) if self._in_shares else (1, 1)
        return self._decoded(a, self._results, mapping | {"transform": "pixels.transform"}, least, scale=scale)

    def _decoded(
        self, a: Assembly, results: heads.Results, mapping: dict[str, str], least: float, **units: Any
    ) -> Model:
        settings, (inputs, box_format) = self._settings, heads.add_candidates(a, self._head, results)
        if unknown := set(settings.only) - set(self.labels):
            raise InvalidRequestError(f"no label is {quote(min(unknown))}", "only")
        usual_overlap = _USUAL_OVERLAP if self._head in heads.SUPPRESSING else 1
        a(
            "decode_boxes",
            inputs | mapping,
            "found",
            box_format=box_format,
            score_threshold=max(least, _FAINT_SCORE),  # Lists of a fixed length end in scores of 0.
            iou_threshold=usual_overlap if settings.iou_threshold is None else settings.iou_threshold,
            max_output_size=settings.max_detections,
            only_classes=[number for number, label in enumerate(self.labels) if label in settings.only],
            **units,
        )
        return Model(
            a.network({name: f"found.{name}" for name in ("boxes", "scores", "classes")}, self.labels), self._planner
        )

    def _classifier(self, a: Assembly) -> Model:
        infos = self._results.infos
        rows = [name for name, y in infos.items() if y.size == max(y.shape, default=0)]
        names = ["logits"] if "logits" in rows else [name for name in rows if len(self.labels) in (0, infos[name].size)]
        if len(names) != 1 or len(self.labels) not in (0, infos[names[0]].size):
            raise UnsupportedError(
                f"expected one output with a score for each class, got {self._results.described}", "labels"
            )
        info = infos[names[0]]
        scores = a("reshape", a.real(names[0], info), shape=[1, -1])
        if self._gives_probabilities(names[0]):
            if info.data_type is DataType.U8:  # With no scale, as old converters wrote them.
                scores = a("activation", scores, function="LINEAR", a=1 / 256, b=0)
        elif self._settings.multi_label or info.size == 1:
            scores = a("activation", scores, function="LOGISTIC")
        else:
            scores = a("softmax", scores)
        return Model(a.network({"scores": scores}, self.labels), self._planner)

    def _gives_probabilities(self, output: str) -> bool:
        """Whether the last arithmetic is a softmax, a logistic function, or a division by something computed."""
        model = Model(self._up_to_the_model().network({"": f"network.{output}"}), self._planner)
        frame = TensorInfo(data_type=DataType.U8, shape=self._sample[FRAME].shape)
        program = model.partitions({FRAME: frame}, backend="reference")[-1][1].traced.program
        makers, value = (
            {y: node for node in program.nodes for y in node.outputs.values()},
            next(iter(program.outputs.values())),
        )
        while (node := makers.get(value)) and node.operator.name in _KEEPING_VALUES:
            value = node.inputs["input"]
        if node is None or Trait.POINTWISE not in node.operator.traits:
            return node is not None and node.operator.name == "softmax"
        if node.operator.name == "activation":
            return bool(node.descriptor.function == "LOGISTIC")
        total = makers.get(node.inputs.get("b", value))
        is_division = getattr(node.descriptor, "operation", None) == "DIV" and total is not None
        return bool(is_division and total and total.operator.name == "reduce" and total.descriptor.operation == "SUM")
