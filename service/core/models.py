"""The jobs of graphs and models."""

import hashlib
import logging
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from traceback import format_exc
from typing import Any

from engine import Model, Outputs
from engine.runtime.cache import Cache
from engine.runtime.model import Layer
from schemas import (
    DataType,
    Graph,
    ModelUnavailableError,
    OpserveError,
    Tensor,
    TensorInfo,
    UnknownModelError,
    UnsupportedError,
)
from schemas.errors import one_of, quote
from schemas.options import Encoding
from service.core.errors import InternalError
from service.core.jobs import Job, Jobs, Tensors, Writer
from service.core.logs import log
from service.wire.body import Body
from service.wire.replies import FileType, Form, Reply, bytes_of, write_outputs
from service.wire.request import Request

_NODE_BYTES = 8 << 10


class Models:
    def __init__(self, jobs: Jobs) -> None:
        self.jobs, self.engine = jobs, jobs.engine
        self.names = self.engine.folder.names if self.engine.folder else []
        self.graphs: Cache[Model] = Cache(jobs.settings.max_model_bytes // 2)
        self.detector_is_broken = False
        self._troubles: dict[str, OpserveError] = {}
        self._loaded: set[str] = set()

    def load_all(self) -> None:
        """A model whose sizes are all fixed is planned too, so that no request waits for that."""
        for name in self.names:
            with self._noting_trouble(name):
                model = self.get(name)
                if (infos := _only_infos(model)) is not None:
                    self.jobs.check_limits(model.estimate(infos), Encoding.BINARY)
                    model.configure(infos)
                self._loaded.add(name)
                log(logging.INFO, "a model is loaded", model=name)
        try:
            if self.jobs.settings.detector:
                self.detector()
        except OpserveError as error:
            self.detector_is_broken = True
            log(logging.ERROR, "the detector cannot be served", detail=str(error))

    def get(self, name: str) -> Model:
        if trouble := self._troubles.get(name):
            raise trouble.within("")
        return self.engine.model(name)

    def detector(self, name: str | None = None) -> Model:
        """The one of this name, or else the one that the settings name, or else the only one."""
        if name is not None:
            return _as_detector(name, self.get(name))
        if name := self.jobs.settings.detector:
            try:
                return _as_detector(name, self.get(name))
            except (UnknownModelError, UnsupportedError) as error:
                raise ModelUnavailableError(f"OPSERVE_DETECTOR is wrong: {error}") from None
        broken = [name for name in self.names if self.trouble(name)]
        found = [name for name in self.names if name not in broken and _is_detector(self.get(name))]
        if len(found) == 1:
            return self.get(found[0])
        if broken and not found:
            raise ModelUnavailableError(f"the folder has no detector that can be served: {self.trouble(broken[0])}")
        there = f"{one_of(found)} could be it; set OPSERVE_DETECTOR" if found else "the model folder has none"
        raise UnknownModelError(f"expected one detector, a graph that gives boxes and scores, and {there}")

    def label(self, name: str) -> str:
        """For metrics, which only the folder's own names may reach."""
        return f"model:{name}" if name in self.names else ""

    def trouble(self, name: str) -> str | None:
        """Why a model of the folder cannot be served. It may have to load the model."""
        if name not in self._troubles:
            with self._noting_trouble(name):
                self.get(name)
        return self._troubles[name].detail if name in self._troubles else None

    def readiness(self) -> dict[str, bool]:
        """Whether each model can be served, of those whose loading has ended. It never waits."""
        return dict.fromkeys(set(self._loaded), True) | dict.fromkeys(set(self._troubles), False)

    @contextmanager
    def _noting_trouble(self, name: str) -> Iterator[None]:
        """Whatever goes wrong with one model, the others are served."""
        try:
            yield
        except OpserveError as error:
            if name not in self._troubles:
                self._troubles[name] = ModelUnavailableError(str(error))
                log(logging.ERROR, "a model cannot be served", model=name, detail=str(error))
        except Exception as error:
            self._troubles[name] = InternalError(f"the server failed to load {quote(name)}; its log has the cause")
            log(logging.ERROR, "a model cannot be served", model=name, detail=repr(error), traceback=format_exc())

    def run(self, model: Model, file_type: FileType | None, body: Body) -> Job:
        request, outputs = self.jobs.reader.model_request(body, model)
        return self.job(model, request, outputs, file_type or request.reply_encoding)

    def job(
        self, model: Model, request: Request, outputs: Sequence[str] | None, form: Form, write: Writer | None = None
    ) -> Job:
        compute = partial(model.run, outputs=outputs, backend=request.backend, guard=self.jobs.check_partition)
        return self.jobs.job(request, model.estimate(request.infos, outputs), compute, form, write)

    def validate(self, model: Model, body: Body) -> Job:
        return self._validation(model, *self.jobs.reader.model_request(body, model))

    def run_graph(self, file_type: FileType | None, body: Body) -> Job:
        request, graph = self.jobs.reader.graph_request(body)
        refs = request.refs

        def compute(tensors: Tensors) -> Outputs:
            constants = {name: tensors.pop(name) for name in request.constants}
            names = {name: refs.get(name) or _digest(x) for name, x in constants.items()}
            model = self._graph(graph, list(tensors), constants, names)
            return model.run(tensors, backend=request.backend, guard=self.jobs.check_partition)

        # Taken as inputs, constants need no values to be checked. Planning copies them, and packs the copies.
        estimate = self._graph(graph, list(request.inputs), {}, {}).estimate(request.infos, None, request.constants)
        estimate.nbytes += 3 * sum(request.inputs[name].info.nbytes for name in request.constants)
        return self.jobs.job(request, estimate, compute, file_type or request.reply_encoding)

    def validate_graph(self, body: Body) -> Job:
        request, graph = self.jobs.reader.graph_request(body)
        return self._validation(self._graph(graph, list(request.inputs), {}, {}), request, None)

    def layers(self, model: Model, body: Body) -> Job:
        """Every node's output by its number, and `layers` to say what each is."""
        request, _ = self.jobs.reader.model_request(body, model)
        estimate, form, found = model.estimate(request.infos), request.reply_encoding, list[Layer]()
        every_value = TensorInfo.parse({"data_type": "F32", "shape": [estimate.elements]})
        estimate = replace(
            estimate, tensors={"": every_value}, work=3 * estimate.work, nbytes=estimate.nbytes + every_value.nbytes
        )

        def compute(tensors: Tensors) -> Outputs:
            found[:] = model.layers(tensors, backend=request.backend, guard=self.jobs.check_partition)
            outputs = Outputs({str(index): layer.output for index, layer in enumerate(found)})
            outputs.backend, outputs.device = self.engine.likely_backend(request.backend)
            return outputs

        def write(outputs: Outputs, about: dict[str, Any]) -> Reply:
            layers = [{"name": x.name, "operator": x.operator, "ms": 1000 * x.seconds} for x in found]
            return write_outputs(outputs, about | {"layers": layers}, form)

        return self.jobs.job(request, estimate, compute, form, write)

    def _graph(self, graph: Graph, inputs: list[str], constants: Tensors, names: dict[str, Hashable]) -> Model:
        key = (graph.key, *inputs, *names.items())
        if (model := self.graphs.get(key)) is None:
            model = self.engine.graph(graph, inputs, constants)
            nbytes = _NODE_BYTES * (1 + len(graph.nodes)) + 32 * len(graph.key)
            self.graphs.put(key, model, nbytes + sum(x.info.nbytes for x in constants.values()))
        return model

    def _validation(self, model: Model, request: Request, outputs: Sequence[str] | None) -> Job:
        backend, device = self.engine.likely_backend(request.backend)
        described = model.estimate(request.infos, outputs).described
        return Job.of(Reply.json({"outputs": described, "backend": backend, "device": device}))


def _is_detector(model: Model) -> bool:
    return len(model.inputs) == 1 and {"boxes", "scores"} <= set(model.outputs)


def _as_detector(name: str, model: Model) -> Model:
    if not _is_detector(model):
        raise UnsupportedError(f"a detector takes one input and gives boxes and scores, and {quote(name)} does not")
    return model


def _digest(x: Tensor) -> Hashable:
    return x.info.key, hashlib.sha256(bytes_of(x)).digest()


def _only_infos(model: Model) -> dict[str, TensorInfo] | None:
    """The metadata of its inputs as clients usually send them, if it takes only one shape."""
    infos = {}
    for name, spec in model.inputs.items():
        if not spec.data_type or spec.shape is None or None in spec.shape:
            return None
        infos[name] = TensorInfo.parse({"data_type": DataType.of(spec.data_type.dtype), "shape": spec.shape})
    return infos
