"""What the engine asks of a back end."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from engine.program.program import Program
from schemas.options import BackendName, Precision
from schemas.values import Array

T = TypeVar("T")

Executable = Callable[[list[Array]], list[Array]]
"""From the storage of a program's inputs to new storage for its outputs. Any number of threads may call it."""


class Weights(Protocol):
    """One plan's way to the weights that all plans share."""

    def get(self, key: Hashable, nbytes: int, make: Callable[[], T]) -> T:
        """What `make` gives. It is called only if nothing is held under `key`."""

    def release(self) -> None:
        """Lets go of all that the plan has got so far."""


@dataclass(frozen=True)
class BackendStatus:
    """A back end's device, or the reason that it has none."""

    name: BackendName
    device: str | None = None
    reason: str | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def available(self) -> bool:
        return self.device is not None


class Backend(Protocol):
    name: BackendName
    takes_passes: bool
    """Whether its programs are rewritten first. If not, it runs them as they are stated."""

    @property
    def precisions(self) -> tuple[Precision, ...]:
        """What its kernels can compute in. To tell, it may have to open its device."""

    @property
    def device(self) -> str:
        """What really runs. Raises BackendUnavailableError if nothing can."""

    def status(self) -> BackendStatus: ...

    def compile(self, program: Program, weights: Weights) -> Executable: ...

    def kernels(self, program: Program) -> list[list[str]]:
        """For each node, the kernels that it launches in every run."""
