"""Real photos, from scikit-image's package: astronaut.png and rocket.jpg are public domain, the others CC0."""

from importlib.util import find_spec
from pathlib import Path


def photo(name):
    return Path(find_spec("skimage").origin).parent / "data" / name
