"""A graph or a model file, before any size is known. Its nodes are traced anew for each set of input metadata."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from engine.graph.builder import Builder
from engine.primitives import Constant, Value
from engine.program.operator import Values
from schemas import InputSpec, OpserveError, PreprocessDescriptor, TensorInfo, UnsupportedError

T = TypeVar("T")

MOST_NODES = 50_000

_numbers = itertools.count()


class Port(NamedTuple):
    """One output of a node."""

    node: "NetworkNode"
    name: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class NetworkNode:
    """It has a `trace`, a `model` or a `constant`. With none, it is what a request supplies."""

    name: str
    inputs: Mapping[str, Port] = field(default_factory=dict)
    trace: Callable[[Builder, Values], Values] | None = None
    """Adds its operators to a program."""
    place: str = ""
    """The field to blame for its errors."""
    model: "Network | None" = None
    """The network that it runs, on that network's own plans. Its outputs are that network's tensors."""
    constant: tuple[TensorInfo, Constant] | None = None
    known_inputs: tuple[str, ...] = ()
    """The inputs whose values `trace` must know."""
    checked_inputs: tuple[str, ...] = ()
    """The inputs whose values the host must see before the node runs."""
    hosted: tuple[str, ...] = ()
    """The outputs that are finished on the host."""
    row_input: str = ""
    """An input whose rows its `model` takes one by one."""
    reads_values: bool = True
    """False if only its inputs' metadata matter."""
    key: object = field(default_factory=_numbers.__next__)
    """Nodes whose keys have the same `repr` add the same operators, so the networks that hold them can share plans."""

    @classmethod
    def of_constant(cls, name: str, info: TensorInfo, constant: Constant) -> "NetworkNode":
        return cls(name, place=f"constants.{name}", constant=(info, constant), key=(info.key, constant.key))

    @property
    def is_input(self) -> bool:
        return not (self.trace or self.model or self.constant)

    def add_to(self, builder: Builder, inputs: Values) -> Values:
        if self.constant:
            info, constant = self.constant
            return {"": builder.adopt(Value(info), constant)}
        assert self.trace
        builder.name = self.name
        try:
            return self.trace(builder, inputs)
        except OpserveError as error:
            raise error.within(self.place) from None


@dataclass
class FileNotes:
    """What a model's file says beside its layers."""

    metadata: dict[str, str] = field(default_factory=dict)
    attachments: dict[str, bytes] = field(default_factory=dict)
    """The small files that are appended to it, and TFLite's own metadata."""
    detections: tuple[str, ...] = ()
    """The boxes, classes and scores that TFLite's detection operator gives."""
    is_tflite: bool = False


@dataclass(eq=False)
class Network:
    inputs: dict[str, Port] = field(default_factory=dict)
    specs: dict[str, InputSpec] = field(default_factory=dict)
    outputs: dict[str, Port] = field(default_factory=dict)
    find: Callable[[str], Port | None] = lambda name: None
    """Any tensor, by its name."""
    labels: tuple[str, ...] = ()
    frame_readers: dict[str, tuple[PreprocessDescriptor, ...]] = field(default_factory=dict)
    """For each input that only `preprocess` reads, how it does so. One that takes boxes is given a region."""
    notes: FileNotes | None = None
    """Only an ONNX or TFLite file has them."""
    input_aliases: dict[str, str] = field(default_factory=dict)
    """Other names by which inputs may be given."""
    signatures: dict[str, Callable[[], "Network"]] = field(default_factory=dict)
    """For each way into the file that it names, what reads that as a network of its own."""
    checked_nodes: list[NetworkNode] = field(default_factory=list)
    """The nodes that are traced even if no output needs them."""
    output_specs: dict[str, InputSpec] = field(default_factory=dict)
    """What the file says of its outputs."""
    is_from_file: bool = False
    """Whether it is a model that was loaded to stay, and not a graph that came with a request."""
    is_task: bool = False
    """Whether it was built around a model, to take frames at that model's own size."""
    cuts: dict[tuple[str, ...], Any] = field(default_factory=dict)
    """Its partitions, for each of the last few choices of outputs."""

    def add_input(self, name: str, spec: InputSpec, then: Callable[[Builder, Value], Value] | None = None) -> Port:
        """Returns the input as it is once `spec` has admitted it."""

        def admit(b: Builder, inputs: Values) -> Values:
            x = b.retag(inputs[""], spec.admit(inputs[""].info))
            return {"": then(b, x) if then else x}

        self.inputs[name], self.specs[name] = Port(NetworkNode(name)), spec
        if spec == InputSpec() and not then:
            return self.inputs[name]
        admitted = NetworkNode(name, {"": self.inputs[name]}, admit, f"inputs.{name}")
        if not then:
            # With equal keys, the graphs around all versions of a model share one plan of their `preprocess`.
            admitted = replace(admitted, key=(name, spec.key))
        return Port(admitted)

    def by_own_names(self, inputs: Mapping[str, T]) -> Mapping[str, T]:
        """An input that comes under both its names keeps them, and is then refused."""
        renamed = {self.input_aliases.get(name, name): x for name, x in inputs.items()}
        return renamed if len(renamed) == len(inputs) else inputs

    def port(self, name: str) -> Port | None:
        return self.outputs.get(name) or self.find(name)


def nodes_leading_to(ports: Iterable[Port], is_given: Callable[[Port], bool]) -> list[NetworkNode]:
    """From the given ports to `ports`, each node after the ones that it reads."""
    ordered: dict[NetworkNode, None] = {}
    waiting = [(port.node, False) for port in reversed(list(ports)) if not is_given(port)]
    while waiting:
        node, is_ready = waiting.pop()
        if is_ready:
            ordered[node] = None
        elif node not in ordered:
            waiting.append((node, True))
            waiting += [(port.node, False) for port in reversed(list(node.inputs.values())) if not is_given(port)]
        check_size(len(ordered))
    return list(ordered)


def check_size(nodes: int) -> None:
    if nodes > MOST_NODES:
        raise UnsupportedError(f"expected at most {MOST_NODES:,} nodes, with those of its models", "nodes")
