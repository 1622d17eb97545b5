"""How an operator of another format is declared: as a function that adds our own.

Its positional parameters take the inputs in order. One that is not annotated as a `Value` gets the input's values,
which must then be known while planning. Attributes come by keyword, and may stand in for an input of their name.
With `attributes_of`, a function takes those of another operator too, as `**keywords` to pass on.

The signature is the first check of a file: what has no default and cannot be None must come, and what is annotated as
an `int`, `float`, `bool`, `str`, a `Sequence` of numbers or strings, or an `Array` must be one. The function
checks the rest, and refuses with an `OpserveError`. Any other exception is a fault of ours.
"""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from types import NoneType
from typing import Any, TypeVar, get_args

import numpy as np

from engine.graph.builder import Builder
from engine.primitives import Value
from engine.program.operator import Values
from schemas import DataType, InvalidRequestError, UnsupportedError
from schemas.errors import quote, shorten
from schemas.values import Array

F = TypeVar("F", bound=Callable[..., Value | Sequence[Value]])

ANY_NUMBER = 1 << 30
_LONGEST_LIST = 1 << 16
_FROM_THE_READER = ("op", "opset", "count")


@dataclass(frozen=True)
class Converter:
    function: Callable[..., Value | Sequence[Value]]
    gives: int
    """The most outputs."""
    hosted: bool
    in_f32: bool
    """It takes several operators, so F16 inputs are widened, and only the first output is rounded to F16 again."""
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

    @cached_property
    def _positional(self) -> list[inspect.Parameter]:
        return [slot for slot in self.parameters.values() if slot.kind is not slot.KEYWORD_ONLY]

    @cached_property
    def _left_out(self) -> dict[str, None]:
        """The parameters with no default that are None if the file gives nothing."""
        return {
            name: None for name, slot in self.parameters.items() if slot.default is slot.empty and _takes_none(slot)
        }

    @cached_property
    def _needing_values(self) -> set[str]:
        return {slot.name for slot in self._positional if not _takes_value(slot)}

    def parameter(self, index: int) -> inspect.Parameter | None:
        """The one that takes an input."""
        if index < len(self._positional):
            return self._positional[index]
        return next((slot for slot in self._positional if slot.kind is slot.VAR_POSITIONAL), None)

    def needs_values(self, index: int) -> bool:
        """Whether the input's values must be known while planning."""
        return (slot := self.parameter(index)) is not None and slot.name in self._needing_values

    def objections(self, inputs: Collection[int], attributes: Mapping[str, Any]) -> Iterator[str]:
        yield from (f"{index + 1} inputs" for index in inputs if not self.parameter(index))
        yield from (shorten(f"{name}={value}") for name, value in attributes.items() if not self._takes(name, value))

    def _takes(self, attribute: str, value: Any) -> bool:
        if attribute in self.only:
            return all(x in self.only[attribute] for x in np.ravel(value).tolist())
        return attribute in self.parameters and not _takes_value(self.parameters[attribute])

    def check(self, inputs: Collection[int], attributes: Mapping[str, Any]) -> None:
        """Refuses a node that lacks an input or an attribute, or has an attribute of the wrong kind."""
        given = {slot.name for slot in map(self.parameter, inputs) if slot} | {*attributes, *_FROM_THE_READER}
        for index, (name, slot) in enumerate(self.parameters.items()):
            if name in attributes:
                _as_annotated(slot, attributes[name])
            elif name not in given and slot.default is slot.empty and not _takes_none(slot):
                what = "this attribute" if slot.kind is slot.KEYWORD_ONLY else f"input {index + 1}"
                raise InvalidRequestError(f"the operator needs {what}, and the file gives none", name)

    def __call__(self, b: Builder, inputs: Values, keywords: Mapping[str, Any]) -> Values:
        """Inputs and outputs are named by their number. The node must have passed `check`."""
        named: dict[str, Any] = dict(self._left_out)
        named |= {
            name: _as_annotated(self.parameters[name], value)
            for name, value in keywords.items()
            if name in self.parameters
        }
        rest = []
        for number, value in inputs.items():
            slot = self.parameter(int(number))
            if self.in_f32 and value.info.data_type is DataType.F16:
                value = b.cast(value, DataType.F32)
            if slot and slot.kind is not slot.VAR_POSITIONAL:
                named[slot.name] = _as_annotated(slot, b.known(value)) if slot.name in self._needing_values else value
            else:
                rest.append(value)
        first = [named.pop(slot.name) for slot in self._positional[:-1]] if rest else []
        results = self.function(b, *first, *rest, **named)
        outputs = [results] if isinstance(results, Value) else list(results)
        if self.in_f32 and next(iter(inputs.values())).info.data_type is DataType.F16:
            outputs[0] = b.cast(outputs[0], DataType.F16)
        return {str(index): b.folded(y) for index, y in enumerate(outputs)}


