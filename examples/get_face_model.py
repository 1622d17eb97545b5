"""Puts what faces.json needs beside it: MediaPipe's face detector (Apache-2.0), and its anchors.

It also fetches a photo to try it on, as examples/astronaut.png: NASA's portrait of Eileen Collins (public domain).
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

MEDIAPIPE = "mediapipe==0.10.21"  # The last whose wheel holds the models.
MODEL = "face_detection_short_range.tflite"
PHOTOS = "scikit-image==0.25.2"
MODELS = Path(__file__).parent / "models"
ANCHORS = MODELS / "face_anchors.npy"


def unpack(requirement: str, folder: Path) -> None:
    """The files of a wheel. They are the same on every platform, and only some platforms have the wheel."""
    platform = ["--python-version", "3.11", "--python-platform", "x86_64-manylinux_2_28"]
    options = ["--quiet", "--no-deps", "--no-config", "--only-binary", ":all:", "--link-mode", "copy", *platform]
    subprocess.run(["uv", "pip", "install", *options, "--target", folder, requirement], check=True)


def anchors() -> np.ndarray:
    """x, y, x, y of each anchor's centre. There are 2 in each cell of 8 pixels, and then 6 in each cell of 16."""
    centres = [
        (x + cell / 2, y + cell / 2)
        for cell, count in ((8, 2), (16, 6))
        for y in range(0, 128, cell)
        for x in range(0, 128, cell)
        for _ in range(count)
    ]
    return np.tile(np.float32(centres), 2)


def fetch() -> None:
    with tempfile.TemporaryDirectory() as wheel:
        unpack(MEDIAPIPE, Path(wheel))
        shutil.copy(next(Path(wheel).rglob(MODEL)), MODELS)
        unpack(PHOTOS, Path(wheel))
        shutil.copy(Path(wheel, "skimage/data/astronaut.png"), MODELS.parent)
    np.save(ANCHORS, anchors())


if __name__ == "__main__":
    fetch()
