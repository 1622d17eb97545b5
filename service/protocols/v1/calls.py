"""Decodes each call of /v1 that runs or checks something."""

from contextlib import suppress
from typing import Any

import orjson

from engine import Model, Outputs
from engine.operators.registry import OPERATORS
from engine.program.operator import Operator
from schemas import InvalidRequestError, UnsupportedError
from schemas.errors import quote
from schemas.options import BackendName
from service.core.invocation import Invocation
from service.core.jobs import Account, Draft, Job, Jobs, work_for
from service.core.targets import GraphTarget, LayersTarget, ModelTarget, OperatorTarget
from service.protocols.v1.reader import Request, RequestReader
from service.wire import query
from service.wire.body import Body
from service.wire.inline import InlineReader
from service.wire.replies import (
    FileType,
    Form,
    Reply,
    copies_for,
    encoder_for,
    reply_bytes,
    write_outputs,
    write_tensor,
)


class Calls:
    """A `file_type` asks for the reply as one file."""

    def __init__(self, jobs: Jobs) -> None:
        self.jobs, self._engine = jobs, jobs.engine
        self.reader = RequestReader(jobs.settings, InlineReader(jobs.settings, jobs.kept.find))

    def run_operator(self, operator: Operator[Any], file_type: FileType | None, body: Body) -> Draft[Reply]:
        request, descriptor = self.reader.request(body, operator)
        target = OperatorTarget(self._engine, operator, descriptor, with_asides=file_type is None)
        invocation = Invocation(target, request.inputs, request.placement)
        return self.jobs.draft(invocation, encoder_for(file_type or request.encoding))

    def validate_operator(self, operator: Operator[Any], body: Body) -> Job[Reply]:
        """It makes the plan, since a back end may refuse what the metadata allows."""
        request, descriptor = self.reader.request(body, operator)
        infos = {name: given.info for name, given in request.inputs.items()}

        def describe(body: Body, account: Account) -> Reply:
            backend, precision = request.placement
            plan = self._engine.configure(operator.name, infos, descriptor, backend=backend, precision=precision)
            outputs = operator.describe(plan.outputs)
            return Reply.json(
                {"outputs": outputs, "backend": plan.backend, "device": plan.device, "precision": plan.precision}
            )

        return Job(describe, 0, quick=False)

    def run_model(self, model: Model, file_type: FileType | None, body: Body) -> Draft[Reply]:
        invocation, request = self._of_model(model, body)
        return self.jobs.draft(invocation, encoder_for(file_type or request.encoding))

    def validate_model(self, model: Model, body: Body) -> Draft[Reply]:
        return self.jobs.validation(self._of_model(model, body)[0], Reply.json)

    def run_layers(self, model: Model, body: Body) -> Draft[Reply]:
        """Every node's output by its number, unless `values` is false, and `layers` to say what each is."""
        with_values = query.nested(pair for pair in body.parameters if pair[0] == "values").get("values", True)
        if not isinstance(with_values, bool):
            raise InvalidRequestError(f"expected true or false, got {quote(with_values)}", "values")
        body.parameters = [pair for pair in body.parameters if pair[0] != "values"]
        request, _ = self.reader.model_request(body, model)
        target = LayersTarget(self._engine, model, with_values)

        def write(outputs: Outputs, about: dict[str, Any]) -> Reply:
            layers = [{"name": x.name, "operator": x.operator, "ms": 1000 * x.seconds} for x in target.layers]
            return write_outputs(outputs, about | {"layers": layers}, request.encoding)

        return self.jobs.draft(
            Invocation(target, request.inputs, request.placement), encoder_for(request.encoding, write)
        )

    def run_graph(self, file_type: FileType | None, body: Body) -> Draft[Reply]:
        invocation, request = self._of_graph(body)
        return self.jobs.draft(invocation, encoder_for(file_type or request.encoding))

    def validate_graph(self, body: Body) -> Draft[Reply]:
        return self.jobs.validation(self._of_graph(body)[0], Reply.json)

    def keep(self, body: Body) -> Job[Reply]:
        given = self.reader.tensor(body)
        return self.jobs.keep(given, lambda ref: Reply.json({"ref": ref} | given.info.to_json()))

    def fetch(self, ref: str, form: Form) -> Job[Reply]:
        tensor = self.jobs.kept.find(ref)
        encoded = reply_bytes({"tensor": tensor.info}, form)
        self.jobs.settings.enforce("max_output_bytes", encoded, f"as {form}, the tensor takes up to {{}} bytes")
        memory = tensor.info.nbytes + copies_for(form) * encoded
        return Job(lambda body, account: write_tensor(tensor, form), memory, quick=False, work=work_for(memory))

    def run_examples(self) -> None:
        """OpenCL compiles its programs now, so that no request waits for that. On the CPU, one run is proof enough."""
        self._run_example(OPERATORS["activation"])
        if self._engine.backend is BackendName.OPENCL:
            for operator in OPERATORS.values():
                with suppress(UnsupportedError):  # A device that lacks some kernels still serves the others.
                    self._run_example(operator)

    def _run_example(self, operator: Operator[Any]) -> None:
        body = Body(memoryview(orjson.dumps(operator.example)))
        self.run_operator(operator, None, body).finish().run(body, Account())

    def _of_model(self, model: Model, body: Body) -> tuple[Invocation, Request]:
        request, outputs = self.reader.model_request(body, model)
        return Invocation(ModelTarget(model), request.inputs, request.placement, outputs), request

    def _of_graph(self, body: Body) -> tuple[Invocation, Request]:
        request, graph = self.reader.graph_request(body)
        return Invocation(
            GraphTarget(self._engine, self.jobs.graphs, graph), request.inputs, request.placement
        ), request
