"""Times the vision operators on an OpenCL device, beside its copy rate. Results are first held against the CPU's.

A batch is 4K frames stacked into one tall image, which is larger than any cache.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from benchmarks.device_timing import opencl_micros
from benchmarks.tables import is_chosen, missed, print_header, print_row, row_parser
from benchmarks.work import hog_info, rng
from engine import Engine
from schemas import KeyPoint, Tensor

HEIGHT, WIDTH = 2160, 3840
EDGE = {"border_mode": "REPLICATE"}


class Row(NamedTuple):
    """The first word of its name is the operator."""

    name: str
    inputs: dict[str, Tensor]
    descriptor: dict[str, Any]
    target: float | None = None


def noise(*shape: int, format: str | None = None) -> Tensor:
    return Tensor(rng.integers(0, 256, shape, np.uint8), format=format)


def batch_rows(frames: int) -> Iterator[Row]:
    height = frames * HEIGHT
    grey, rgb = {"input": noise(height, WIDTH)}, {"input": noise(height, WIDTH, 3, format="RGB888")}
    nv12 = {"input": noise(height * 3 // 2, WIDTH, format="NV12")}
    yuyv = {"input": noise(height, WIDTH, 2, format="YUYV422")}
    gradients = {name: Tensor(rng.integers(-1020, 1021, (height, WIDTH), np.int16)) for name in "xy"}
    for name, inputs, descriptor in [
        ("color_convert NV12 to RGB888", nv12, {"format": "RGB888"}),
        ("color_convert YUYV422 to RGB888", yuyv, {"format": "RGB888"}),
        ("color_convert RGB888 to NV12", rgb, {"format": "NV12"}),
        ("color_convert RGB888 to U8", rgb, {"format": "U8"}),
        ("channel_extract RGB888", rgb, {"channel": "G"}),
        ("channel_combine RGB888", {f"plane{n}": noise(height, WIDTH) for n in range(3)}, {"format": "RGB888"}),
        ("threshold U8", grey, {"threshold": 99}),
        ("magnitude S16", gradients, {}),
        ("phase S16", gradients, {}),
        ("filter GAUSSIAN 3×3 U8", grey, {"kernel": "GAUSSIAN", "size": 3} | EDGE),
        ("filter BOX 3×3 U8", grey, {"kernel": "BOX", "size": 3} | EDGE),
        ("filter GAUSSIAN 3×3 RGB888", rgb, {"kernel": "GAUSSIAN", "size": 3} | EDGE),
        ("gradient SOBEL 3×3 U8", grey, EDGE),
        ("non_linear_filter MAX 3×3 U8", grey, {"function": "MAX"} | EDGE),
        ("non_linear_filter MEDIAN 3×3 U8", grey, {"function": "MEDIAN"} | EDGE),
    ]:
        yield Row(name, inputs, descriptor, 0.5)


def frame_rows() -> Iterator[Row]:
    patches = noise(HEIGHT // 16, WIDTH // 16).array.repeat(16, 0).repeat(16, 1)
    grey, nv12 = {"input": Tensor(patches)}, {"input": noise(HEIGHT * 3 // 2, WIDTH, format="NV12")}
    points = np.zeros((1000, len(KeyPoint.columns)), np.float32)
    points[:, :2], points[:, 5] = 16 * rng.integers(16, 120, (1000, 2)), 1
    yield Row("preprocess NV12 to 640×360 F32", nv12, {"width": 640, "height": 360, "stddev": 255})
    yield Row("scale U8 to 1920×1080", grey, {"width": 1920, "height": 1080})
    yield Row("warp_affine U8", grey, {"matrix": [[0.98, -0.17, 110.3], [0.17, 0.98, -150.6]]})
    yield Row("filter GAUSSIAN 5×5 U8", grey, {"kernel": "GAUSSIAN", "size": 5} | EDGE)
    yield Row("canny_edge", grey, {"lower_threshold": 60, "upper_threshold": 600} | EDGE)
    for name in "histogram", "equalize_histogram", "integral_image", "min_max_location":
        yield Row(name, grey, {})
    yield Row("gaussian_pyramid", grey, {"num_levels": 4})
    yield Row("harris_corners", grey, {"threshold": 1e-3, "min_distance": 5})
    yield Row("fast_corners", grey, {"threshold": 40})
    yield Row(
        "optical_flow of 1000 points",
        {"old_image": grey["input"], "new_image": Tensor(np.roll(patches, 2, 1)), "keypoints": Tensor(points)},
        {"num_levels": 3, "window_dimension": 21, "termination": "TERM_CRITERIA_ITERATIONS", "num_iterations": 10},
    )
    yield Row("hog_descriptor", grey, hog_info(64, 64))


def measure(row: Row, engine: Engine) -> tuple[float, float]:
    """Microseconds, and terabytes read and written per second."""
    operator = row.name.split()[0]
    ours, expected = (engine.run(operator, row.inputs, row.descriptor, backend=name) for name in ("opencl", "cpu"))
    for name, y in expected.items():
        if not isinstance(y, Tensor):
            for field, column in y.columns.items():
                np.testing.assert_allclose(ours[name].columns[field], column, 0, 0.02, err_msg=row.name)
        elif not np.array_equal(ours[name].array, y.array):
            allowed = {"hog_descriptor": 1e-4, "magnitude": 1}.get(operator, 0)
            np.testing.assert_allclose(ours[name].array, y.array, 0, allowed, err_msg=row.name)
    micros, _ = opencl_micros(engine, operator, row.inputs, row.descriptor)
    tensors = [x for x in (*row.inputs.values(), *ours.values()) if isinstance(x, Tensor)]
    return micros, sum(x.info.nbytes for x in tensors) / micros / 1e6


def main() -> None:
    parser = row_parser(__doc__)
    parser.add_argument("--frames", type=int, default=16, help="in a batch")
    options = parser.parse_args()

    engine = Engine("opencl")
    _, copy_rate = measure(Row("reshape", {"input": noise(1 << 28)}, {"shape": [2, 1 << 27]}), engine)
    print(f"{engine.backends()[1].device}, copying at {copy_rate:.2f} TB/s\n")
    print_header("work", "µs per frame", "share of the copy rate", "target")
    for rows, frames in (batch_rows(options.frames), options.frames), (frame_rows(), 1):
        for row in rows:
            if is_chosen(row.name, options):
                micros, rate = measure(row, engine)
                share = rate / copy_rate
                verdict = [f"{share:.2f}", f"{row.target}{missed(share, row.target)}"] if row.target else ["", ""]
                print_row(row.name, f"{micros / frames:.1f}", *verdict)


if __name__ == "__main__":
    main()
