"""Lowering an operator by way of others."""

from collections.abc import Mapping
from typing import Any

from engine.primitives import Value
from engine.primitives.schedule import Schedule
from engine.program.operator import Operator
from engine.program.program import Node, infos_of, lower


def applied(schedule: Schedule, operator: Operator[Any], inputs: Mapping[str, Value], **descriptor: Any) -> Value:
    """Adds the primitives of another operator. Returns its first output."""
    checked = operator.read_descriptor(descriptor)
    outputs = {name: Value(info) for name, info in operator.validate(infos_of(inputs), checked).items()}
    lower(node := Node(operator, checked, inputs, outputs), schedule)
    return node.output
