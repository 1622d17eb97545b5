"""Moves the products of a program to F16 arithmetic, and the tensors between them to F16.

All else stays F32: statistics and softmax, functions that grow without bound, and what follows the last products, such
as a detector's box arithmetic. So do the program's inputs and outputs.
"""

from typing import Any

import numpy as np

from engine.graph.passes.rewriting import DeclinedError, Rewriter
from engine.primitives import Value
from engine.primitives.pointwise import is_rare
from engine.program.program import Node, Program
from engine.program.target import Target
from engine.program.traits import Trait
from schemas import ActivationLayerInfo, DataType, Tensor
from schemas.data_type import FLOATS
from schemas.options import Precision

_UNBOUNDED = {"SQUARE", "SQRT", "EXP", "LOG", "DIV", "L2", "SQUARED_DIFF"}
"""These overflow F16 on ordinary values, or belong to a statistic. The rare functions need their digits too."""
_F16 = np.finfo(np.float16)
_MOST_WORKED_OUT = 1 << 12
"""The elements of a computed constant that are worth working out, to see its magnitude."""
_LEAST_COLUMNS = 8
"""A matrix product with fewer fills no vector of F16. In a network it is mostly arithmetic on coordinates."""
_ANSWERING_SHARE = 1 / 8
"""The last products give the answers. They keep F32 if they are at most this share of all the products' work."""


def narrowed(program: Program, target: Target) -> Program:
    b = Rewriter(program, target)
    for node in program.nodes:
        b.append(node)
    try:
        return _Narrower(b, program).program()
    except DeclinedError:  # Such as a reshaped matrix, whose blocks follow the size of its elements.
        return program


class _Narrower:
    def __init__(self, b: Rewriter, old: Program) -> None:
        """`b` holds the old nodes, so that it knows their constants."""
        self._b, self._old = b, old
        self._varying = [node for node in old.nodes if not b.is_constant(node.output)]
        self._products = {node.output for node in self._varying if self._is_float_product(node)}
        self._moved: dict[Value, Value] = {}
        self._widened: dict[Value, Value] = {}

    def program(self) -> Program:
        in_f16, wanted = self._products_in_f16(), self._wanted_in_f16()
        if not in_f16 and not wanted:
            return self._old
        self._b.program.nodes = []
        for node in self._old.nodes:
            self._b.name = node.name
            inputs = {port: self._moved.get(x, x) for port, x in node.inputs.items()}
            if node.output in in_f16:
                is_narrow = node.output in wanted and _is_bounded(node)
                self._add_in_f16(node, inputs, DataType.F16 if is_narrow else node.output.info.data_type)
            elif node.output in wanted and _passes_f16_on(node) and self._has_f16_operands(node, inputs):
                self._add_in_f16(node, self._with_narrow_constants(node, inputs), DataType.F16)
            else:
                self._add_in_f32(node, inputs)
        return self._b.program.leading_to({name: self._moved.get(y, y) for name, y in self._old.outputs.items()})

    def _is_float_product(self, node: Node) -> bool:
        if Trait.PRODUCT not in node.operator.traits:
            return False
        x, y = node.inputs[node.operator.inputs[0]].info, node.output.info
        is_matrix = node.operator.name in ("gemm", "fully_connected")
        mixes_coordinates = is_matrix and y.shape[-1] < _LEAST_COLUMNS and len(self._varying) > 1
        return x.data_type in FLOATS and y.data_type in FLOATS and not mixes_coordinates

    def _products_in_f16(self) -> set[Value]:
        """Their results. Those that a softmax reads keep F32, since it turns an error into a factor."""
        before_product, before_softmax = set[Value](), set[Value]()
        for node in reversed(self._varying):
            if node.output in self._products or not before_product.isdisjoint(node.outputs.values()):
                before_product.update(node.inputs.values())
            if node.operator.name == "softmax" or (node.output in before_softmax and _leaves_logits(node)):
                before_softmax.update(node.inputs.values())
        producers = self._b.producers
        last, work = self._products - before_product, {y: producers[y].work for y in self._products}
        are_cheap = sum(work[y] for y in last) <= _ANSWERING_SHARE * sum(work.values())
        chosen = self._products - before_softmax - (last if are_cheap else set())
        return {y for y in chosen if self._has_fitting_weights(producers[y])}

    def _has_fitting_weights(self, product: Node) -> bool:
        """A bias that is too small for F16 is also too small to matter."""
        factors = product.operator.inputs
        return all(self._fits(x, may_vanish=port not in factors) for port, x in product.inputs.items())

    def _wanted_in_f16(self) -> set[Value]:
        """The values that lead to a product through nodes that F16 can pass."""
        wanted, outputs = set[Value](), set(self._old.outputs.values())
        for node in reversed(self._varying):
            if node.output in self._products:
                wanted.update(node.inputs[port] for port in node.operator.inputs if node.inputs[port] not in outputs)
            elif node.output in wanted and _passes_f16_on(node):
                wanted.update(x for x in node.inputs.values() if x not in outputs)
        if len(self._varying) == 1:  # A lone operator on F16 has nothing after it to protect.
            wanted.update(y for y in outputs if y.info.data_type is DataType.F16)
        return wanted

    def _has_f16_operands(self, node: Node, inputs: dict[str, Value]) -> bool:
        """Whether no value would have to be narrowed for it, but for constants that F16 holds."""
        floats = [x for x in inputs.values() if x.info.data_type in FLOATS]
        varying = [x for x in floats if not self._b.is_constant(x)]
        is_narrow = bool(varying) and all(x.info.data_type is DataType.F16 for x in varying)
        return is_narrow and all(map(self._fits, floats))

    def _fits(self, x: Value, may_vanish: bool = False) -> bool:
        """False for a constant whose greatest magnitude is known to lie outside the normal range of F16."""
        greatest = self._greatest(x) if self._b.is_constant(x) and x.info.size else None
        if not greatest:
            return True
        return greatest <= float(_F16.max) and (may_vanish or greatest >= float(_F16.tiny))

    def _greatest(self, x: Value) -> float | None:
        """About the greatest magnitude of a constant. Large ones are followed back to the file, and not worked out."""
        node = self._b.producers.get(x)
        if x.info.data_type not in FLOATS:
            return None
        if node is None or x.info.size <= _MOST_WORKED_OUT:
            return self._b.summary(x, _greatest_finite) if self._b.is_known(x) else None
        first, *others = node.inputs.values()
        if Trait.MOVES_ONLY in node.operator.traits or node.operator.name in ("retag", "cast"):
            return self._greatest(first)
        if node.operator.name == "elementwise" and node.descriptor.operation == "MUL":
            factors = self._greatest(first), self._greatest(others[0])
            return factors[0] * factors[1] if factors[0] and factors[1] else None
        return None

    def _with_narrow_constants(self, node: Node, inputs: dict[str, Value]) -> dict[str, Value]:
        """An operator's weights may have any type, and its other operands must be alike."""
        narrow = dict(inputs)
        for port, x in inputs.items():
            if x.info.data_type is DataType.F32 and port not in node.operator.weights:
                narrow[port] = self._b.cast(x, DataType.F16)
        return narrow

    def _add_in_f16(self, node: Node, inputs: dict[str, Value], stored: DataType) -> None:
        self._add(node, inputs, stored)
        nodes = self._b.program.nodes
        nodes[-1] = nodes[-1]._replace(precision=Precision.F16)

    def _add_in_f32(self, node: Node, inputs: dict[str, Value]) -> None:
        """With the types of result that it had."""
        narrow = [port for port, x in inputs.items() if x.info.data_type is not node.inputs[port].info.data_type]
        if narrow and _reads_any_floats(node):
            return self._add(node, inputs, node.output.info.data_type)
        for port in narrow:
            if inputs[port] not in self._widened:
                self._widened[inputs[port]] = self._b.retag(
                    self._b.cast(inputs[port], DataType.F32), node.inputs[port].info
                )
            inputs[port] = self._widened[inputs[port]]
        self._b.append(node._replace(inputs=inputs))

    def _add(self, node: Node, inputs: dict[str, Value], stored: DataType) -> None:
        changes: dict[str, Any] = {}
        if node.operator.name == "retag":
            changes["data_type"] = stored
        elif "output_data_type" in type(node.descriptor).model_fields:
            changes["output_data_type"] = stored
        self._moved[node.output] = self._b.redo(node, inputs, **changes)


