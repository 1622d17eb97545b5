"""What it takes to declare an operator. Its routes, documentation and tests all follow from the declaration."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from numpy.typing import ArrayLike

from engine.primitives import Value
from engine.primitives.schedule import Schedule
from engine.program.traits import Trait
from schemas import DataType, InvalidRequestError, Tensor, TensorInfo, UnsupportedError
from schemas.base import Schema
from schemas.errors import one_of, shorten
from schemas.records import Record, Records
from schemas.values import Array

D = TypeVar("D", bound=Schema)

Infos = Mapping[str, TensorInfo]
Values = Mapping[str, Value]
Output = Tensor | Records | str
Workload = tuple[dict[str, Any], ...]
"""The first input's metadata, a descriptor, and the metadata of any further inputs, which may bound their `values`."""

CANDIDATE_BYTES = 96


class ReferenceCost(NamedTuple):
    """What a reference takes that does not follow from the sizes of its inputs and outputs."""

    elements: int = 0
    """The elements of the arrays that it makes on the way."""
    turns: int = 0
    """The turns of its loops in Python."""


class Operator(ABC, Generic[D]):
    """A subclass in `engine/operators/` is found by the registry. Its docstring is the operator's description."""

    name: ClassVar[str]
    descriptor: type[D]
    is_internal: ClassVar[bool] = False
    """Whether only importers and passes make it. It then has no route, and no graph may name it."""
    traits: ClassVar[tuple[Trait, ...]] = ()
    axis_fields: ClassVar[tuple[str, ...]] = ()
    """The descriptor's fields that name axes. With `per_axis_fields`, they are all that depends on the axes' order."""
    per_axis_fields: ClassVar[tuple[str, ...]] = ()
    """The descriptor's fields that have an entry for each axis."""
    data_types: ClassVar[tuple[DataType, ...]]
    """The types that the first input may have."""
    inputs: ClassVar[tuple[str, ...]] = ("input",)
    optional_inputs: ClassVar[tuple[str, ...]] = ()
    weights: ClassVar[tuple[str, ...]] = ()
    """The inputs that are worth preparing once, if they are known not to change."""
    records: ClassVar[Mapping[str, type[Record]]] = {}
    """The inputs that may come as lists of records."""
    each_row_of: ClassVar[str] = ""
    """An input whose rows each give an item of a batch. A graph takes them one by one, on one plan."""
    asides: ClassVar[tuple[str, ...]] = ()
    """Later outputs that follow from the metadata alone. A reply that is one file leaves them out."""
    hosted: ClassVar[tuple[str, ...]] = ()
    """The outputs that `finish` makes."""
    on_host: ClassVar[str] = ""
    """The work that `finish` does, for the support table."""
    example: ClassVar[dict[str, Any]]
    """A request body."""
    workloads: ClassVar[tuple[Workload, ...]]
    """What `opserve bench` times."""

    @property
    def summary(self) -> str:
        return " ".join((self.__doc__ or "").partition("\n\n")[0].split())

    @property
    def takes(self) -> str:
        """The inputs' names, for a message."""
        names = self.inputs + self.optional_inputs
        return one_of(names) if len(names) < 8 else f"{names[0]} to {names[-1]}"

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

    def reference_cost(self, inputs: Infos, descriptor: D, outputs: Infos) -> ReferenceCost:
        return ReferenceCost()

    def unchanging_inputs(self, descriptor: D) -> tuple[str, ...]:
        """The inputs that the descriptor expects to be the same as in the last request."""
        return ()

    def check_values(self, inputs: Infos, values: Mapping[str, Array]) -> None:
        """Refuse what metadata cannot show. `values` holds the inputs that are named in `records`."""
        return

    def finish(self, outputs: Mapping[str, Tensor], descriptor: D) -> Mapping[str, Output]:
        """Runs on the host after any back end: it may cut a tensor to its real length, or make records or text."""
        return outputs

    def describe(self, outputs: Infos) -> dict[str, Any]:
        """The outputs as JSON, with null for what only `finish` can tell."""
        return {name: info.to_json() for name, info in outputs.items()}

    def text_bytes(self, outputs: Infos, descriptor: D) -> int:
        """The most text that `finish` writes, as JSON."""
        return 0

    def most_records(self, outputs: Infos, descriptor: D) -> int:
        """The most records that `finish` lists."""
        return 0

    def candidates(self, outputs: Mapping[str, Tensor], descriptor: D) -> int:
        """How many records `finish` would sort and thin. Each takes it up to `CANDIDATE_BYTES`."""
        return 0

    def read_descriptor(self, descriptor: Schema | Mapping[str, Any] | None) -> D:
        if type(descriptor) is self.descriptor:
            return descriptor
        return self.descriptor.parse({} if descriptor is None else descriptor, "descriptor")

    def check_names(self, inputs: Collection[str]) -> None:
        for name in inputs:
            if name not in self.inputs + self.optional_inputs:
                raise InvalidRequestError(f"unknown input; {self.name} takes {self.takes}", f"inputs.{shorten(name)}")
        for name in self.inputs:
            if name not in inputs:
                raise InvalidRequestError(f"{self.name} needs this input, and none came", f"inputs.{name}")

    def validate(self, inputs: Infos, descriptor: D) -> Infos:
        """The checks that all operators share, and then the rule."""
        self.check_names(inputs)
        first = self.inputs[0]
        if (data_type := inputs[first].data_type) not in self.data_types:
            raise UnsupportedError(
                f"{self.name} takes {one_of(self.data_types)}, got {data_type}", f"inputs.{first}.data_type"
            )
        return self.infer(inputs, descriptor)
