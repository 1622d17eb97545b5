"""The ways to run a convolution that `opserve tune` has measured on one device.

They are a cache: a file that is damaged, or that another driver wrote, only leaves the profile's choices in force.
"""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from engine.backends.opencl.cache_files import replace_file


class Choice(NamedTuple):
    """One way to run a convolution."""

    method: str
    pixels: int = 0
    """The width of a tile in registers, or the side of one of Winograd's."""
    group: int = 0
    lanes: int = 1
    """The work items that share each sum."""

    def __str__(self) -> str:
        parts = [f"{self.method} {self.pixels or ''}".strip()]
        if self.group:
            parts.append(f"groups of {self.group}")
        if self.lanes > 1:
            parts.append(f"{self.lanes} lanes")
        return ", ".join(parts)


_CHOICES = TypeAdapter(dict[str, Choice])


class Tuning:
    def __init__(self, folder: Path, identity: str) -> None:
        self.file = folder / "tuning" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
        self.choices: dict[str, Choice] = {}
        """By a description of the layer."""
        with suppress(OSError, ValidationError):
            self.choices = _CHOICES.validate_json(self.file.read_bytes())

    def save(self) -> None:
        replace_file(self.file, _CHOICES.dump_json(self.choices, indent=1))
