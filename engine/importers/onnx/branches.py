"""`If`. Its condition must be known while planning, so a plan holds only the branch that is taken."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import onnx

from engine.graph.builder import Builder
from engine.graph.network import NetworkNode, Port, nodes_leading_to
from engine.importers import shared
from engine.importers.onnx.messages import place_of
from engine.program.operator import Values
from schemas import InvalidRequestError


class Branch(NamedTuple):
    given: Mapping[str, Port]
    """What it reads of the graphs around it."""
    outputs: Sequence[Port]

    @property
    def nodes(self) -> list[NetworkNode]:
        return nodes_leading_to(self.outputs, lambda port: port.node.is_input)

    @property
    def known_inputs(self) -> set[str]:
        """Those of `given` whose values, and not only their sizes, some node must know while planning."""
        needed: set[NetworkNode] = set()
        for node in reversed(self.nodes):
            names = node.inputs if node in needed and node.reads_values else node.known_inputs
            needed.update(node.inputs[name].node for name in names)
        return {name for name, port in self.given.items() if port.node in needed}

    def add_to(self, b: Builder, inputs: Values) -> Values:
        made = {port.node: {port.name: inputs[name]} for name, port in self.given.items()}
        for node in self.nodes:
            made[node] = dict(node.add_to(b, {name: made[port.node][port.name] for name, port in node.inputs.items()}))
        return {str(n): made[port.node][port.name] for n, port in enumerate(self.outputs)}


CONDITION = ""
"""The name of that input, which no tensor can have."""


def branches_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    """For a true condition, and for a false one."""
    graphs = {entry.name: entry.g for entry in node.attribute if entry.type == entry.GRAPH}
    if graphs.keys() != {"then_branch", "else_branch"} or len(node.input) != 1 or not node.input[0]:
        raise InvalidRequestError("expected a condition, a then_branch and an else_branch", place_of(node))
    if any(graph.input or len(graph.output) != len(node.output) for graph in graphs.values()):
        raise InvalidRequestError(f"expected branches with no input and {len(node.output)} outputs", place_of(node))
    return [graphs["then_branch"], graphs["else_branch"]]


def names_read(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its graphs read from outside."""
    outside = (name for entry in node.attribute if entry.type == entry.GRAPH for name in free_names(entry.g))
    return [*filter(None, node.input), *outside]


def free_names(graph: onnx.GraphProto) -> list[str]:
    own = {entry.name for entry in (*graph.input, *graph.initializer)} | {
        name for node in graph.node for name in node.output
    }
    read = [*(name for node in graph.node for name in names_read(node)), *(output.name for output in graph.output)]
    return [name for name in dict.fromkeys(read) if name not in own]


def add_branch(branches: Sequence[Branch], b: Builder, inputs: Values) -> Values:
    condition = b.known(inputs[CONDITION]).ravel()
    shared.require_count(condition, 1, "cond")
    return branches[0 if condition[0] else 1].add_to(b, inputs)
