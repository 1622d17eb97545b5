"""Adds nodes to a program in few words, and knows which values follow from constants."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from engine.backends.reference import interpret
from engine.operators.common.results import rearranged
from engine.operators.registry import ALL_OPERATORS, OPERATORS
from engine.primitives import UNREAD, Constant, Value
from engine.program.operator import Infos, Operator, Values
from engine.program.program import Node, Program, infos_of, nodes_for
from engine.program.traits import Trait
from schemas import DataType, Tensor, TensorInfo, UnsupportedError
from schemas.base import Schema
from schemas.values import Array

T = TypeVar("T")
Operand: TypeAlias = Value | ArrayLike

_MOST_COSTLY_VALUES = 16
"""All values together may cost as much as so many of the costliest."""
_NODE_WORK = 64
"""What a node adds to that cost, however small it is."""
_MOST_REMEMBERED_BYTES = 4 << 10
"""The largest constant that is kept though it was only needed on the way to another."""
_MOST_FOLDED = 64
"""The elements of a result that `folded` works out at once."""

_MOST_F64_ELEMENTS = 1 << 26

_RETAG = ALL_OPERATORS["retag"]
_MOST_JOINED = 1 + len(OPERATORS["concatenate"].optional_inputs)


class Builder:
    most_known_work = 1 << 23
    """What planning may spend in NumPy on one value. Kernels work out all other constants."""

    def __init__(self) -> None:
        self.program = Program()
        self.producers: dict[Value, Node] = {}
        self.name = ""
        """The name of the nodes that are added next."""
        self._costs: dict[Value, int] = {}
        self._known: dict[Value, Array] = {}
        self._spent = 0
        self._inferred: dict[Hashable, Infos] = {}
        self._reshaped: dict[Hashable, TensorInfo] = {}

    def __call__(self, name: str, *inputs: Value | None, **descriptor: Any) -> Value:
        """The first output. Inputs come in the operator's order."""
        operator = ALL_OPERATORS[name]
        named = _named(operator, inputs)
        if any(x.info.data_type is DataType.F64 for x in named.values()) and DataType.F64 not in operator.data_types:
            return self._computed_in_f64(operator, named, descriptor)
        return self.add(operator, named, descriptor).output

    def outputs_of(self, name: str, *inputs: Value | None, **descriptor: Any) -> list[Value]:
        """The same, for all outputs."""
        operator = ALL_OPERATORS[name]
        return list(self.add(operator, _named(operator, inputs), descriptor).outputs.values())

    def add(self, operator: Operator[Any], inputs: Values, descriptor: Schema | Mapping[str, Any] | None) -> Node:
        checked = operator.read_descriptor(descriptor)
        # A network's layers repeat, and checking one takes longer than finding its twin.
        key = (operator, checked.key, *inputs, *[x.info.key for x in inputs.values()])
        if (infos := self._inferred.get(key)) is None:
            infos = self._inferred[key] = operator.validate(infos_of(inputs), checked)
        return self.append(Node(operator, checked, inputs, {port: Value(y) for port, y in infos.items()}, self.name))

    def append(self, node: Node) -> Node:
        """Adds a node that has been checked."""
        self.program.nodes.append(node)
        for y in node.outputs.values():
            self.producers[y] = node
        for x in node.inputs.values():
            if x not in self._costs:
                return node
        self._note_constant(node)
        return node

    def constant(self, values: Tensor | ArrayLike, data_type: DataType | None = None) -> Value:
        if not isinstance(values, Tensor):
            with np.errstate(over="ignore"):
                values = Tensor(np.asarray(values, data_type and data_type.dtype))
        return self.adopt(Value(values.info), Constant.hashed(values.storage))

    def adopt(self, value: Value, constant: Constant) -> Value:
        """Makes `value` stand for `constant`, which is not read until someone needs its values."""
        self.program.constants[value] = constant
        self._costs[value] = self.most_known_work + 1 if constant is UNREAD else 0
        return value

    def is_constant(self, value: Value) -> bool:
        return value in self._costs

    def is_known(self, value: Value) -> bool:
        """Whether it is a constant whose values planning can afford to have."""
        if self._is_at_hand(value):
            return True
        has_budget = self._spent <= _MOST_COSTLY_VALUES * self.most_known_work
        return has_budget and self._costs.get(value, math.inf) <= self.most_known_work

    def known(self, value: Value) -> Array:
        """The stored values."""
        if not self.is_known(value):
            raise UnsupportedError("this operand must be a constant of modest size")
        if not self._is_at_hand(value):
            self._work_out(value)
        return Tensor.wrap(value.info, self._storage(value)).array

    def folded(self, value: Value) -> Value:
        """Arithmetic on a few known numbers, such as sizes, as a constant that its operator's reference gives."""
        node = self.producers.get(value)
        if (
            node
            and Trait.POINTWISE in node.operator.traits
            and value.info.size <= _MOST_FOLDED
            and self.is_known(value)
        ):
            return self.constant(Tensor.wrap(value.info, self.known(value)))
        return value

    def summary(self, value: Value, summarize: Callable[[Tensor], T]) -> T:
        """A small fact about a known value. That of stored weights is worked out once for all plans."""
        if constant := self.program.constants.get(value):
            return constant.summary(value.info, summarize)
        return summarize(Tensor.wrap(value.info, self.known(value)))

    def retag(self, x: Value, info: TensorInfo | None = None, **changes: Any) -> Value:
        info = info or x.info.replace(**changes)
        if info is x.info or info == x.info:
            return x
        if x in self.program.constants and x.info.nbytes == info.nbytes:
            _RETAG.infer({"input": x.info}, info)
            return self.adopt(Value(info), self.program.constants[x])
        return self.add(_RETAG, {"input": x}, info).output

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        operator, key = OPERATORS["reshape"], (x.info.key, *shape)
        if key not in self._reshaped:
            descriptor = operator.read_descriptor({"shape": shape})
            self._reshaped[key] = operator.infer({"input": x.info}, descriptor)["output"]
        return self.retag(x, self._reshaped[key])

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        return x if list(order) == list(range(x.info.rank)) else self("permute", x, permutation=order)

    def slice(self, x: Value, parts: Mapping[int, slice]) -> Value:
        """`parts` holds the slice of each axis that is not taken whole."""
        by_axis = {range(x.info.rank)[axis]: part for axis, part in parts.items()}
        # An empty range may start at −1, which the operator would count from the end.
        ranges = [range(size)[by_axis.get(axis, slice(None))] or range(0) for axis, size in enumerate(x.info.shape)]
        if ranges == list(map(range, x.info.shape)):
            return x
        starts, ends = [part.start for part in ranges], [part.stop if part.stop >= 0 else -(2**63) for part in ranges]
        return self("slice", x, starts=starts, ends=ends, strides=[part.step for part in ranges])

    def concatenate(self, parts: Sequence[Value], axis: int) -> Value:
        while len(parts) > 1:
            starts = range(0, len(parts), _MOST_JOINED)
            parts = [self("concatenate", *parts[at : at + _MOST_JOINED], axis=axis) for at in starts]
        return parts[0]

    def apply(self, operation: str, a: Value, b: Operand) -> Value:
        """A number or an array takes the type of `a`."""
        return self("elementwise", a, self._like(a, b), operation=operation)

    def compare(self, operation: str, a: Value, b: Operand) -> Value:
        """Likewise."""
        return self("comparison", a, self._like(a, b), operation=operation)

    def select(self, condition: Value, x: Value, y: Operand) -> Value:
        """A number or an array takes the type of `x`."""
        return self("select", condition, x, self._like(x, y))

    def activate(self, x: Value, function: str, a: float | None = None, b: float | None = None) -> Value:
        return self("activation", x, function=function, a=a, b=b)

    def cast(self, x: Value, data_type: DataType) -> Value:
        return x if x.info.data_type is data_type else self("cast", x, data_type=data_type, convert_policy="WRAP")

    def plain(self, x: Value) -> Value:
        """The stored values, packed and with no further metadata."""
        return self.retag(x, TensorInfo(data_type=DataType.of(x.info.data_type.dtype), shape=x.info.shape))

    def in_layout(self, x: Value, layout: str) -> Value:
        return self.retag(x, rearranged(x.info, x.info.shape, layout=layout))

    def _like(self, x: Value, operand: Operand) -> Value:
        return operand if isinstance(operand, Value) else self.constant(operand, x.info.data_type)

    def _computed_in_f64(self, operator: Operator[Any], inputs: Values, descriptor: Mapping[str, Any]) -> Value:
        """No kernel computes in F64, but the references do. So constants may, by the operator's rule for F32."""
        if not all(map(self.is_constant, inputs.values())):
            raise UnsupportedError(f"{operator.name} takes F64 only in constants; export the model in F32")
        checked = operator.read_descriptor(descriptor)
        narrowed = {name: _retyped(x.info, DataType.F64, DataType.F32) for name, x in inputs.items()}
        infos = {
            name: _retyped(y, DataType.F32, DataType.F64) for name, y in operator.validate(narrowed, checked).items()
        }
        node = Node(operator, checked, inputs, {name: Value(y) for name, y in infos.items()})
        work = sum(earlier.work for earlier in (*nodes_for(inputs.values(), self.producers, self._is_at_hand), node))
        if work > 4 * _MOST_F64_ELEMENTS or node.output.info.size > _MOST_F64_ELEMENTS:
            raise UnsupportedError(f"expected constants of at most {_MOST_F64_ELEMENTS:,} elements in F64")
        self.producers[node.output] = node
        self._work_out(node.output)
        del self.producers[node.output]
        return self.constant(self._known.pop(node.output))

    def _is_at_hand(self, value: Value) -> bool:
        return value in self._known or self.program.constants.get(value, UNREAD) is not UNREAD

    def _storage(self, value: Value) -> Array:
        if constant := self.program.constants.get(value):
            return constant.read(value.info).storage
        return self._known[value]

    def _work_out(self, value: Value) -> None:
        """Starts from what is known already, so that a chain of constants is walked only once."""
        nodes = nodes_for([value], self.producers, self._is_at_hand)
        sources = {x: self._storage(x) for node in nodes for x in node.inputs.values() if self._is_at_hand(x)}
        made = [y for node in nodes for y in node.outputs.values()]
        kept = [y for y in made if y is value or y.info.nbytes <= _MOST_REMEMBERED_BYTES]
        program = Program({}, {}, nodes, {str(n): y for n, y in enumerate(kept)})
        self._known.update(zip(kept, interpret(program, sources, []), strict=True))
        self._spent += program.work + _NODE_WORK * len(nodes)

    def _note_constant(self, node: Node) -> None:
        unknown = {x for x in node.inputs.values() if x not in self._known}
        cost = min(node.work + sum(self._costs[x] for x in unknown), self.most_known_work + 1)
        self._costs.update(dict.fromkeys(node.outputs.values(), cost))


def _named(operator: Operator[Any], inputs: Sequence[Value | None]) -> Values:
    ports = zip(operator.inputs + operator.optional_inputs, inputs, strict=False)
    return {port: x for port, x in ports if x is not None}


def _retyped(info: TensorInfo, old: DataType, new: DataType) -> TensorInfo:
    return info.replace(data_type=new, row_stride=None) if info.data_type is old else info
