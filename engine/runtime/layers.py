"""Runs a program one node at a time, so that each node's results can be timed, checked or replaced."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import perf_counter
from typing import NamedTuple

from engine.graph.tracing import Traced
from engine.primitives import Constant
from engine.program.estimate import Guard, finish
from engine.program.operator import Output
from engine.program.program import Node, Program
from engine.runtime.agreement import values_of
from engine.runtime.plan import Outputs, Plan, checked_inputs, finished
from schemas import Records, Tensor
from schemas.options import Precision
from schemas.tensor import storage_for
from schemas.values import Array

LayerRunner = Callable[[Node, Traced, dict[str, Tensor]], Mapping[str, Tensor]]
"""From a node, a program of that node alone and that program's inputs, to its outputs."""


class Layer(NamedTuple):
    """One node of a plan, run by itself."""

    name: str
    operator: str
    output: Tensor
    seconds: float
    node: Node
    precision: Precision
    """What its kernels computed in."""


def precision_of(layers: Sequence[Layer]) -> Precision:
    return Precision.F16 if any(layer.precision is Precision.F16 for layer in layers) else Precision.F32


class LayerRecorder:
    """Times each layer, and keeps its result. Later layers read those of `following` in its place."""

    def __init__(self, plan: Callable[[Traced], Plan], guard: Guard | None, following: Sequence[Array]) -> None:
        self.layers: list[Layer] = []
        self._plan, self._guard, self._following = plan, guard, following

    def run(self, traced: Traced, inputs: Mapping[str, Tensor], within: Sequence[str]) -> dict[str, Output]:
        """The layers' names start with the names in `within`."""
        checked_inputs(traced, inputs)
        outputs = run_layer_by_layer(traced.program, inputs, self._plan, partial(self._run_layer, within))
        return finished(traced, outputs, self._guard)

    def _run_layer(self, within: Sequence[str], node: Node, alone: Traced, inputs: dict[str, Tensor]) -> Outputs:
        computed, seconds = _timed(self._plan(alone), inputs)
        if node.operator.name == "retag":
            return computed
        port, info, index = next(iter(node.outputs)), node.output.info, len(self.layers)
        name = ".".join([*within, node.name])
        self.layers.append(
            Layer(name, node.operator.name, _shown(node, computed, self._guard), seconds, node, computed.precision)
        )
        if index < len(self._following) and self._following[index].shape == info.shape and not node.operator.hosted:
            computed[port] = Tensor.wrap(info, storage_for(self._following[index], info))
        return computed


def run_layer_by_layer(
    program: Program, inputs: Mapping[str, Tensor], plan: Callable[[Traced], Plan], run_layer: LayerRunner
) -> dict[str, Tensor]:
    """The program's outputs. A node that only computes constants is no layer, and is run with `plan`."""
    constants, outputs = dict(program.constants), set(program.outputs.values())
    values = {value: inputs[name] for name, value in program.inputs.items()}
    readers = Counter(x for node in program.nodes for x in node.inputs.values())
    for node in program.nodes:
        varying = {port: x for port, x in node.inputs.items() if x in values}
        stored = {x: constants[x] for x in node.inputs.values() if x not in values}
        alone = Traced.of(Program(varying, stored, [node], dict(node.outputs)))
        if varying or not outputs.isdisjoint(node.outputs.values()):
            computed = run_layer(node, alone, {port: values[x] for port, x in varying.items()})
            values |= {y: computed[port] for port, y in node.outputs.items()}
        else:
            computed = plan(alone).run({})
            constants |= {y: Constant.held(computed[port].storage) for port, y in node.outputs.items()}
        readers.subtract(node.inputs.values())
        for x in stored:
            if not readers[x]:  # Or all of a model's weights would pile up.
                del constants[x]
    return {name: values[y] for name, y in program.outputs.items()}


def _shown(node: Node, computed: Mapping[str, Tensor], guard: Guard | None) -> Tensor:
    """A layer's first output. Back ends list records in any order, so those are shown as the host has sorted them."""
    first = next(iter(finish(node, computed, guard).values()))
    if isinstance(first, Records):
        return Tensor(values_of(first))
    return computed[next(iter(node.outputs))]


def _timed(plan: Plan, inputs: Mapping[str, Tensor]) -> tuple[Outputs, float]:
    """The best of three, since the first also pays for memory."""
    times = []
    for _ in range(3):
        start, outputs = perf_counter(), plan.run(inputs)
        times.append(perf_counter() - start)
    return outputs, min(times)
