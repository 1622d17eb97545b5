"""A program that has been checked and prepared once, to be run often."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from engine.backends.backend import Backend
from engine.program.estimate import Guard, finish
from engine.program.program import Program
from schemas import InvalidRequestError, OpserveError, Tensor, TensorInfo
from schemas.errors import quote, shorten
from schemas.options import BackendName
from schemas.records import Record, Records
from schemas.tensor import storage_for
from schemas.values import Array

TensorLike: TypeAlias = Tensor | ArrayLike | Sequence[Record | Mapping[str, Any]]


class Outputs(dict[str, Any]):
    """Outputs by name, each a Tensor, Records or a text, and what computed them."""

    backend: BackendName
    device: str
    fallback: str | None = None
    """Why `auto` turned to the CPU, if the GPU failed on this run."""


class Plan:
    """Made by `Engine.configure`. Any number of threads may run it at once."""

    def __init__(self, program: Program, backend: Backend) -> None:
        self.inputs = {name: value.info for name, value in program.inputs.items()}
        self.outputs = {name: value.info for name, value in program.outputs.items()}
        self._backend, self._device = backend.name, backend.device
        self._execute = backend.compile(program)
        self._lone = program.lone
        records = program.lone.operator.records if program.lone else {}
        self._records = {name: kind for name, kind in records.items() if name in self.inputs}

    @property
    def backend(self) -> BackendName:
        """Where the next run will go."""
        return self._backend

    @property
    def device(self) -> str:
        return self._device

    def run(self, inputs: Mapping[str, TensorLike], guard: Guard | None = None) -> Outputs:
        """A bare array takes the metadata that its input was configured with."""
        if inputs.keys() != self.inputs.keys():
            name = min(inputs.keys() ^ self.inputs.keys())
            raise InvalidRequestError(f"the plan takes exactly {', '.join(self.inputs)}", f"inputs.{shorten(name)}")
        if self._lone and self._records:
            matrices = {name: as_tensor(name, inputs[name], kind) for name, kind in self._records.items()}
            self._lone.operator.check_values(self.inputs, {name: matrix.array for name, matrix in matrices.items()})
            inputs = {**inputs, **matrices}
        results = self._execute([_storage(name, inputs[name], info) for name, info in self.inputs.items()])
        tensors = dict(zip(self.outputs, map(Tensor.wrap, self.outputs.values(), results), strict=True))
        outputs = Outputs(finish(self._lone, tensors, guard) if self._lone else tensors)
        outputs.backend, outputs.device = self._backend, self._device
        return outputs


def as_tensor(name: str, given: Any, record: type[Record] | None = None) -> Tensor:
    """With `record`, a list holds records."""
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
