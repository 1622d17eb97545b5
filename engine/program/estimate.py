"""What can be said of a run from its metadata alone."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from engine.program.operator import Output
from engine.program.program import Node, Program, infos_of
from schemas import Tensor, TensorInfo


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
    """Of all values, for a back end that keeps them all."""
    turns: int = 0
    """Of the reference's loops in Python."""
    text_bytes: int = 0
    records: int = 0
    """The most that it lists."""
    candidates: int = 0
    """The records that a run has found, and is about to sort."""

    @classmethod
    def of(cls, program: Program) -> "Estimate":
        estimate = cls()
        estimate.count(program, [program.lone] if program.lone else [])
        if program.lone:
            infos = infos_of(program.outputs)
            estimate.name_outputs(program.lone.operator.describe(infos), infos)
        return estimate

    def count(self, program: Program, finishing: list[Node]) -> None:
        values = [*program.inputs.values(), *(y for node in program.nodes for y in node.outputs.values())]
        self.work += program.work
        self.nbytes += program.temporary_bytes + sum(y.info.nbytes for y in program.outputs.values())
        self.elements += sum(value.info.size for value in values)
        for node in program.nodes:
            cost = node.operator.reference_cost(infos_of(node.inputs), node.descriptor, infos_of(node.outputs))
            self.elements += cost.elements
            self.turns += cost.turns
        for node in finishing:
            self.text_bytes += node.operator.text_bytes(infos_of(node.outputs), node.descriptor)
            self.records += node.operator.most_records(infos_of(node.outputs), node.descriptor)

    def name_outputs(self, described: Mapping[str, Any], infos: Mapping[str, TensorInfo]) -> None:
        self.described = dict(described)
        self.tensors = {name: infos[name] for name, fields in described.items() if fields and name in infos}

    def leave_out(self, names: Collection[str]) -> None:
        self.name_outputs({name: x for name, x in self.described.items() if name not in names}, self.tensors)

    def __add__(self, later: "Estimate") -> "Estimate":
        counts = ("work", "nbytes", "elements", "turns", "text_bytes", "records")
        return Estimate(**{name: getattr(self, name) + getattr(later, name) for name in counts})


Guard = Callable[[Estimate], None]
"""May refuse a part of a run whose size only the data have told."""


def finish(node: Node, outputs: Mapping[str, Tensor], guard: Guard | None) -> Mapping[str, Output]:
    """A node's work on the host, unless the `guard` refuses it."""
    if guard and (candidates := node.operator.candidates(outputs, node.descriptor)):
        guard(Estimate(candidates=candidates))
    return node.operator.finish(outputs, node.descriptor)
