"""Operators joined by the values that flow between them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from engine.primitives import Constant, Value
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from schemas import TensorInfo
from schemas.base import Schema
from schemas.options import Precision


class Node(NamedTuple):
    operator: Operator[Any]
    descriptor: Any
    inputs: Values
    outputs: Values
    name: str = ""
    precision: Precision = Precision.F32
    """What its kernels may compute in."""

    @property
    def output(self) -> Value:
        """The first output."""
        return next(iter(self.outputs.values()))

    @property
    def work(self) -> int:
        return self.operator.work(infos_of(self.inputs), self.descriptor, infos_of(self.outputs))


def infos_of(values: Values) -> Infos:
    return {name: value.info for name, value in values.items()}


def nodes_for(
    values: Iterable[Value], producers: Mapping[Value, Node], is_given: Callable[[Value], bool]
) -> list[Node]:
    """The nodes that lead from given values to `values`, each after those that it reads. It visits no others."""
    ordered: dict[Value, Node] = {}
    waiting = [(producers[value], False) for value in values if not is_given(value)]
    while waiting:
        node, is_ready = waiting.pop()
        if is_ready:
            ordered[node.output] = node
        elif node.output not in ordered:
            waiting.append((node, True))
            waiting += [(producers[x], False) for x in node.inputs.values() if not is_given(x)]
    return list(ordered.values())


@dataclass
class Program:
    """Each node comes after those that it reads."""

    inputs: dict[str, Value] = field(default_factory=dict)
    constants: dict[Value, Constant] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    outputs: dict[str, Value] = field(default_factory=dict)

    def add_input(self, name: str, info: TensorInfo) -> Value:
        self.inputs[name] = Value(info)
        return self.inputs[name]

    def add_node(
        self, operator: Operator[Any], inputs: Values, descriptor: Schema | Mapping[str, Any] | None, name: str = ""
    ) -> Node:
        checked = operator.read_descriptor(descriptor)
        outputs = {port: Value(info) for port, info in operator.validate(infos_of(inputs), checked).items()}
        self.nodes.append(Node(operator, checked, inputs, outputs, name))
        return self.nodes[-1]

    def leading_to(self, outputs: Values) -> "Program":
        """The part that computes `outputs`."""
        needed, nodes = set(outputs.values()), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs.values()):
                nodes.append(node)
                needed.update(node.inputs.values())
        constants = {value: constant for value, constant in self.constants.items() if value in needed}
        return Program(self.inputs, constants, nodes[::-1], dict(outputs))

    def in_f32(self) -> "Program":
        """The same tensors, for kernels that compute only in F32."""
        return replace(self, nodes=[node._replace(precision=Precision.F32) for node in self.nodes])

    @cached_property
    def precision(self) -> Precision:
        """F16 if any node computes in it. The program must be finished."""
        return Precision.F16 if any(node.precision is Precision.F16 for node in self.nodes) else Precision.F32

    @cached_property
    def work(self) -> int:
        """About how many elementary operations a run takes. The program must be finished."""
        return sum(node.work for node in self.nodes)

    @cached_property
    def schedule(self) -> Schedule:
        """A finished program, lowered to primitives."""
        schedule = Schedule(list(self.inputs.values()), list(self.outputs.values()), dict(self.constants))
        for node in self.nodes:
            lower(node, schedule)
        return schedule


def lower(node: Node, schedule: Schedule) -> None:
    """Adds the node's primitives."""
    results, first = node.outputs.values(), len(schedule.primitives)
    runs_once = all(map(schedule.is_constant, node.inputs.values())) and not any(map(schedule.is_output, results))
    if runs_once:
        schedule.computed_constants.update(results)
    if any(value.info.size for value in results):
        schedule.precision = node.precision
        node.operator.lower(schedule, node.inputs, node.descriptor, node.outputs)
    if runs_once:
        schedule.note_constants(first)
