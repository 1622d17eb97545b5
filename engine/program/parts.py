"""Some of a program's nodes, as a program of their own."""

from collections import Counter
from collections.abc import Sequence

from engine.program.program import Node, Program, nodes_for


class Parts:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._producers = {y: node for node in program.nodes for y in node.outputs.values()}
        self._varying, outputs = set(program.inputs.values()), set(program.outputs.values())
        self.nodes: list[Node] = []
        """Those that each run computes."""
        for node in program.nodes:
            if not self._varying.isdisjoint(node.inputs.values()) or not outputs.isdisjoint(node.outputs.values()):
                self.nodes.append(node)
                self._varying.update(node.outputs.values())
        self._readers = Counter([*outputs, *(x for node in self.nodes for x in node.inputs.values())])

    def of(self, nodes: Sequence[Node]) -> Program:
        """It computes the constants that `nodes` need, and gives those of their results that others want."""
        read, made = (
            Counter(x for node in nodes for x in node.inputs.values()),
            [y for node in nodes for y in node.outputs.values()],
        )
        stored, own = self._program.constants, set(made)
        preparing = nodes_for([x for x in read if x not in self._varying], self._producers, stored.__contains__)
        inputs = [x for x in read if x in self._varying and x not in own]
        outputs = [y for y in made if self._readers[y] > read[y]]
        return Program(
            {f"x{number}": x for number, x in enumerate(inputs)},
            {x: stored[x] for node in (*preparing, *nodes) for x in node.inputs.values() if x in stored},
            [*preparing, *nodes],
            {f"y{number}": y for number, y in enumerate(outputs)},
        )
