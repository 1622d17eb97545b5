"""Any chain of work on each byte by itself is one table of 256."""

import numpy as np

from engine.graph.passes.integers import is_byte, is_f32
from engine.graph.passes.rewriting import Rewriter
from engine.graph.passes.simplify import number_in
from engine.operators.common.results import rearranged, stored_alike
from engine.primitives import Value
from engine.program.program import Node, nodes_for
from schemas import Tensor
from schemas.data_type import AFFINE

_MOST_TABULATED = 32
"""The nodes that one table may stand for."""


def tabulate(b: Rewriter, node: Node) -> Value | None:
    """What leads from one tensor of bytes to a `quantize` is worked out for all 256, roundings included."""
    if not is_byte(node.output) or not (x := _Sources(b).of(node.inputs["input"])):
        return None
    if (before := b.made_by(node.inputs["input"], "dequantize")) and stored_alike(
        before.inputs["input"].info, node.output.info
    ):
        return None  # A later pass drops the pair.
    nodes = [*nodes_for([node.inputs["input"]], b.producers, lambda value: value is x or b.is_constant(value)), node]
    if [earlier.operator.name for earlier in nodes] == ["dequantize", "activation", "quantize"]:
        return None  # That one makes its own table.
    every_byte = np.arange(256, dtype=np.uint8).view(x.info.data_type.dtype)
    tabulated = {x: b.constant(Tensor.wrap(rearranged(x.info, [256]), every_byte))}
    for earlier in nodes:
        inputs = {port: tabulated.get(value, value) for port, value in earlier.inputs.items()}
        tabulated[earlier.output] = b.redo(earlier, inputs)
    if not b.is_known(table := tabulated[node.output]):
        return None
    return b("lookup", x, b.constant(Tensor.wrap(table.info, b.known(table))))


class _Sources:
    """Finds the earliest bytes that a value is a function of, element by element."""

    def __init__(self, b: Rewriter) -> None:
        self._b = b
        self._found: dict[Value, Value | None] = {}

    def of(self, y: Value) -> Value | None:
        if y not in self._found:
            self._found[y] = y if is_byte(y) and y.info.data_type in AFFINE and not self._b.is_constant(y) else None
            if len(self._found) <= _MOST_TABULATED:
                sources = {self.of(x) for x in self._operands(y)}
                if len(sources) == 1 and None not in sources:
                    self._found[y] = sources.pop()
        return self._found[y]

    def _operands(self, y: Value) -> list[Value]:
        """The tensors that `y` is a function of, if a table can hold that function."""
        b = self._b
        node = b.made_by(y, "activation", "elementwise", "quantize", "dequantize", "lookup")
        if node is None or b.is_constant(y) or y.info.quantization_axis is not None:
            return []
        if node.operator.name in ("activation", "elementwise"):
            return [x for x in node.inputs.values() if number_in(b, x) is None] if is_f32(node) else []
        x, *others = node.inputs.values()
        has_own_range = y.info.data_type.dtype.kind != "f" and y.info.data_type not in AFFINE
        return [] if has_own_range or not all(map(b.is_known, others)) else [x]
