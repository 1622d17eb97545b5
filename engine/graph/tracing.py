"""Makes a program of a partition or of a lone operator, for inputs with given metadata."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from engine.graph.builder import Builder
from engine.graph.network import NetworkNode, Port
from engine.graph.partitions import Partition
from engine.primitives import UNREAD, Constant, Value
from engine.program.operator import Infos, Operator, Values
from engine.program.program import Node, Program, infos_of
from schemas import InvalidRequestError, Tensor, TensorInfo
from schemas.base import Schema
from schemas.errors import one_of, quote, shorten


class Check(NamedTuple):
    """A node that must see the values of some inputs before the kernels run."""

    node: Node
    reads: Mapping[str, str]
    """The program's input for each of those."""
    place: str


class Host(NamedTuple):
    """A node whose outputs the host finishes after the kernels."""

    node: Node
    reads: Mapping[str, str]
    """The program's output for each of the node's."""
    gives: Mapping[str, str]
    """For each result that it gives, the name that the operator has for it."""


class Traced(NamedTuple):
    """A program, and the host's work on either side of it."""

    program: Program
    results: Sequence[str]
    """The names of what a run gives. Each is an output of the program, unless one of the `hosts` gives it."""
    checks: Sequence[Check] = ()
    hosts: Sequence[Host] = ()

    @classmethod
    def of(cls, program: Program) -> "Traced":
        """A program with no work on the host."""
        return cls(program, list(program.outputs))


def trace(partition: Partition, infos: Iterable[TensorInfo], known: Iterable[Tensor]) -> Traced:
    """Inputs and results are named by their number."""
    b, made, checks = Builder(), dict[NetworkNode, Values](), list[Check]()
    names = {port: str(n) for n, port in enumerate(partition.inputs)}
    given = {port: b.program.add_input(name, x) for (port, name), x in zip(names.items(), infos, strict=True)}
    for port, x in zip(partition.known_inputs, known, strict=True):
        given[port] = b.constant(Tensor.wrap(x.info, x.storage.copy()))

    def value_of(port: Port, reader: NetworkNode | None = None, name: str = "") -> Value:
        if value := given.get(port) or made[port.node].get(port.name):
            return value
        raise InvalidRequestError(
            f"the node {quote(port.node.name)} gives {one_of(made[port.node])}, not {quote(port.name)}",
            f"{reader.place}.inputs.{name}" if reader else "outputs",
        )

    for node in partition.nodes:
        inputs = {name: value_of(port, node, name) for name, port in node.inputs.items()}
        made[node] = node.add_to(b, inputs)
        if node.checked_inputs:
            unseen = {name: names[node.inputs[name]] for name in node.checked_inputs if not b.is_constant(inputs[name])}
            checks.append(Check(b.program.nodes[-1], unseen, node.place))

    results = {str(n): port for n, port in enumerate(partition.outputs)}
    outputs: dict[str, Value] = {}
    hosted: dict[NetworkNode, dict[str, Port]] = {}
    for name, port in results.items():
        value = value_of(port)
        if port.name in port.node.hosted:
            hosted.setdefault(port.node, {})[name] = port
        else:
            outputs[name] = value
    hosts = []
    for ports in hosted.values():
        first, port = next(iter(ports.items()))
        maker = b.producers[value_of(port)]
        reads = {own: f"{first}.{own}" for own in maker.outputs}
        outputs |= {reads[own]: y for own, y in maker.outputs.items()}
        hosts.append(Host(maker, reads, {name: _hosted_name(maker, port) for name, port in ports.items()}))
    return Traced(b.program.leading_to(outputs), list(results), checks, hosts)


def trace_operator(
    operator: Operator[Any], descriptor: Schema, infos: Infos, constants: Mapping[str, tuple[TensorInfo, Constant]]
) -> Traced:
    """A network of one node. Inputs and results have the operator's own names."""
    b = Builder()
    inputs = {name: b.program.add_input(name, info) for name, info in infos.items()}
    for name, (info, constant) in constants.items():
        if name in inputs:
            raise InvalidRequestError("it is both an input and a constant", f"inputs.{shorten(name)}")
        inputs[name] = b.adopt(Value(info), constant)
    results = list(add_operator(operator, descriptor, b, inputs))
    (node,) = b.program.nodes
    b.program.outputs.update(node.outputs)
    unseen = {name: name for name in operator.records if name in infos}
    checks = [Check(node, unseen, "")] if unseen else []
    hosts = [Host(node, {x: x for x in node.outputs}, {x: x for x in results})] if operator.hosted else []
    return Traced(b.program, results, checks, hosts)


def add_operator(operator: Operator[Any], descriptor: Schema, b: Builder, inputs: Values) -> Values:
    """Returns a value for each output that the operator describes. A hosted one only stands for its node."""
    node = b.add(operator, inputs, descriptor)
    listed = [name for name in operator.records if name in inputs and b.is_constant(inputs[name])]
    if listed and not any(b.program.constants.get(inputs[name]) is UNREAD for name in listed):
        operator.check_values(infos_of(inputs), {name: b.known(inputs[name]) for name in listed})
    if not operator.hosted:
        return node.outputs
    return {name: node.outputs.get(name, node.output) for name in operator.describe(infos_of(node.outputs))}


def _hosted_name(maker: Node, port: Port) -> str:
    """A file's format may have another name for it than the operator has."""
    return port.name if port.name in maker.operator.hosted else maker.operator.hosted[0]
