"""Operators joined by the values that flow between them. A single request is a program of one node."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from engine.primitives import Convolve, Value
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from schemas import Tensor, TensorInfo
from schemas.base import Schema
from schemas.values import Array


@dataclass(frozen=True)
class Node:
    operator: Operator[Any]
    descriptor: Any
    inputs: Values
    outputs: Values
    name: str = ""

    @property
    def output(self) -> Value:
        """The first."""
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


class _Footprint(NamedTuple):
    tables: int
    temporaries: int
    constants: int
    derived: int


@dataclass
class Program:
    """Nodes are checked as they are added, and run in that order."""

    inputs: dict[str, Value] = field(default_factory=dict)
    constants: dict[Value, Array] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    outputs: dict[str, Value] = field(default_factory=dict)
    lone: Node | None = None
    """For a request to one operator: its node, whose work on the host a plan does too."""

    def add_input(self, name: str, info: TensorInfo) -> Value:
        self.inputs[name] = Value(info)
        return self.inputs[name]

    def add_constant(self, tensor: Tensor) -> Value:
        """Its storage must not change from now on."""
        value = Value(tensor.info)
        self.constants[value] = tensor.storage
        return value

    def add_node(
        self, operator: Operator[Any], inputs: Values, descriptor: Schema | Mapping[str, Any] | None, name: str = ""
    ) -> Node:
        checked = operator.read_descriptor(descriptor)
        outputs = {port: Value(info) for port, info in operator.validate(infos_of(inputs), checked).items()}
        self.nodes.append(Node(operator, checked, inputs, outputs, name))
        return self.nodes[-1]

    def leading_to(self, outputs: Values, inputs: Values | None = None) -> "Program":
        """The part that computes `outputs`, from `inputs` or else from the same ones as before."""
        inputs = self.inputs if inputs is None else inputs
        needed, given, nodes = set(outputs.values()), set(inputs.values()), []
        for node in reversed(self.nodes):
            if any(value in needed and value not in given for value in node.outputs.values()):
                nodes.append(node)
                needed.update(node.inputs.values())
        constants = {value: array for value, array in self.constants.items() if value in needed}
        return Program(dict(inputs), constants, nodes[::-1], dict(outputs))

    @property
    def work(self) -> int:
        return sum(node.work for node in self.nodes)

    @property
    def plan_bytes(self) -> int:
        """About the most that its plans hold besides constants. Parameters per channel are spread into tables."""
        infos = [value.info for node in self.nodes for value in (*node.inputs.values(), *node.outputs.values())]
        channels = [info.quantization.channels for info in infos if info.quantization]
        tables = sum((256 << 10) + 100 * count for count in channels if count > 1)
        return (24 << 10) + self._footprint.tables + tables

    @property
    def temporary_bytes(self) -> int:
        """About the most that a run on the CPU takes besides its inputs and outputs."""
        return self._footprint.temporaries

    @property
    def constant_bytes(self) -> int:
        """Of the constants that its runs read, with those that a plan derives from others and keeps."""
        return self._footprint.constants + self._footprint.derived

    def derived_bytes(self, constant_inputs: Iterable[Value] = ()) -> int:
        """Of the constants that a plan derives from others and keeps, if these inputs were constants too."""
        # Lowering reads no values, so it needs none here.
        stand_ins = dict.fromkeys(constant_inputs, np.empty(0))
        program = replace(self, constants=self.constants | stand_ins) if stand_ins else self
        return program._footprint.derived

    @cached_property
    def _footprint(self) -> _Footprint:
        schedule = self.lower()
        scratch = max((primitive.scratch_bytes for primitive in schedule.primitives), default=0)
        tables = sum(primitive.table_bytes for primitive in schedule.primitives)
        # Weights that are not constant are packed anew in each run, and the first run makes the tables.
        products = [primitive for primitive in schedule.primitives if isinstance(primitive, Convolve)]
        packed = max(
            (primitive.packed_bytes for primitive in products if not schedule.is_constant(primitive.weights)), default=0
        )
        each_run = [
            primitive for primitive in schedule.primitives if not all(map(schedule.is_constant, primitive.values))
        ]
        read = {schedule.storage(value) for primitive in each_run for value in primitive.values}
        return _Footprint(
            tables=(8 << 10) * len(schedule.primitives) + tables,
            temporaries=sum(schedule.share_temporaries()[1]) + scratch + packed + tables,
            constants=sum(value.info.nbytes for value in read if value in schedule.constants),
            derived=sum(value.info.nbytes for value in read if value in schedule.derived),
        )

    def lower(self) -> Schedule:
        schedule = Schedule(list(self.inputs.values()), list(self.outputs.values()), dict(self.constants))
        for node in self.nodes:
            results = node.outputs.values()
            fixed = all(map(schedule.is_constant, node.inputs.values())) and not any(map(schedule.is_output, results))
            schedule.derived.update(results if fixed else ())
            if any(value.info.size for value in results):
                with schedule.deriving(fixed):
                    node.operator.lower(schedule, node.inputs, node.descriptor, node.outputs)
        return schedule
