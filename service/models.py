"""The jobs of graphs and models."""

import hashlib
import logging
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from engine import Model, Outputs
from engine.cache import Cache
from engine.graph.model import Layer
from schemas import DataType, Graph, OpserveError, Tensor, TensorInfo
from schemas.options import Encoding
from service.jobs import Job, Jobs, Tensors, Writer
from service.logs import log
from service.wire.body import Body
from service.wire.replies import FileType, Form, Reply, bytes_of, write_outputs
from service.wire.request import Request

_NODE_BYTES = 8 << 10


class Models:
    def __init__(self, jobs: Jobs) -> None:
        self.jobs, self.engine = jobs, jobs.engine
        self.names = self.engine.folder.names if self.engine.folder else []
        self.graphs: Cache[Model] = Cache(jobs.settings.max_model_bytes // 2)
        self._troubles: dict[str, str] = {}

    def load_all(self) -> None:
        """A model whose sizes are all fixed is planned too, so that no request waits for that."""
        for name in self.names:
            try:
                model = self.engine.model(name)
                if (infos := _only_infos(model)) is not None:
                    self.jobs.check_limits(model.outline(infos), Encoding.BINARY)
                    model.configure(infos)
            except OpserveError as error:
                self._troubles[name] = str(error)
                log(logging.ERROR, "a model cannot be served", model=name, detail=str(error))
            else:
                log(logging.INFO, "a model is loaded", model=name)

    def label(self, name: str) -> str:
        """For metrics, which only the folder's own names may reach."""
        return f"model:{name}" if name in self.names else ""

    def trouble(self, name: str) -> str | None:
        """Why a model of the folder cannot be served."""
        try:
            self.engine.model(name)
        except OpserveError as error:
            return str(error)
        return self._troubles.get(name)

    def run(self, model: Model, file_type: FileType | None, body: Body) -> Job:
        request, outputs = self.jobs.reader.model_request(body, model.inputs)
        return self.job(model, request, outputs, file_type or request.reply_encoding)

    def job(
        self, model: Model, request: Request, outputs: Sequence[str] | None, form: Form, write: Writer | None = None
    ) -> Job:
        compute = partial(model.run, outputs=outputs, backend=request.backend, guard=self.jobs.check_stage)
        return self.jobs.job(request, model.outline(request.infos, outputs), compute, form, write)

    def validate(self, model: Model, body: Body) -> Job:
        return self._validation(model, *self.jobs.reader.model_request(body, model.inputs))

    def run_graph(self, file_type: FileType | None, body: Body) -> Job:
        request, graph = self.jobs.reader.graph_request(body)
        refs = request.refs

        def compute(tensors: Tensors) -> Outputs:
            constants = {name: tensors.pop(name) for name in request.constants}
            names = {name: refs.get(name) or _digest(x) for name, x in constants.items()}
            model = self._graph(graph, list(tensors), constants, names)
            return model.run(tensors, backend=request.backend, guard=self.jobs.check_stage)

        # Taken as inputs, constants need no values to be checked. Planning copies them, and packs the copies.
        outline = self._graph(graph, list(request.inputs), {}, {}).outline(request.infos)
        outline.nbytes += 3 * sum(request.inputs[name].info.nbytes for name in request.constants)
        return self.jobs.job(request, outline, compute, file_type or request.reply_encoding)

    def validate_graph(self, body: Body) -> Job:
        request, graph = self.jobs.reader.graph_request(body)
        return self._validation(self._graph(graph, list(request.inputs), {}, {}), request, None)

    def layers(self, model: Model, body: Body) -> Job:
        """Every node's output by its number, and `layers` to say what each is."""
        request, _ = self.jobs.reader.model_request(body, model.inputs)
        outline, form, found = model.outline(request.infos), request.reply_encoding, list[Layer]()
        every_value = TensorInfo.parse({"data_type": "F32", "shape": [outline.elements]})
        outline = replace(
            outline, tensors={"": every_value}, work=3 * outline.work, nbytes=outline.nbytes + every_value.nbytes
        )

        def compute(tensors: Tensors) -> Outputs:
            found[:] = model.layers(tensors, backend=request.backend, guard=self.jobs.check_stage)
            outputs = Outputs({str(index): layer.output for index, layer in enumerate(found)})
            outputs.backend, outputs.device = self.engine.likely_backend(request.backend)
            return outputs

        def write(outputs: Outputs, about: dict[str, Any]) -> Reply:
            layers = [{"name": x.name, "operator": x.operator, "ms": 1000 * x.seconds} for x in found]
            return write_outputs(outputs, about | {"layers": layers}, form)

        return self.jobs.job(request, outline, compute, form, write)

    def _graph(self, graph: Graph, inputs: list[str], constants: Tensors, names: dict[str, Hashable]) -> Model:
        key = (graph.key, *inputs, *names.items())
        if (model := self.graphs.get(key)) is None:
            model = self.engine.graph(graph, inputs, constants)
            nbytes = _NODE_BYTES * (1 + len(graph.nodes)) + 32 * len(graph.key)
            self.graphs.put(key, model, nbytes + sum(x.info.nbytes for x in constants.values()))
        return model

    def _validation(self, model: Model, request: Request, outputs: Sequence[str] | None) -> Job:
        backend, device = self.engine.likely_backend(request.backend)
        described = model.outline(request.infos, outputs).described
        return Job.of(Reply.json({"outputs": described, "backend": backend, "device": device}))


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
