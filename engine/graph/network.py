"""A graph or a model file, before any size is known. Its steps are traced anew for each set of input metadata."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from engine.graph.builder import Builder
from engine.primitives import Value
from engine.program.operator import Values
from schemas import InputSpec, OpserveError, Tensor, UnsupportedError

MOST_NODES = 50_000


class Port(NamedTuple):
    """One output of a step."""

    step: "NetworkNode"
    name: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class NetworkNode:
    name: str
    inputs: Mapping[str, Port] = field(default_factory=dict)
    trace: Callable[[Builder, Values], Values] | None = None
    """Adds the step's nodes. None for what a request supplies."""
    place: str = ""
    """The field to blame for its errors."""
    known_inputs: tuple[str, ...] = ()
    """The inputs whose values `trace` must know."""
    checked: tuple[str, ...] = ()
    """The inputs whose values the host must see before the step runs."""
    hosted: tuple[str, ...] = ()
    """The outputs that are finished on the host."""
    reads_values: bool = True
    """False if only its inputs' metadata matter."""

    @classmethod
    def constant(cls, name: str, load: Callable[[], Tensor]) -> "NetworkNode":
        return cls(name, {}, lambda b, _: {"": b.constant(load())}, f"constants.{name}")

    def add_to(self, builder: Builder, inputs: Values) -> Values:
        assert self.trace
        builder.name = self.name
        try:
            return self.trace(builder, inputs)
        except OpserveError as error:
            raise error.within(self.place) from None


@dataclass
class Network:
    inputs: dict[str, Port] = field(default_factory=dict)
    specs: dict[str, InputSpec] = field(default_factory=dict)
    outputs: dict[str, Port] = field(default_factory=dict)
    find: Callable[[str], Port | None] = lambda name: None
    """Any tensor, by its name."""
    labels: tuple[str, ...] = ()
    steps: list[NetworkNode] = field(default_factory=list)
    """Those that are checked even if no output needs them."""
    output_specs: dict[str, InputSpec] = field(default_factory=dict)
    """What the file says of its outputs."""

    def add_input(self, name: str, spec: InputSpec, then: Callable[[Builder, Value], Value] | None = None) -> Port:
        """Returns the input as it is once `spec` has admitted it."""

        def admit(b: Builder, inputs: Values) -> Values:
            x = b.retag(inputs[""], spec.admit(inputs[""].info))
            return {"": then(b, x) if then else x}

        self.inputs[name], self.specs[name] = Port(NetworkNode(name)), spec
        return (
            Port(NetworkNode(name, {"": self.inputs[name]}, admit, f"inputs.{name}"))
            if spec != InputSpec() or then
            else self.inputs[name]
        )

    def port(self, name: str) -> Port | None:
        return self.outputs.get(name) or self.find(name)

    def placed(self, name: str, sources: Mapping[str, Port]) -> Callable[[str], Port | None]:
        """A copy of it as the node `name` of another network. Returns the way to its tensors."""
        moved = {port: sources[input_name] for input_name, port in self.inputs.items()}
        copies: dict[NetworkNode, NetworkNode] = {}

        def move(port: Port) -> Port:
            return moved.get(port) or Port(copies[port.step], port.name)

        def find(tensor: str) -> Port | None:
            if (port := self.port(tensor)) is None:
                return None
            for step in network_nodes_for([port], lambda port: port in moved or port.step in copies):
                inputs = {key: move(source) for key, source in step.inputs.items()}
                copies[step] = replace(
                    step, name=f"{name}.{step.name}", inputs=inputs, place=f"nodes.{name}.{step.place}"
                )
            return move(port)

        return find


def network_nodes_for(
    ports: Iterable[Port], is_given: Callable[[Port], bool] = lambda port: not port.step.trace
) -> list[NetworkNode]:
    """Those that lead to `ports`, each after the ones that it reads."""
    ordered: dict[NetworkNode, None] = {}
    waiting = [(port.step, False) for port in reversed(list(ports)) if not is_given(port)]
    while waiting:
        step, is_ready = waiting.pop()
        if is_ready:
            ordered[step] = None
        elif step not in ordered:
            waiting.append((step, True))
            waiting += [(port.step, False) for port in reversed(list(step.inputs.values())) if not is_given(port)]
        if len(ordered) > MOST_NODES:
            raise UnsupportedError(f"expected at most {MOST_NODES:,} nodes, with those of its models", "nodes")
    return list(ordered)
