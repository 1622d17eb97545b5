"""A request as every protocol hands it over: what to run, on what, and how to encode the result.

Its metadata has been read. Its values wait, so that limits can refuse it before they take memory.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from engine import Outputs
from engine.program.estimate import Estimate, Guard
from schemas import Tensor, TensorInfo
from schemas.errors import shorten
from schemas.options import BackendName, Encoding, Precision

R = TypeVar("R")

RECORD_BYTES = 192
"""The longest text of a record."""


@dataclass(slots=True)
class Input:
    info: TensorInfo
    load: Callable[[Any], Tensor]
    """Takes the values from this request's body, or from any other with the same metadata."""
    memory: int = 0
    """The most that `load` allocates."""
    encoding: Encoding | None = None
    """The form that it came in, if a reply can take that form."""
    keep: bool = False
    ref: str | None = None
    is_constant: bool = False
    """Whether a graph lists it as one."""

    def field(self, name: str) -> str:
        """What an error calls it."""
        return f"{'constants' if self.is_constant else 'inputs'}.{shorten(name)}"


class Placement(NamedTuple):
    """Where a request asks to run, and in what floats. The server's settings stand for what it leaves out."""

    backend: BackendName | None = None
    precision: Precision | None = None

    @classmethod
    def parse(cls, backend: Any, precision: Any) -> "Placement":
        return cls(
            None if backend is None else BackendName.parse(backend, "backend"),
            None if precision is None else Precision.parse(precision, "precision"),
        )


class Use(NamedTuple):
    """All of a model's request that decides its plans."""

    infos: Mapping[str, TensorInfo]
    outputs: Sequence[str] | None = None
    placement: Placement = Placement()


class Target(Protocol):
    """An operator, a model or a graph."""

    def tracing_bytes(self, invocation: "Invocation") -> int:
        """About the most memory that `estimate` would take now."""

    def estimate(self, invocation: "Invocation") -> Estimate: ...

    def run(self, invocation: "Invocation", tensors: Mapping[str, Tensor], guard: Guard) -> Outputs: ...


@dataclass(slots=True)
class Invocation:
    target: Target
    inputs: dict[str, Input]
    placement: Placement
    outputs: Sequence[str] | None = None
    """The tensors of a model that are wanted, if not its usual ones."""

    @property
    def infos(self) -> dict[str, TensorInfo]:
        return {name: given.info for name, given in self.inputs.items()}

    @property
    def refs(self) -> dict[str, str]:
        return {name: given.ref for name, given in self.inputs.items() if given.ref}


@dataclass(frozen=True, slots=True)
class Encoder(Generic[R]):
    name: str
    """What a message calls the encoding, as in "as JSON, the outputs take…"."""
    size: Callable[[Estimate], int]
    """The most that the outputs take. It refuses those that the reply cannot hold."""
    write: Callable[[Outputs, dict[str, Any]], R]
    """Makes a reply of the outputs, and of what says where they were computed."""
    copies: int = 1
    """How many times that size writing allocates."""
    is_quick: bool = True
    """Whether a small reply takes next to no time."""
