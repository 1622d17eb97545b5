"""What suits each family of device, from profiles.toml. What a device can do at all is read from its driver."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Profile:
    family: str
    matches: str
    operations_per_second: float
    """A low estimate for one compute unit, by which launches are cut. It is infinite where there is no watchdog."""
    compiles_apart: bool
    """Whether a child process compiles each new program first, in case the compiler aborts or hangs."""
    group: int
    """The work items in a group of a convolution."""
    pixels: list[int]
    """The widths of a tile in registers. The first that the target fills is taken."""
    pixels_when_unpacking: int
    """The widest tile for a layer that needs further registers to unpack its weights."""
    items_per_unit: int
    """While a layer has fewer work items than this for each compute unit, its sums are shared among more."""
    unroll: int
    """The steps in one turn of a convolution's inner loop."""
    filter_rows: int
    """The rows that a work item of a 3×3 filter takes. Each needs registers."""
    least_tiles_per_unit: float
    """With so many large tiles for each compute unit, a product goes through local memory, if that is real."""
    least_winograd_work: float
    """The multiplications from which Winograd's method repays its two further launches."""


def profile_for(description: str) -> Profile:
    """`description` is a device's type, vendor and name."""
    families = tomllib.loads(Path(__file__).with_name("profiles.toml").read_text("utf-8"))
    family = next(name for name, fields in families.items() if re.search(fields["matches"], description))
    return Profile(family, **families["other"] | families[family])
