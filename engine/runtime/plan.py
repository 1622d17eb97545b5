"""A program that has been checked and prepared once, to be run often."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from engine.backends.backend import Backend
from engine.graph.tracing import Traced
from engine.program.estimate import Guard, finish
from engine.program.operator import Output
from engine.program.program import infos_of
from engine.runtime.weights import Lease, Packed, WeightStore
from schemas import InvalidRequestError, OpserveError, Tensor, TensorInfo
from schemas.errors import quote, shorten
from schemas.options import BackendName, Precision
from schemas.records import Record, Records
from schemas.tensor import storage_for
from schemas.values import Array

TensorLike: TypeAlias = Tensor | ArrayLike | Sequence[Record | Mapping[str, Any]]


class Outputs(dict[str, Any]):
    """Outputs by name, each a Tensor, Records or a text, and what computed them."""

    backend: BackendName
    device: str
    precision: Precision = Precision.F32
    """F16 if any kernel computed in it."""
    fallback: str | None = None
    """Why `auto` turned to the CPU, if the GPU failed on this run."""


class Plan:
    """Made by `Engine.configure`. Any number of threads may run it at once."""

    def __init__(self, traced: Traced, backend: Backend, store: WeightStore) -> None:
        self.inputs = {name: value.info for name, value in traced.program.inputs.items()}
        self.outputs = {name: value.info for name, value in traced.program.outputs.items()}
        self._traced = traced
        self._backend, self._device = backend.name, backend.device
        self._lease = Lease(store)
        program = traced.program if traced.program.precision in backend.precisions else traced.program.in_f32()
        self.precision = program.precision
        self._execute = backend.compile(program, self._lease)

    @property
    def backend(self) -> BackendName:
        """Where the next run will go."""
        return self._backend

    @property
    def device(self) -> str:
        return self._device

    @property
    def weights(self) -> list[Packed]:
        return self._lease.held

    def run(self, inputs: Mapping[str, TensorLike], guard: Guard | None = None) -> Outputs:
        """A bare array takes the metadata that its input was configured with."""
        if inputs.keys() != self.inputs.keys():
            name = min(inputs.keys() ^ self.inputs.keys())
            raise InvalidRequestError(f"the plan takes exactly {', '.join(self.inputs)}", f"inputs.{shorten(name)}")
        if self._traced.checks:
            inputs = checked_inputs(self._traced, inputs)
        return self.execute([_storage(name, inputs[name], info) for name, info in self.inputs.items()], guard)

    def execute(self, inputs: list[Array], guard: Guard | None = None) -> Outputs:
        """Takes the storage of inputs that have been checked."""
        tensors = map(Tensor.wrap, self.outputs.values(), self._execute(inputs))
        outputs = Outputs(zip(self.outputs, tensors, strict=True))
        if self._traced.hosts:
            outputs = Outputs(finished(self._traced, outputs, guard))
        outputs.backend, outputs.device, outputs.precision = self._backend, self._device, self.precision
        return outputs


def checked_inputs(traced: Traced, inputs: Mapping[str, TensorLike]) -> Mapping[str, TensorLike]:
    """The inputs with each list of records as a matrix, unless a node refuses its values."""
    checked = dict(inputs)
    for node, reads, place in traced.checks:
        try:
            matrices = {own: as_tensor(own, inputs[name], node.operator.records[own]) for own, name in reads.items()}
            node.operator.check_values(infos_of(node.inputs), {own: x.array for own, x in matrices.items()})
        except OpserveError as error:
            raise error.within(place) from None
        checked |= {reads[own]: x for own, x in matrices.items()}
    return checked


def finished(traced: Traced, outputs: Mapping[str, Tensor], guard: Guard | None) -> dict[str, Output]:
    """The results, once the host has done its work on the program's outputs."""
    results: dict[str, Output] = dict(outputs)
    for node, reads, gives in traced.hosts:
        made = finish(node, {own: outputs[name] for own, name in reads.items()}, guard)
        results |= {name: made[own] for name, own in gives.items()}
    return {name: results[name] for name in traced.results}


def as_tensor(name: str, given: Any, record: type[Record] | None = None) -> Tensor:
    """The input as a tensor. With `record`, a list holds records."""
    if isinstance(given, Tensor):
        return given
    try:
        return record.matrix(given) if record and isinstance(given, list | tuple | Records) else Tensor(given)
    except OpserveError as error:
        raise error.within(f"inputs.{shorten(name)}") from None


def _storage(name: str, given: TensorLike, expected: TensorInfo) -> Array:
    if isinstance(given, np.ndarray) and given.shape == expected.shape and given.dtype == expected.data_type.dtype:
        return storage_for(given, expected)
    tensor = as_tensor(name, given)
    if tensor.info is not expected and tensor.info != expected:
        want, got = expected.to_json(), tensor.info.to_json()
        field = next(field for field in want | got if want.get(field) != got.get(field))
        describe = str if field == "shape" else quote
        raise InvalidRequestError(
            f"differs from the plan's: expected {describe(want.get(field))}, got {describe(got.get(field))}",
            f"inputs.{name}.{field}",
        )
    return tensor.storage
