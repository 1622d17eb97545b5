"""One pass over a program, in which a rule may replace each node by others."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from engine.graph.builder import Builder
from engine.primitives import Value
from engine.program.program import Node, Program
from engine.program.target import Target
from engine.program.traits import Trait
from schemas import ModelUnavailableError, OpserveError
from schemas.data_type import FLOATS


class DeclinedError(Exception):
    """An operator does not take the inputs that a rule has offered it, so the node stays as it is."""


class Rewriter(Builder):
    """Holds the new program, up to the node in hand, and what is known of the readers of the old one's values."""

    most_known_work = 1 << 20
    """Less than an importer may spend, since a rule can always leave its node alone."""

    def __init__(self, old: Program, target: Target) -> None:
        super().__init__()
        self.target = target
        self.program.inputs = old.inputs
        for value, constant in old.constants.items():
            self.adopt(value, constant)
        self.readers = Counter([*old.outputs.values(), *[x for node in old.nodes for x in node.inputs.values()]])
        self._old = old

    def made_by(self, value: Value, *kinds: str | Trait, alone: bool = False) -> Node | None:
        """The node that gives `value`, if its operator has one of these names or traits.

        With `alone`, only if nothing else reads the value.
        """
        node = self.producers.get(value)
        if node is None or (alone and self.readers[value] > 1):
            return None
        return node if any(is_of_kind(node, kind) for kind in kinds) else None

    def only_reader(self, node: Node) -> Node | None:
        """The node that reads the result of the node in hand, if nothing else does."""
        return self._last_readers.get(node.output) if self.readers[node.output] == 1 else None

    def may_round(self, node: Node, even_behind_products: bool = False) -> bool:
        """Whether the result of the node in hand may change by a rounding, with no integer changing for it.

        By default what lies behind a later product does not count, since its sums round in no fixed order anyway.
        """
        return node.output not in (self._ever_decisive if even_behind_products else self._decisive)

    def redo(self, node: Node, inputs: Mapping[str, Value] | None = None, **changes: Any) -> Value:
        """`node` again, with other inputs or fields. If its operator refuses those inputs, the rule ends there."""
        inputs, descriptor = {**node.inputs, **(inputs or {})}, node.descriptor
        node.operator.check_names(inputs)
        if changes:
            stated = {name: getattr(descriptor, name) for name in descriptor.model_fields_set}
            descriptor = node.operator.read_descriptor(stated | changes)
        try:
            return self.add(node.operator, inputs, descriptor).output
        except OpserveError:
            raise DeclinedError from None

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        """`x` in another shape. If it has a scale for each channel and loses their axis, the rule ends there."""
        try:
            return super().reshape(x, shape)
        except OpserveError:
            if x.info.quantization_axis is None:
                raise
            raise DeclinedError from None

    @cached_property
    def _last_readers(self) -> dict[Value, Node]:
        return {x: node for node in self._old.nodes for x in node.inputs.values()}

    @cached_property
    def _decisive(self) -> set[Value]:
        return _decisive_values(self._old, past_products=False)

    @cached_property
    def _ever_decisive(self) -> set[Value]:
        return _decisive_values(self._old, past_products=True)


Rule = Callable[[Rewriter, Node], Value | None]
"""Gives the value that takes the place of a node's one output, or None to keep the node."""


class Pass(NamedTuple):
    rule: Rule
    on: tuple[str | Trait, ...] = ()
    """The names or traits of the operators that the rule may replace. With none, it may replace any."""
    needs: str | Trait | None = None
    """A program in which no operator has this name or trait is passed over."""


def is_of_kind(node: Node, kind: str | Trait) -> bool:
    """Whether its operator has this name, or this trait."""
    return kind == node.operator.name or kind in node.operator.traits


def rewritten(program: Program, how: Pass, target: Target) -> Program:
    samples = {node.operator: node for node in program.nodes}.values()
    offered = {node.operator for node in samples if not how.on or any(is_of_kind(node, kind) for kind in how.on)}
    if not offered or (how.needs and not any(is_of_kind(node, how.needs) for node in samples)):
        return program
    b, moved = Rewriter(program, target), dict[Value, Value]()
    for node in program.nodes:
        if not moved.keys().isdisjoint(node.inputs.values()):
            node = node._replace(inputs={name: moved.get(x, x) for name, x in node.inputs.items()})
        b.name = node.name
        if node.operator not in offered or (result := _replacement(b, node, how.rule)) is None:
            b.append(node)
        else:
            moved[node.output] = result
            b.readers[result] += b.readers[node.output]
    if not moved:
        return program
    return b.program.leading_to({name: moved.get(y, y) for name, y in program.outputs.items()})


def _replacement(b: Rewriter, node: Node, rule: Rule) -> Value | None:
    """What `rule` puts in the place of `node`. Whatever else it has added is pruned later."""
    # Padded rows cannot be had by retagging another result.
    if len(node.outputs) > 1 or node.output.info.row_stride:
        return None
    try:
        result = rule(b, node)
        return None if result is None else b.retag(result, node.output.info)
    except DeclinedError:
        return None
    except ModelUnavailableError:
        raise
    except OpserveError as error:
        # The program was valid before the pass, so the request is not to blame.
        raise RuntimeError(f"a pass failed on the {node.operator.name} of the node {node.name!r}") from error


def _decisive_values(program: Program, past_products: bool) -> set[Value]:
    """The values from which a later node takes integers, as a cast, an arg max, FLOOR or `quantize` does.

    One rounding can decide those. The search for them ends at each product, unless it goes `past_products`.
    """
    decisive: set[Value] = set()
    for node in reversed(program.nodes):
        decides = _has_steps(node) or any(
            y.info.data_type not in FLOATS or y in decisive for y in node.outputs.values()
        )
        if decides and (
            past_products or not (Trait.PRODUCT in node.operator.traits or node.operator.name == "attention")
        ):
            decisive.update(x for x in node.inputs.values() if x.info.data_type in FLOATS)
    return decisive


def _has_steps(node: Node) -> bool:
    """Whether its result jumps where an argument passes a whole number."""
    if node.operator.name == "activation":
        return node.descriptor.function in ("FLOOR", "CEIL", "ROUND")
    return node.operator.name == "elementwise" and node.descriptor.operation in ("FLOOR_DIV", "MOD", "FMOD")
