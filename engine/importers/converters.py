"""How an operator of another format is declared: as a function that adds our own.

Its positional parameters take the inputs in order. One that is not annotated as a `Value` gets the input's values,
which must then be known while planning. Attributes come by keyword, and may stand in for an input of their name.
With `attributes_of`, a function takes those of another operator too, as `**keywords` to pass on.
"""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from engine.graph.builder import Builder
from engine.operator import Values
from engine.primitives import Value
from schemas import UnsupportedError
from schemas.errors import shorten

F = TypeVar("F", bound=Callable[..., Value | Sequence[Value]])

ANY_NUMBER = 1 << 30


@dataclass(frozen=True)
class Converter:
    function: Callable[..., Value | Sequence[Value]]
    gives: int
    """The most outputs."""
    hosted: bool
    only: Mapping[str, Collection[Any]]
    """For some attributes, the values that it takes. The function need not have such a parameter."""
    lender: "Converter | None" = None
    """The one whose attributes it takes too."""

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        _builder, *own = inspect.signature(self.function).parameters.values()
        if self.lender:
            own += [slot for slot in self.lender.parameters.values() if slot.kind is slot.KEYWORD_ONLY]
        return {slot.name: slot for slot in own if slot.kind is not slot.VAR_KEYWORD}

    def parameter(self, index: int) -> inspect.Parameter | None:
        """The one that takes an input."""
        slots = [slot for slot in self.parameters.values() if slot.kind is not slot.KEYWORD_ONLY]
        if index < len(slots):
            return slots[index]
        return next((slot for slot in slots if slot.kind is slot.VAR_POSITIONAL), None)

    def is_pinned(self, index: int) -> bool:
        return (slot := self.parameter(index)) is not None and "Value" not in str(slot.annotation)

    def objections(self, inputs: Collection[int], attributes: Mapping[str, Any]) -> Iterator[str]:
        yield from (f"{index + 1} inputs" for index in inputs if not self.parameter(index))
        yield from (shorten(f"{name}={value}") for name, value in attributes.items() if not self._takes(name, value))

    def _takes(self, attribute: str, value: Any) -> bool:
        if attribute in self.only:
            return all(x in self.only[attribute] for x in np.ravel(value).tolist())
        return attribute in self.parameters

    def __call__(self, b: Builder, inputs: Values, keywords: Mapping[str, Any]) -> Values:
        """Inputs and outputs are named by their number."""
        named, rest = {name: value for name, value in keywords.items() if name in self.parameters}, []
        for index, value in ((int(name), value) for name, value in inputs.items()):
            slot = self.parameter(index)
            if slot and slot.kind is not slot.VAR_POSITIONAL:
                named[slot.name] = b.known(value) if self.is_pinned(index) else value
            else:
                rest.append(value)
        first = [
            named.pop(name)
            for name, slot in self.parameters.items()
            if rest and slot.kind is slot.POSITIONAL_OR_KEYWORD
        ]
        results = self.function(b, *first, *rest, **named)
        return {str(index): y for index, y in enumerate([results] if isinstance(results, Value) else results)}


class Converters(dict[str, Converter]):
    def __call__(
        self, *names: str, gives: int = 1, hosted: bool = False, attributes_of: str = "", **only: Collection[Any]
    ) -> Callable[[F], F]:
        lender = self[attributes_of] if attributes_of else None
        only = {**lender.only, **only} if lender else only

        def declare(function: F) -> F:
            self.update(dict.fromkeys(names, Converter(function, gives, hosted, only, lender)))
            return function

        return declare


def refuse_unsupported(found: Mapping[str, Collection[str]], format: str) -> None:
    """`found` has each operator that cannot run, with what is in the way, if it is not all of it."""
    if found:
        listed = (
            shorten(name) + f" with {' or '.join(sorted(why))}" * bool(why) for name, why in sorted(found.items())
        )
        raise UnsupportedError(f"opserve lacks these {format} operators: {'; '.join(listed)}")


def integers(values: Any) -> list[int]:
    """Of an attribute or a known input."""
    return [int(x) for x in np.ravel(values)]
