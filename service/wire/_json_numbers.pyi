from schemas.values import Array

def measure(text: memoryview, most_rank: int, /) -> list[int] | None:
    """The shape of nested arrays, or None if they are ragged. Nesting past `most_rank` gives a shape that is longer."""

def read(text: memoryview, storage: Array, /) -> int | None:
    """Fills the flat `storage`. Returns the index of the first element that it cannot hold, if there is one."""
