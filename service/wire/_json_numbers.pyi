from schemas.values import Array

def measure(text: memoryview, most_rank: int, /) -> tuple[list[int], int] | None:
    """The shape of the nested arrays that `text` starts with, and their length in bytes; or None if they are ragged.

    Nesting past `most_rank` gives a shape that is longer than that, and a length of 0.
    """

def read(text: memoryview, storage: Array, /) -> int | None:
    """Fills the flat `storage`. Returns the index of the first element that it cannot hold, if there is one."""
