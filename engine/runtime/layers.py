"""Runs a program one node at a time, so that each node's results can be timed, checked or replaced."""

from collections.abc import Callable, Mapping

from engine.program.program import Node, Program
from engine.runtime.plan import Plan
from schemas import Tensor

LayerRunner = Callable[[Node, Program, dict[str, Tensor]], Mapping[str, Tensor]]
"""From a node, a program of that node alone and that program's inputs, to its outputs."""


def run_layer_by_layer(
    program: Program, inputs: Mapping[str, Tensor], plan: Callable[[Program], Plan], run_layer: LayerRunner
) -> dict[str, Tensor]:
    """The program's outputs. A node that only derives constants is no layer, and is run with `plan`."""
    constants, outputs = dict(program.constants), set(program.outputs.values())
    values = {value: inputs[name] for name, value in program.inputs.items()}
    for node in program.nodes:
        varying = {port: x for port, x in node.inputs.items() if x in values}
        fixed = {x: constants[x] for x in node.inputs.values() if x not in values}
        alone = Program(varying, fixed, [node], dict(node.outputs))
        if varying or not outputs.isdisjoint(node.outputs.values()):
            computed = run_layer(node, alone, {port: values[x] for port, x in varying.items()})
            values |= {y: computed[port] for port, y in node.outputs.items()}
        else:
            computed = plan(alone).run({})
            constants |= {y: computed[port].storage for port, y in node.outputs.items()}
    return {name: values[y] for name, y in program.outputs.items()}
