"""Traces a model at loading, so that whatever it lacks is named then: a type, or a form of an operator."""

from engine.graph.builder import Builder
from engine.graph.network import Network, NetworkNode, nodes_leading_to
from engine.program.operator import Values
from schemas import OpserveError, UnsupportedError

_SIDES = (224, 320, 32, 1)
"""What is tried for the sizes that a file leaves free."""


def tried(network: Network) -> Network:
    """A node is refused if it is unsupported at every size that reaches it. Other errors may be those of the size."""
    if any(spec.shape is None for spec in network.specs.values()):
        return network
    nodes = nodes_leading_to(network.outputs.values(), lambda port: port.node.is_input)
    passed, refused = set[NetworkNode](), dict[NetworkNode, OpserveError]()
    is_free = any(None in (spec.shape or ()) for spec in network.specs.values())
    for side in _SIDES if is_free else _SIDES[:1]:
        if _trace(network, nodes, side, passed, refused):
            return network
    if errors := [error for node, error in refused.items() if node not in passed]:
        first, *others = {error.detail: error for error in errors}.values()
        raise UnsupportedError("; ".join([first.detail, *map(str, others[:8])]), first.field)
    return network


def _trace(
    network: Network,
    nodes: list[NetworkNode],
    side: int,
    passed: set[NetworkNode],
    refused: dict[NetworkNode, OpserveError],
) -> bool:
    """Notes what becomes of each node that can be reached. Returns whether none failed."""
    b, made, succeeds = Builder(), dict[NetworkNode, Values](), True
    for name, port in network.inputs.items():
        try:
            made[port.node] = {port.name: b.program.add_input(name, network.specs[name].with_one_item().sample(side))}
        except OpserveError:
            succeeds = False
    for node in nodes:
        if not all(port.name in made.get(port.node, ()) for port in node.inputs.values()):
            continue
        inputs = {name: made[port.node][port.name] for name, port in node.inputs.items()}
        if not all(b.is_constant(inputs[name]) for name in node.known_inputs):
            continue  # Only a run can tell what it becomes.
        try:
            made[node] = node.add_to(b, inputs)
            passed.add(node)
        except UnsupportedError as error:
            refused[node], succeeds = error, False
        except OpserveError:
            succeeds = False
    return succeeds
