"""Rewrites a traced program into one that gives the same results sooner."""

from engine.graph.glue import RETAG
from engine.graph.passes.fusion import chain_pointwise, fuse_into_products, fuse_padding
from engine.graph.passes.integers import delay_dequantizing, give_integers, take_integers
from engine.graph.passes.layout import ChannelsLast
from engine.graph.passes.rewriting import Rule, rewritten
from engine.graph.passes.simplify import find_activations, simplify_moves
from engine.program import Program


def optimized(program: Program) -> Program:
    rules: list[Rule] = [
        simplify_moves,
        find_activations,
        delay_dequantizing,
        fuse_into_products,
        take_integers,
        give_integers,
        fuse_padding,
        ChannelsLast(),
        simplify_moves,
        chain_pointwise,
    ]
    for rule in rules:
        program = rewritten(program, rule)
    return _with_own_outputs(program)


def _with_own_outputs(program: Program) -> Program:
    """Each output needs storage that nothing else has, and that each run fills."""
    varying, taken = set(program.inputs.values()), set(program.inputs.values())
    for node in program.nodes:
        if not varying.isdisjoint(node.inputs.values()):
            varying.update(node.outputs.values())
    for name, value in program.outputs.items():
        if value in taken or value not in varying:
            program.outputs[name] = program.add_node(RETAG, {"input": value}, value.info).output
        taken.add(value)
    return program
