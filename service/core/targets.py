"""What an invocation can run."""

import hashlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from engine import Engine, Model, Outputs
from engine.program.estimate import Estimate, Guard
from engine.program.operator import Operator
from engine.runtime.cache import Cache
from engine.runtime.layers import Layer, precision_of
from schemas import Graph, Tensor, TensorInfo
from schemas.base import Schema
from service.core.invocation import Invocation

_NODE_BYTES = 8 << 10


@dataclass(frozen=True)
class OperatorTarget:
    engine: Engine
    operator: Operator[Any]
    descriptor: Schema
    with_asides: bool = True
    """Whether the reply holds the outputs that follow from the metadata alone."""

    def tracing_bytes(self, invocation: Invocation) -> int:
        return 0

    def estimate(self, invocation: Invocation) -> Estimate:
        estimate = self.engine.estimate(self.operator.name, invocation.infos, self.descriptor, *invocation.placement)
        return estimate if self.with_asides else estimate.without_outputs(self.operator.asides)

    def run(self, invocation: Invocation, tensors: Mapping[str, Tensor], guard: Guard) -> Outputs:
        (backend, precision), refs = invocation.placement, invocation.refs
        return self.engine.run(
            self.operator, tensors, self.descriptor, backend=backend, precision=precision, refs=refs, guard=guard
        )


@dataclass(frozen=True)
class ModelTarget:
    model: Model

    def tracing_bytes(self, invocation: Invocation) -> int:
        return self.model.tracing_bytes(invocation.infos, invocation.outputs, *invocation.placement)

    def estimate(self, invocation: Invocation) -> Estimate:
        return self.model.estimate(invocation.infos, invocation.outputs, *invocation.placement)

    def run(self, invocation: Invocation, tensors: Mapping[str, Tensor], guard: Guard) -> Outputs:
        backend, precision = invocation.placement
        return self.model.run(tensors, outputs=invocation.outputs, backend=backend, precision=precision, guard=guard)


@dataclass(frozen=True)
class LayersTarget:
    """Runs a model layer by layer, for one request. Each layer's output is named by its number."""

    engine: Engine
    model: Model
    with_values: bool
    layers: list[Layer] = field(default_factory=list)
    """Filled by the run."""

    def tracing_bytes(self, invocation: Invocation) -> int:
        return self.model.tracing_bytes(invocation.infos, None, *invocation.placement)

    def estimate(self, invocation: Invocation) -> Estimate:
        estimate = self.model.estimate(invocation.infos, None, *invocation.placement)
        every_value = TensorInfo.parse({"data_type": "F32", "shape": [estimate.elements]})
        nbytes = estimate.nbytes + every_value.nbytes
        return replace(
            estimate, tensors={"": every_value} if self.with_values else {}, work=3 * estimate.work, nbytes=nbytes
        )

    def run(self, invocation: Invocation, tensors: Mapping[str, Tensor], guard: Guard) -> Outputs:
        backend, precision = invocation.placement
        self.layers[:] = self.model.layers(tensors, backend=backend, precision=precision, guard=guard)
        outputs = Outputs({str(index): layer.output for index, layer in enumerate(self.layers) if self.with_values})
        outputs.backend, outputs.device = self.engine.likely_backend(backend)
        outputs.precision = precision_of(self.layers)
        return outputs


class GraphTarget:
    """A graph that came with its request. It is estimated before its constants have been read."""

    def __init__(self, engine: Engine, cache: Cache[Model], graph: Graph) -> None:
        self._engine, self._cache, self._graph = engine, cache, graph

    def tracing_bytes(self, invocation: Invocation) -> int:
        model, infos = self._without_values(invocation)
        return model.tracing_bytes(infos, None, *invocation.placement)

    def estimate(self, invocation: Invocation) -> Estimate:
        model, infos = self._without_values(invocation)
        estimate = model.estimate(infos, None, *invocation.placement)
        # Planning copies the constants, and packs the copies.
        estimate.nbytes += 3 * sum(given.info.nbytes for given in invocation.inputs.values() if given.is_constant)
        return estimate

    def run(self, invocation: Invocation, tensors: Mapping[str, Tensor], guard: Guard) -> Outputs:
        constants = {name: x for name, x in tensors.items() if invocation.inputs[name].is_constant}
        varying = {name: x for name, x in tensors.items() if name not in constants}
        names = {name: invocation.inputs[name].ref or _digest(x) for name, x in constants.items()}
        model, (backend, precision) = self._model(list(varying), constants, names), invocation.placement
        return model.run(varying, backend=backend, precision=precision, guard=guard)

    def _without_values(self, invocation: Invocation) -> tuple[Model, dict[str, TensorInfo]]:
        """The graph with only its constants' metadata, and the metadata of its inputs."""
        constants = {name: given.info for name, given in invocation.inputs.items() if given.is_constant}
        infos = {name: given.info for name, given in invocation.inputs.items() if not given.is_constant}
        return self._model(list(infos), constants, {name: info.key for name, info in constants.items()}), infos

    def _model(
        self, inputs: list[str], constants: Mapping[str, Tensor | TensorInfo], names: Mapping[str, Hashable]
    ) -> Model:
        """`names` tells each constant from all others."""
        key = (self._engine.repository.generation, self._graph.key, *inputs, *names.items())
        if (model := self._cache.get(key)) is None:
            model = self._engine.graph(self._graph, inputs, constants, refs=names)
            nbytes = _NODE_BYTES * (1 + len(self._graph.nodes) + model.partition_count) + 32 * len(self._graph.key)
            self._cache.put(
                key, model, nbytes + sum(x.info.nbytes for x in constants.values() if isinstance(x, Tensor))
            )
        return model


def _digest(x: Tensor) -> Hashable:
    return x.info.key, hashlib.sha256(x.storage.reshape(-1).view("u1").data).digest()
