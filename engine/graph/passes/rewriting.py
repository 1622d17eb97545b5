"""One pass over a program, in which a rule may replace each node by others."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from engine.graph.builder import Builder
from engine.primitives import Value
from engine.program import Node, Program
from schemas import OpserveError


class Rewriter(Builder):
    """Holds the new program, up to the node in hand."""

    def __init__(self) -> None:
        super().__init__()
        self.readers = Counter[Value]()

    def made_by(self, value: Value, *operators: str, alone: bool = False) -> Node | None:
        """The node that gives `value`, if it is one of these. With `alone`, only if nothing else reads the value."""
        node = self.producers.get(value)
        return node if node and node.operator.name in operators and not (alone and self.readers[value] > 1) else None

    def redo(self, node: Node, inputs: Mapping[str, Value] | None = None, **changes: Any) -> Value:
        """`node` again, with other inputs or fields."""
        descriptor = node.descriptor
        stated = {name: getattr(descriptor, name) for name in descriptor.model_fields_set}
        return self.add(
            node.operator, {**node.inputs, **(inputs or {})}, stated | changes if changes else descriptor
        ).output


Rule = Callable[[Rewriter, Node], Value | None]
"""Gives the value that takes the place of a node's one output, or None to keep the node."""


def rewritten(program: Program, rule: Rule) -> Program:
    b, moved = Rewriter(), dict[Value, Value]()
    b.program.inputs = program.inputs
    b.readers.update([*program.outputs.values(), *(x for node in program.nodes for x in node.inputs.values())])
    for value, storage in program.constants.items():
        b.adopt(value, storage)
    for node in program.nodes:
        node = replace(node, inputs={name: moved.get(x, x) for name, x in node.inputs.items()})
        b.name, result = node.name, None
        if len(node.outputs) == 1:
            # Operators know best what they take, so a rule may just try. What it added is then pruned.
            with suppress(OpserveError):
                result = rule(b, node)
        if result is None:
            b.append(node)
        else:
            moved[node.output] = result = b.retag(result, node.output.info)
            b.readers[result] += b.readers[node.output]
    return b.program.leading_to({name: moved.get(y, y) for name, y in program.outputs.items()})
