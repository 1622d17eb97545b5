"""Rewrites a traced program into one that gives the same results sooner.

Most rules keep every bit. Those that round differently leave alone the floats from which integers are taken, as
`Rewriter.may_round` tells them. The exception is a product of dequantized bytes, which is always summed in integers.
"""

from engine.graph.passes.fusion import chain_pointwise, fuse_into_products, fuse_padding
from engine.graph.passes.integers import delay_dequantizing, give_integers, quantize_parts, take_integers
from engine.graph.passes.layout import ChannelsLast
from engine.graph.passes.narrowing import narrowed
from engine.graph.passes.rewriting import Pass, rewritten
from engine.graph.passes.simplify import find_activations, find_channel_shuffle, simplify_moves
from engine.graph.passes.tables import tabulate
from engine.graph.passes.transformers import find_attention, find_fully_connected, find_layer_normalization
from engine.operators.registry import ALL_OPERATORS
from engine.program.program import Program
from engine.program.target import Target
from engine.program.traits import Trait
from schemas.options import Precision


def passes() -> list[Pass]:
    """The passes in order. Some hold state, so they serve for one program."""
    return [
        Pass(simplify_moves),
        Pass(find_channel_shuffle, on=("retag",), needs="permute"),
        Pass(find_activations, on=(Trait.POINTWISE,)),
        Pass(delay_dequantizing, needs="dequantize"),
        Pass(quantize_parts, on=("quantize",), needs="concatenate"),
        Pass(tabulate, on=("quantize",)),
        Pass(find_fully_connected, on=("gemm",)),
        Pass(fuse_into_products, on=(Trait.SCALES_CHANNELS,), needs=Trait.TAKES_EPILOGUE),
        Pass(take_integers, needs="dequantize"),
        Pass(give_integers, on=("quantize",)),
        Pass(find_attention, on=("gemm",), needs="softmax"),
        Pass(find_layer_normalization, on=("elementwise",), needs="reduce"),
        Pass(fuse_padding, on=("convolution",), needs="pad"),
        Pass(ChannelsLast(), needs=Trait.PREFERS_CHANNELS_LAST),
        Pass(simplify_moves, needs=Trait.PREFERS_CHANNELS_LAST),
        Pass(chain_pointwise, on=(Trait.POINTWISE,)),
    ]


def optimized(program: Program, target: Target | None) -> Program:
    """With no `target`, the nodes stay as they are stated. So does a single one, which has nothing to join."""
    if target and len(program.nodes) > 1:
        for each in passes():
            program = rewritten(program, each, target)
    if target and target.precision is Precision.F16:
        program = narrowed(program, target)
    return with_own_outputs(program)


def with_own_outputs(program: Program) -> Program:
    """Each output needs storage that nothing else has, and that each run fills."""
    varying, taken = set(program.inputs.values()), set(program.inputs.values())
    for node in program.nodes:
        if not varying.isdisjoint(node.inputs.values()):
            varying.update(node.outputs.values())
    for name, value in program.outputs.items():
        if value in taken or value not in varying:
            program.outputs[name] = program.add_node(ALL_OPERATORS["retag"], {"input": value}, value.info).output
        taken.add(value)
    return program
