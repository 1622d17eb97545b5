"""Cuts a network into the parts that are planned apart. Most model files are one partition.

There is a cut on both sides of each model within a graph, and wherever the host must see a result before the rest can
be planned.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from engine.graph.network import MOST_NODES, Network, NetworkNode, Port, nodes_leading_to
from schemas import InvalidRequestError, UnsupportedError
from schemas.errors import one_of, quote

_MOST_CUTS = 16
_NO_TENSORS = ("text", "windows", "min_locations", "max_locations")


@dataclass(frozen=True, eq=False)
class Partition:
    inputs: list[Port]
    known_inputs: list[Port]
    """Further inputs, whose values are part of the plan."""
    nodes: list[NetworkNode]
    outputs: list[Port]
    is_from_file: bool

    @cached_property
    def key(self) -> bytes:
        """Equal for partitions that trace alike, such as the parts that two graphs have in common."""
        given = {port: index for index, port in enumerate(self.inputs + self.known_inputs)}
        numbers = {node: index for index, node in enumerate(self.nodes)}

        def name_of(port: Port) -> object:
            return given[port] if port in given else (numbers[port.node], port.name)

        nodes = [(node.key, {name: name_of(port) for name, port in node.inputs.items()}) for node in self.nodes]
        return hashlib.sha256(repr((len(self.inputs), nodes, *map(name_of, self.outputs))).encode()).digest()


class ModelRun(NamedTuple):
    """A node that is a model, and the tensors that are wanted of it."""

    node: NetworkNode
    model: Network
    outputs: tuple[str, ...]


class Cut(NamedTuple):
    outputs: dict[str, Port]
    parts: list[Partition | ModelRun]
    """The partitions and models, in the order in which they run."""


def cut(network: Network, outputs: tuple[str, ...]) -> Cut:
    """What it takes to compute the tensors with these names."""
    if (found := network.cuts.get(outputs)) is None:
        ports = {name: _port(network, name) for name in outputs}
        found = Cut(ports, _parts(network, list(dict.fromkeys(ports.values()))))
        if len(network.cuts) >= _MOST_CUTS:
            network.cuts.clear()
        network.cuts[outputs] = found
    return found


def _port(network: Network, name: str) -> Port:
    if port := network.port(name):
        return port
    raise InvalidRequestError(f"no tensor is named {quote(name)}; the outputs are {one_of(network.outputs)}", "outputs")


def _parts(network: Network, wanted: list[Port]) -> list[Partition | ModelRun]:
    """Works back from the last level, since each part adds to what is wanted of the earlier ones."""
    checked = list(map(Port, network.checked_nodes))
    levels, constants = _levels(nodes_leading_to(wanted + checked, lambda port: port.node.is_input))
    needed: list[dict[Port, None]] = [{} for _ in range(1 + max(levels.values(), default=0))]

    def need(port: Port) -> None:
        if not port.node.is_input:
            needed[levels[port.node]][port] = None

    for port in wanted:
        need(port)
    parts: list[Partition | ModelRun] = []
    traced = 0
    for level in reversed(range(len(needed))):
        for run in _model_runs([port for port in needed[level] if port.node.model]):
            parts.append(run)
            for port in run.node.inputs.values():
                _require_tensor(port)
                if not port.node.constant:  # A model reads a constant where it lies.
                    need(port)

        def is_given(port: Port, level: int = level) -> bool:
            """What follows from constants and sizes is traced again in each partition that needs it."""
            return port.node.is_input or (port.node not in constants and levels[port.node] < level)

        outputs = [port for port in needed[level] if not port.node.model]
        unused = [port for port in checked if not levels[port.node]] if level == 0 else []
        if nodes := nodes_leading_to(outputs + unused, is_given):
            if (traced := traced + len(nodes)) > 2 * MOST_NODES:
                raise UnsupportedError(
                    f"expected at most {2 * MOST_NODES:,} nodes in all partitions, each with the constants it needs",
                    "nodes",
                )
            given = dict.fromkeys(port for node in nodes for port in node.inputs.values() if is_given(port))
            known = {node.inputs[name] for node in nodes for name in node.known_inputs}
            for port in given:
                _require_tensor(port)
                need(port)
            inputs, known_inputs = [x for x in given if x not in known], [x for x in given if x in known]
            parts.append(Partition(inputs, known_inputs, nodes, outputs, network.is_from_file))
    return parts[::-1]


def _levels(nodes: list[NetworkNode]) -> tuple[dict[NetworkNode, int], set[NetworkNode]]:
    """How many cuts lie before each node, and the nodes whose results follow from constants and sizes.

    A model runs after the partition of its level, and what reads it lies on a later one.
    """
    levels: dict[NetworkNode, int] = {}
    constants: set[NetworkNode] = set()
    for node in nodes:
        levels[node] = 0
        for name, (source, output) in node.inputs.items():
            if not source.is_input:
                must_see = name in node.known_inputs + node.checked_inputs and source not in constants
                is_cut = must_see or output in source.hosted or source.model is not None
                levels[node] = max(levels[node], levels[source] + is_cut)
        is_constant = not node.reads_values or all(port.node in constants for port in node.inputs.values())
        if is_constant and not node.hosted and not node.model:
            constants.add(node)
    return levels, constants


def _model_runs(ports: list[Port]) -> list[ModelRun]:
    """Each model's tensors come in its own order, so that it has the same plan whoever asks for them."""
    names: dict[NetworkNode, set[str]] = {}
    for node, name in ports:
        names.setdefault(node, set()).add(name)
    runs = []
    for node, wanted in names.items():
        assert node.model
        outputs = [name for name in node.model.outputs if name in wanted] + sorted(wanted - node.model.outputs.keys())
        runs.append(ModelRun(node, node.model, tuple(outputs)))
    return runs


def _require_tensor(port: Port) -> None:
    place = port.node.place
    while port.node.model:
        port = _port(port.node.model, port.name)
    if port.name in port.node.hosted and port.name in _NO_TENSORS:
        raise UnsupportedError(f"{port.name} can be an output of the graph, and no node's input", place)
