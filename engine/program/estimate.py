"""What can be said of a run from its metadata alone."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from engine.program.footprint import Footprint
from engine.program.operator import Output
from engine.program.program import Node, Program, infos_of
from schemas import Tensor, TensorInfo
from schemas.options import Precision


@dataclass
class Estimate:
    described: dict[str, Any] = field(default_factory=dict)
    """Each output's metadata as JSON, with null for what depends on the data."""
    tensors: dict[str, TensorInfo] = field(default_factory=dict)
    """The outputs that are tensors, at their largest."""
    work: int = 0
    nbytes: int = 0
    """About the most that the run allocates on the CPU, its outputs included."""
    elements: int = 0
    """The elements of all values, for a back end that keeps them all."""
    turns: int = 0
    """The turns of the reference's loops in Python."""
    text_bytes: int = 0
    records: int = 0
    """The most that it lists."""
    candidates: int = 0
    """The records that a run has found, and is about to sort."""
    precision: Precision = Precision.F32
    """F16 if any kernel will compute in it."""
    planning: tuple[Callable[[], int], ...] = ()
    """For each plan that the run needs, what making it takes. That is 0 for as long as the plan is cached."""

    @classmethod
    def of(cls, program: Program, footprint: Footprint, finishing: Iterable[Node]) -> "Estimate":
        """`finishing` lists the nodes whose outputs the host finishes. The outputs have yet to be named."""
        estimate = cls(work=program.work, precision=program.precision)
        estimate.nbytes = footprint.temporaries + sum(y.info.nbytes for y in program.outputs.values())
        estimate.elements = sum(x.info.size for x in program.inputs.values())
        for node in program.nodes:
            estimate.elements += sum(y.info.size for y in node.outputs.values())
        for node in finishing:
            estimate.text_bytes += node.operator.text_bytes(infos_of(node.outputs), node.descriptor)
            estimate.records += node.operator.most_records(infos_of(node.outputs), node.descriptor)
        return estimate

    @property
    def planning_bytes(self) -> int:
        """What the next run takes besides `nbytes`, to make the plans that it lacks."""
        return sum([nbytes() for nbytes in self.planning])

    def count_reference(self, program: Program) -> None:
        """Adds what the operators' references take."""
        for node in program.nodes:
            cost = node.operator.reference_cost(infos_of(node.inputs), node.descriptor, infos_of(node.outputs))
            self.elements += cost.elements
            self.turns += cost.turns

    def with_outputs(self, described: Mapping[str, Any], infos: Mapping[str, TensorInfo]) -> "Estimate":
        tensors = {name: infos[name] for name, fields in described.items() if fields and name in infos}
        return replace(self, described=dict(described), tensors=tensors)

    def without_outputs(self, names: Collection[str]) -> "Estimate":
        return self.with_outputs({name: x for name, x in self.described.items() if name not in names}, self.tensors)

    def __add__(self, later: "Estimate") -> "Estimate":
        counts = ("work", "nbytes", "elements", "turns", "text_bytes", "records", "planning")
        precision = Precision.F16 if Precision.F16 in (self.precision, later.precision) else Precision.F32
        return Estimate(precision=precision, **{name: getattr(self, name) + getattr(later, name) for name in counts})


Guard = Callable[[Estimate], None]
"""May refuse a part of a run whose size only the data have told."""


def finish(node: Node, outputs: Mapping[str, Tensor], guard: Guard | None) -> Mapping[str, Output]:
    """A node's work on the host, unless the `guard` refuses it."""
    if guard and (candidates := node.operator.candidates(outputs, node.descriptor)):
        guard(Estimate(candidates=candidates))
    return node.operator.finish(outputs, node.descriptor)
