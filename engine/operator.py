"""What it takes to declare an operator. Its routes, documentation and tests all follow from the declaration."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, TypeVar

from numpy.typing import ArrayLike

from engine.primitives import Value
from engine.schedule import Schedule
from schemas import DataType, InvalidRequestError, Tensor, TensorInfo, UnsupportedError
from schemas.base import Schema
from schemas.errors import one_of, shorten

D = TypeVar("D", bound=Schema)

Infos = Mapping[str, TensorInfo]
Values = Mapping[str, Value]
Workload = tuple[dict[str, Any], dict[str, Any]]
"""The first input's metadata, and a descriptor."""


class Operator(ABC, Generic[D]):
    """A subclass in `engine/operators/` is found by the registry. Its docstring is the operator's description."""

    name: ClassVar[str]
    descriptor: type[D]
    data_types: ClassVar[tuple[DataType, ...]]
    """Of the first input."""
    inputs: ClassVar[tuple[str, ...]] = ("input",)
    optional_inputs: ClassVar[tuple[str, ...]] = ()
    example: ClassVar[dict[str, Any]]
    """A request body."""
    workloads: ClassVar[tuple[Workload, ...]]
    """What `opserve bench` times."""

    @property
    def summary(self) -> str:
        return " ".join((self.__doc__ or "").partition("\n\n")[0].split())

    @abstractmethod
    def infer(self, inputs: Infos, descriptor: D) -> Infos:
        """The rule: the outputs' metadata, or a refusal. Back ends check nothing further."""

    @abstractmethod
    def reference(self, inputs: Mapping[str, Tensor], descriptor: D, outputs: Infos) -> Mapping[str, ArrayLike]:
        """The specification in NumPy. Results are rounded to the outputs' types afterwards."""

    @abstractmethod
    def lower(self, schedule: Schedule, inputs: Values, descriptor: D, outputs: Values) -> None:
        """Add the primitives that compute `outputs`."""

    def work(self, inputs: Infos, descriptor: D, outputs: Infos) -> int:
        """About how many elementary operations a run takes. Override it where that is not one per element."""
        return sum(info.size for info in (*inputs.values(), *outputs.values()))

    def read_descriptor(self, descriptor: Schema | Mapping[str, Any] | None) -> D:
        if type(descriptor) is self.descriptor:
            return descriptor
        return self.descriptor.parse({} if descriptor is None else descriptor, "descriptor")

    def validate(self, inputs: Infos, descriptor: D) -> Infos:
        """The checks that all operators share, and then the rule."""
        known = self.inputs + self.optional_inputs
        for name in inputs:
            if name not in known:
                raise InvalidRequestError(
                    f"unknown input; {self.name} takes {one_of(known)}", f"inputs.{shorten(name)}"
                )
        for name in self.inputs:
            if name not in inputs:
                raise InvalidRequestError(f"{self.name} needs this input, and none came", f"inputs.{name}")
        first = self.inputs[0]
        if (data_type := inputs[first].data_type) not in self.data_types:
            raise UnsupportedError(
                f"{self.name} takes {one_of(self.data_types)}, got {data_type}", f"inputs.{first}.data_type"
            )
        return self.infer(inputs, descriptor)
