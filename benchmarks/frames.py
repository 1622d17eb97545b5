"""A 1080p frame with the detail of real photos, for work whose cost depends on the picture."""

from functools import cache

import numpy as np
from PIL import Image

from tests.photos import photo

_PHOTOS = ["astronaut.png", "coffee.png", "rocket.jpg", "motorcycle_left.png", "chelsea.png"]


@cache
def mosaic() -> np.ndarray:
    """RGB, of tiles cut from the photos at their own resolution."""
    tiles = [np.asarray(Image.open(photo(name)).convert("RGB"))[:270, 60:444] for name in _PHOTOS]
    return np.vstack([np.hstack([tiles[(column + 2 * row) % 5] for column in range(5)]) for row in range(4)])


@cache
def grey_mosaic() -> np.ndarray:
    return np.array(Image.fromarray(mosaic()).convert("L"))
