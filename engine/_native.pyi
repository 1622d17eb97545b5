from collections.abc import Mapping, Sequence
from typing import Any

def cpu_features() -> list[str]: ...
def instruction_sets() -> list[tuple[str, bool]]:
    """Every instruction set of this build, slowest first, and whether this CPU has it."""

def thin(points: Any, count: int, distance: float, kept: Any, /) -> None:
    """Sets the bool of each F64 (x, y) that is at least `distance` from all earlier ones that are kept."""

def reusable_bytes() -> int:
    """The size of the blocks that are kept for reuse."""

def give_back() -> None:
    """Returns the blocks that are kept for reuse, and the heap's free pages, to the system."""

class Block:
    """Page-aligned memory that is not cleared, and is kept for reuse when the last view of it goes."""

    def __init__(self, size: int, /) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

class ThreadPool:
    def __init__(self, threads: int, /) -> None: ...
    def copy(self, target: Any, source: Any, size: int, /) -> None: ...

class KernelLibrary:
    def __init__(self, folder: str, isa: str, /) -> None: ...
    def result_bytes(
        self, kernel: str, arguments: Mapping[str, int | float | str | Sequence[int] | Sequence[float]], /
    ) -> int: ...

class Plan:
    def append(
        self,
        library: KernelLibrary,
        kernel: str,
        addresses: Sequence[tuple[int, int]],
        arguments: Mapping[str, int | float | str | Sequence[int] | Sequence[float]],
        /,
    ) -> None:
        """Add a launch. Each of its buffers is placed as (index of a memory, byte offset)."""

    def run(self, pool: ThreadPool, memories: list[Any], sizes: Sequence[int], /) -> None:
        """Run all launches without the GIL, after checking that each memory has its size."""
