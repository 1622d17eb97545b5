"""Estimated cycles from a 1080p JPEG to a letterboxed input of 320, beside OpenCV, on an emulated Cortex-A76."""

import io
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.arm import cycles, emulator
from benchmarks.arm.entrants import OURS, counted
from benchmarks.tables import print_header, print_row

_CORE = "cortex-a76"
_SIDE, _GREY = 320, 114


def with_opserve(jpeg: bytes) -> Callable[[], np.ndarray]:
    """As the vision routes do."""
    from engine import Engine
    from engine.operators.vision.geometry.fitting import resized_size
    from schemas import PreprocessDescriptor
    from service.core.settings import Settings
    from service.wire.body import Body
    from service.wire.pictures import read_picture

    how = PreprocessDescriptor(width=_SIDE, height=_SIDE, fit="LETTERBOX", pad_value=_GREY, stddev=255)
    engine, settings, body = Engine("cpu", threads=1), Settings(), Body(memoryview(jpeg))

    def run() -> np.ndarray:
        frame = read_picture(body.data, "JPEG", "RGB888", settings, lambda full: resized_size(full.image_size, how))
        return engine.run("preprocess", {"input": frame.load(body)}, how)["output"].array

    return run


def with_opencv(jpeg: bytes) -> Callable[[], np.ndarray]:
    """It too decodes at a quarter of the size."""
    import cv2

    cv2.setNumThreads(1)

    def run() -> np.ndarray:
        frame = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_REDUCED_COLOR_4)
        frame = cv2.resize(frame, (_SIDE, _SIDE * 9 // 16))
        rim = (_SIDE - len(frame)) // 2
        frame = cv2.copyMakeBorder(frame, rim, rim, 0, 0, cv2.BORDER_CONSTANT, value=3 * [_GREY])
        return cv2.dnn.blobFromImage(frame, 1 / 255, swapRB=True)

    return run


_WAYS = {OURS: with_opserve, "OpenCV": with_opencv}


def main() -> None:
    from tests.photos import photo

    emulator.build()
    emulator.install_peers(["opencv-python-headless"])
    with Image.open(photo("astronaut.png")) as image:
        image.resize((1920, 1080)).save(jpeg := io.BytesIO(), "JPEG", quality=85)
    costs, results = [], []
    with tempfile.TemporaryDirectory() as scratch:
        given, taken = Path(scratch, "frame.jpg"), Path(scratch, "y.npy")
        given.write_bytes(jpeg.getvalue())
        for way in _WAYS:
            (blocks,) = emulator.trace(_CORE, [*emulator.PYTHON, "-m", "benchmarks.arm.jpeg", way, given, taken])
            costs.append(cycles.estimate(blocks, _CORE))
            results.append(np.load(taken))
    if abs(results[0] - results[1]).max() > 2 / 255:
        raise SystemExit("the two inputs differ")
    print_header("JPEG, KiB", *_WAYS, "ratio")
    print_row(jpeg.tell() >> 10, *(f"{cost / 1e6:.1f}" for cost in costs), f"{costs[1] / costs[0]:.2f}×")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        way, given, taken = sys.argv[1:]
        np.save(taken, counted(_WAYS[way](Path(given).read_bytes())))
