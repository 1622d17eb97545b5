"""Every operator, by name."""

import difflib
import importlib
import inspect
import pkgutil
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

from engine import operators
from engine.program.operator import Operator
from schemas import UnknownOperatorError
from schemas.errors import quote, shorten


def _declared() -> Iterator[Operator[Any]]:
    for found in pkgutil.walk_packages(operators.__path__, f"{operators.__name__}."):
        for _, member in inspect.getmembers(importlib.import_module(found.name), inspect.isclass):
            if issubclass(member, Operator) and hasattr(member, "name"):
                yield member()


ALL_OPERATORS: Mapping[str, Operator[Any]] = MappingProxyType(
    {operator.name: operator for operator in sorted(_declared(), key=lambda operator: operator.name)}
)
OPERATORS: Mapping[str, Operator[Any]] = MappingProxyType(
    {name: operator for name, operator in ALL_OPERATORS.items() if not operator.is_internal}
)
"""The operators that a request may name."""


def find_operator(name: str) -> Operator[Any]:
    if operator := OPERATORS.get(name):
        return operator
    near = difflib.get_close_matches(shorten(name), OPERATORS, n=1)
    hint = f"; did you mean {near[0]}?" if near else ""
    raise UnknownOperatorError(f"no operator is named {quote(name)}{hint}")
