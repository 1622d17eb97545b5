"""Rewrites a traced program into one that gives the same results sooner.

Most rules keep every bit. Those that round differently leave alone the floats from which integers are taken, as
`Rewriter.may_round` tells them. The exception is a product of dequantized bytes, which is always summed in integers.
"""

from engine.graph.passes.fusion import chain_pointwise, fuse_into_products, fuse_padding
from engine.graph.passes.integers import delay_dequantizing, give_integers, tabulate, take_integers
from engine.graph.passes.layout import ChannelsLast
from engine.graph.passes.rewriting import Rule, rewritten
from engine.graph.passes.simplify import find_activations, simplify_moves
from engine.operators.internal.retag import RETAG
from engine.program.program import Program


def rules() -> list[Rule]:
    """The rule of each pass, in order. They serve for one program."""
    return [
        simplify_moves,
        find_activations,
        delay_dequantizing,
        tabulate,
        fuse_into_products,
        take_integers,
        give_integers,
        fuse_padding,
        ChannelsLast(),
        simplify_moves,
        chain_pointwise,
    ]


def optimized(program: Program) -> Program:
    for rule in rules():
        program = rewritten(program, rule)
    return with_own_outputs(program)


def with_own_outputs(program: Program) -> Program:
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
