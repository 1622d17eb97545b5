"""Makes a network of a graph."""

import graphlib
from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import Any

from engine.graph.network import Network, NetworkNode, Port
from engine.graph.tracing import add_operator
from engine.operators.registry import find_operator
from engine.primitives import Constant
from engine.program.operator import Operator
from schemas import (
    Graph,
    GraphNode,
    InputSpec,
    InvalidRequestError,
    OpserveError,
    PreprocessDescriptor,
    TensorInfo,
    UnknownModelError,
)
from schemas.errors import one_of, quote, shorten
from schemas.graph import check_name

Finder = Callable[[str], Port | None]


def network_of(
    graph: Graph,
    inputs: Mapping[str, InputSpec],
    constants: Mapping[str, tuple[TensorInfo, Constant]],
    find_model: Callable[[str], Network],
) -> Network:
    network, tensors, nodes = Network(), dict[str, Port](), dict[str, Finder]()
    _check_names(inputs=list(inputs), constants=list(constants), nodes=[node.name for node in graph.nodes])
    tensors |= {name: network.add_input(name, spec) for name, spec in inputs.items()}
    tensors |= {name: Port(NetworkNode.of_constant(name, *stated)) for name, stated in constants.items()}

    def find(source: str) -> Port | None:
        node, dot, output = source.partition(".")
        if source in tensors or not dot:
            return tensors.get(source)
        return nodes[node](output) if node in nodes else None

    def require(source: str, field: str) -> Port:
        if port := find(source):
            return port
        node, dot, output = source.partition(".")
        if dot and node in nodes:
            raise InvalidRequestError(f"the model of {quote(node)} has no tensor named {quote(output)}", field)
        hint = ""
        if any(other.name == source for other in graph.nodes):
            hint = f"; a node's output is named like {shorten(node)}.output"
        raise InvalidRequestError(f"no {'node' if dot else 'input or constant'} is named {quote(node)}{hint}", field)

    for node in _in_order(graph, tensors):
        try:
            sources = {name: require(source, f"inputs.{shorten(name)}") for name, source in node.inputs.items()}
            if node.model is not None:
                nodes[node.name] = _model(node, sources, find_model)
            elif _find_operator(node).each_row_of in sources:
                nodes[node.name] = _for_each_row(node, sources)
            else:
                network.checked_nodes.append(_operator(node, sources, f"nodes.{node.name}"))
                nodes[node.name] = partial(Port, network.checked_nodes[-1])
        except OpserveError as error:
            raise error.within(f"nodes.{node.name}") from None
    network.outputs = {name: require(source, f"outputs.{shorten(name)}") for name, source in graph.outputs.items()}
    network.find, network.frame_readers = find, _frame_readers(graph, list(inputs), find_model)
    return network


def _frame_readers(
    graph: Graph, inputs: list[str], find_model: Callable[[str], Network]
) -> dict[str, tuple[PreprocessDescriptor, ...]]:
    readers = dict.fromkeys(set(inputs) - set(graph.outputs.values()), tuple[PreprocessDescriptor, ...]())
    for node in graph.nodes:
        for port, source in node.inputs.items():
            if source not in readers:
                continue
            if node.model is not None and (inner := find_model(node.model).frame_readers.get(port)):
                readers[source] += inner
            elif (node.operator, port) == ("preprocess", "input"):
                region = {"region": {"width": 1, "height": 1}} if "boxes" in node.inputs else {}
                readers[source] += (PreprocessDescriptor.parse((node.descriptor or {}) | region),)
            else:
                del readers[source]
    return readers


def _check_names(**groups: list[str]) -> None:
    seen: set[tuple[bool, str]] = set()
    for group, names in groups.items():
        for name in names:
            try:
                check_name(name)
            except OpserveError as error:
                raise error.within(group) from None
            # The dot tells a node's output from a tensor of the same name.
            if (key := (group == "nodes", name)) in seen:
                raise InvalidRequestError("this name is taken", f"{group}.{name}")
            seen.add(key)


def _in_order(graph: Graph, tensors: Container[str]) -> list[GraphNode]:
    nodes = {node.name: node for node in graph.nodes}
    reads = {
        name: [source.partition(".")[0] for source in node.inputs.values() if "." in source and source not in tensors]
        for name, node in nodes.items()
    }
    try:
        return [nodes[name] for name in graphlib.TopologicalSorter(reads).static_order() if name in nodes]
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise InvalidRequestError(f"it is part of a cycle: {shorten(' → '.join(cycle))}", f"nodes.{cycle[0]}") from None


def _find_operator(node: GraphNode) -> Operator[Any]:
    try:
        return find_operator(node.operator or "")
    except OpserveError as error:
        raise InvalidRequestError(error.detail, "operator") from None


def _for_each_row(node: GraphNode, sources: Mapping[str, Port]) -> Finder:
    """The node becomes a model, so that it is a partition by itself."""
    alone = Network()
    only = _operator(node, {name: alone.add_input(name, InputSpec()) for name in sources}, "")
    alone.outputs, alone.find = {"output": Port(only, "output")}, partial(Port, only)
    row_input = _find_operator(node).each_row_of
    return partial(Port, NetworkNode(node.name, sources, place=f"nodes.{node.name}", model=alone, row_input=row_input))


def _operator(node: GraphNode, sources: Mapping[str, Port], place: str) -> NetworkNode:
    operator = _find_operator(node)
    operator.check_names(sources)
    descriptor = operator.read_descriptor(node.descriptor)
    return NetworkNode(
        node.name,
        sources,
        partial(add_operator, operator, descriptor),
        place,
        checked_inputs=tuple(name for name in operator.records if name in sources),
        hosted=operator.hosted,
        key=(node.name, operator.name, descriptor.key),
    )


def _model(node: GraphNode, sources: Mapping[str, Port], find_model: Callable[[str], Network]) -> Finder:
    try:
        model = find_model(node.model or "")
    except UnknownModelError as error:
        raise InvalidRequestError(str(error), "model") from None
    except OpserveError as error:
        raise error.within("model") from None
    sources = model.by_own_names(sources)
    if odd := sources.keys() ^ model.inputs.keys():
        raise InvalidRequestError(f"{node.model} takes {one_of(model.inputs)}", f"inputs.{shorten(min(odd))}")
    placed = NetworkNode(node.name, sources, place=f"nodes.{node.name}", model=model)
    return lambda name: Port(placed, name) if model.port(name) else None