def _passes_f16_on(node: Node) -> bool:
    """Whether it may take F16 and give F16."""
    traits, x = node.operator.traits, next(iter(node.inputs.values()))
    keeps_range = Trait.KEEPS_RANGE in traits or Trait.MOVES_ONLY in traits or node.operator.name == "retag"
    are_floats = x.info.data_type in FLOATS and node.output.info.data_type in FLOATS
    fills_beyond = abs(getattr(node.descriptor, "value", 0)) > _F16.max
    return keeps_range and are_floats and _is_bounded(node) and not fills_beyond and not node.output.info.row_stride


def _is_bounded(node: Node) -> bool:
    fields = dict(node.descriptor)
    stages = [
        *fields.get("stages", ()),
        *(fields.get(name) for name in ("activation", "function", "operation", "pool_type")),
    ]
    names = [x.function if isinstance(x, ActivationLayerInfo) else x for x in stages]
    return _UNBOUNDED.isdisjoint(names) and not any(map(is_rare, names))


def _leaves_logits(node: Node) -> bool:
    """Whether it only moves values, or works on each by itself."""
    traits = node.operator.traits
    return (
        Trait.POINTWISE in traits
        or Trait.MOVES_ONLY in traits
        or node.operator.name in ("retag", "chain", "concatenate")
    )


def _reads_any_floats(node: Node) -> bool:
    """Whether it takes F16 beside F32, and stores its result as its descriptor says."""
    traits = node.operator.traits
    if node.output.info.data_type not in FLOATS:
        return False
    return (
        Trait.PRODUCT in traits
        or node.operator.name == "chain"
        or (Trait.ANY_STORAGE in traits and len(node.inputs) == 1)
    )


def _greatest_finite(x: Tensor) -> float:
    return float(np.max(abs(x.array), where=np.isfinite(x.array), initial=0))