class Converters(dict[str, Converter]):
    def __call__(
        self,
        *names: str,
        gives: int = 1,
        hosted: bool = False,
        in_f32: bool = False,
        attributes_of: str = "",
        **only: Collection[Any],
    ) -> Callable[[F], F]:
        lender = self[attributes_of] if attributes_of else None
        only = {**lender.only, **only} if lender else only

        def declare(function: F) -> F:
            self.update(dict.fromkeys(names, Converter(function, gives, hosted, in_f32, only, lender)))
            return function

        return declare


def refuse_unsupported(found: Mapping[str, Collection[str]], format: str) -> None:
    """`found` has each operator that cannot run, with what is in the way, if it is not all of it."""
    if found:
        listed = [
            f"{shorten(name)} with {' or '.join(sorted(why))}" if why else shorten(name)
            for name, why in sorted(found.items())
        ]
        raise UnsupportedError(f"opserve lacks these {format} operators: {'; '.join(listed)}")


def integers(values: Any) -> list[int]:
    """The whole numbers of an attribute or a known input, as a flat list."""
    listed = _numbers(values)
    for number in listed:
        if isinstance(number, float) and not (number.is_integer() and abs(number) < 2**63):
            raise InvalidRequestError(f"expected an integer, got {number}")
    return [int(number) for number in listed]


def _numbers(values: Any) -> list[Any]:
    array = _array(values)
    if array.size > _LONGEST_LIST:
        raise InvalidRequestError(f"expected at most {_LONGEST_LIST:,} numbers, got {array.size:,}")
    return list(array.ravel().tolist())


def _array(values: Any) -> Array:
    listed = values if isinstance(values, list | tuple | range) else [values]
    if not isinstance(values, np.ndarray) and not all(isinstance(x, int | float | np.number) for x in listed):
        raise InvalidRequestError(f"expected numbers, got {quote(values)}")
    return np.asarray(values)


def _single(read: Callable[[Any], list[Any]], values: Any) -> Any:
    if len(listed := read(values)) != 1:
        raise InvalidRequestError(f"expected one number, got {len(listed)}")
    return listed[0]


def _flag(value: Any) -> bool:
    return bool(_single(_numbers, value))


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise InvalidRequestError(f"expected a string, got {quote(value)}")
    return value


def _texts(values: Any) -> list[str]:
    return list(map(_text, values if isinstance(values, list) else [values]))


_READERS: dict[Any, Callable[[Any], Any]] = {
    int: partial(_single, integers),
    float: partial(_single, _numbers),
    bool: _flag,
    str: _text,
    Sequence[int]: integers,
    Sequence[float]: _numbers,
    Sequence[str]: _texts,
    Array: _array,
}
_READERS |= {kind | None: read for kind, read in _READERS.items()}


def _takes_value(slot: inspect.Parameter) -> bool:
    """Whether it takes a tensor of the program, and not numbers that are known while planning."""
    return slot.annotation is Value or Value in get_args(slot.annotation)


def _takes_none(slot: inspect.Parameter) -> bool:
    return NoneType in get_args(slot.annotation)


def _as_annotated(slot: inspect.Parameter, value: Any) -> Any:
    if slot.annotation not in _READERS:
        return value
    try:
        return _READERS[slot.annotation](value)
    except InvalidRequestError as error:
        raise error.within(slot.name) from None
