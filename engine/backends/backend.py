"""What the engine asks of a back end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from engine.program.program import Program
from schemas.options import BackendName
from schemas.values import Array

Executable = Callable[[list[Array]], list[Array]]
"""From the storage of a program's inputs to new storage for its outputs. Any number of threads may call it."""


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

    @property
    def device(self) -> str:
        """What really runs. Raises BackendUnavailableError if nothing can."""

    def status(self) -> BackendStatus: ...

    def compile(self, program: Program) -> Executable: ...
