"""The work to count. Run on aarch64, it does the rows that its arguments name between the counter's marks.

There it is a script, and can import nothing else of `benchmarks`.
"""

import ctypes
import os
import sys
from typing import Any, NamedTuple

import numpy as np

PLANES, PIXELS, BATCH = (1, 64, 128, 128), (1, 128, 128, 64), (4, 64, 64, 64)
SCALE = {"quantization": {"scale": 0.02, "offset": 128}}
BLOCKS = {"block_shape": [2, 2]}


class Row(NamedTuple):
    """The first word of its name is the operator. In ROWS, inputs after the first are constants."""

    inputs: dict[str, dict[str, Any]]
    descriptor: dict[str, Any]


def tensor(data_type: str, shape: tuple[int, ...], **fields: Any) -> dict[str, Any]:
    return {"data_type": data_type, "shape": shape, **fields}


def row(x: dict[str, Any], **descriptor: Any) -> Row:
    return Row({"input": x}, descriptor)


def maps(data_type: str, layout: str, channels: int, side: int) -> dict[str, Any]:
    shape = (1, side, side, channels) if layout == "NHWC" else (1, channels, side, side)
    return tensor(data_type, shape, layout=layout, **SCALE if data_type == "QASYMM8" else {})


def sliding(taps: int, stride: int) -> dict[str, int]:
    return {"stride_x": stride, "stride_y": stride, "pad_x": (taps - 1) // 2, "pad_y": (taps - 1) // 2}


def weighted(x: dict[str, Any], shape: tuple[int, ...], **descriptor: Any) -> Row:
    """8-bit weights have an offset, which is the only form that ACL takes on all of its paths."""
    is_float = x["data_type"] == "F32"
    weights = tensor(x["data_type"], shape, **{} if is_float else SCALE)
    return Row({"input": x, "weights": weights, "bias": tensor("F32" if is_float else "S32", shape[:1])}, descriptor)


def convolution(data_type: str, channels: int, kernels: int, side: int, taps: int, stride: int, groups: int = 1) -> Row:
    x, shape = maps(data_type, "NHWC", channels, side), (kernels, taps, taps, channels // groups)
    return weighted(x, shape, pad_stride_info=sliding(taps, stride), groups=groups)


def pooling(data_type: str, layout: str, kind: str, taps: int, stride: int) -> Row:
    window = {"pool_size": {"width": taps, "height": taps}, "pad_stride_info": sliding(taps, stride)}
    return row(maps(data_type, layout, 64, 56), pool_type=kind, **window)


FLOATS, BYTES = maps("F32", "NHWC", 64, 56), maps("QASYMM8", "NHWC", 64, 56)
PLANAR, SCORES, TERM = maps("F32", "NCHW", 64, 56), tensor("F32", (128, 1000)), tensor("F32", (64,))
TERMS = dict.fromkeys(("mean", "variance", "gamma", "beta"), TERM)

ROWS = {
    "instance_normalization F32 NCHW": row(tensor("F32", PLANES)),
    "instance_normalization F32 NHWC": row(tensor("F32", PIXELS, layout="NHWC")),
    "mean_stddev U8": row(tensor("U8", (1080, 1920))),
    "dequantize QASYMM8": row(tensor("QASYMM8", PLANES, **SCALE)),
    "quantize QASYMM8": row(tensor("F32", PLANES), **SCALE),
    "batch_to_space_nd F32 NCHW": row(tensor("F32", BATCH), **BLOCKS),
    "batch_to_space_nd F32 NHWC": row(tensor("F32", BATCH, layout="NHWC"), **BLOCKS),
    "space_to_batch_nd F32 NCHW": row(tensor("F32", PLANES), **BLOCKS),
    "space_to_batch_nd F32 NHWC": row(tensor("F32", PIXELS, layout="NHWC"), **BLOCKS),
    "gemm F32 256³": Row({"a": tensor("F32", (256, 256)), "b": tensor("F32", (256, 256))}, {}),
    "fully_connected F32 1024→1000": weighted(tensor("F32", (1, 1024)), (1000, 1024)),
    "convolution F32 3×3": convolution("F32", 64, 64, 56, 3, 1),
    "convolution F32 1×1": convolution("F32", 64, 256, 56, 1, 1),
    "convolution F32 7×7 stride 2": convolution("F32", 3, 64, 224, 7, 2),
    "convolution F32 depthwise": convolution("F32", 144, 144, 56, 3, 1, 144),
    "convolution F32 depthwise stride 2": convolution("F32", 144, 144, 56, 3, 2, 144),
    "fully_connected QASYMM8 1024→1000": weighted(tensor("QASYMM8", (1, 1024), **SCALE), (1000, 1024)),
    "convolution QASYMM8 3×3": convolution("QASYMM8", 64, 64, 56, 3, 1),
    "convolution QASYMM8 1×1": convolution("QASYMM8", 64, 256, 56, 1, 1),
    "convolution QASYMM8 7×7 stride 2": convolution("QASYMM8", 3, 64, 224, 7, 2),
    "convolution QASYMM8 depthwise": convolution("QASYMM8", 144, 144, 56, 3, 1, 144),
    "convolution QASYMM8 depthwise stride 2": convolution("QASYMM8", 144, 144, 56, 3, 2, 144),
    "deconvolution F32 2×2": weighted(FLOATS, (32, 2, 2, 64), pad_stride_info=sliding(2, 2)),
    "pooling MAX F32 NHWC": pooling("F32", "NHWC", "MAX", 3, 2),
    "pooling MAX F32 NCHW": pooling("F32", "NCHW", "MAX", 3, 2),
    "pooling AVG F32 NHWC": pooling("F32", "NHWC", "AVG", 3, 1),
    "pooling MAX QASYMM8 NHWC": pooling("QASYMM8", "NHWC", "MAX", 3, 2),
    "pooling AVG QASYMM8 NHWC": pooling("QASYMM8", "NHWC", "AVG", 3, 1),
    "activation RELU F32": row(FLOATS, function="RELU"),
    "activation LOGISTIC F32": row(FLOATS, function="LOGISTIC"),
    "activation TANH F32": row(FLOATS, function="TANH"),
    "activation HARD_SWISH F32": row(FLOATS, function="HARD_SWISH"),
    "activation HARD_SWISH QASYMM8": row(BYTES, function="HARD_SWISH"),
    "elementwise ADD F32": Row({"a": FLOATS, "b": FLOATS}, {"operation": "ADD"}),
    "elementwise ADD QASYMM8": Row({"a": BYTES, "b": BYTES}, {"operation": "ADD"}),
    "batch_normalization F32 NHWC": Row({"input": FLOATS, **TERMS}, {}),
    "batch_normalization F32 NCHW": Row({"input": PLANAR, **TERMS}, {}),
    "normalization CROSS_MAP F32": row(PLANAR, type="CROSS_MAP", beta=0.75),
    "softmax F32": row(SCORES),
    "l2_normalize F32": row(SCORES),
    "reduce SUM F32": row(SCORES, operation="SUM", axes=[1]),
    "cast U8 to F32": row(tensor("U8", (128, 1000)), data_type="F32"),
    "permute F32": row(PLANAR, permutation=[0, 2, 3, 1]),
    "reshape F32": row(SCORES, shape=[256, 500]),
    "slice F32": row(SCORES, starts=[0, 100], ends=[128, 900]),
    "pad F32": row(PLANAR, pad_list=[[0, 0], [0, 0], [1, 1], [1, 1]]),
    "concatenate F32": Row({"input0": FLOATS, "input1": FLOATS}, {"axis": 3}),
    "depth_to_space F32": row(FLOATS, block_size=2),
    "space_to_depth F32": row(FLOATS, block_size=2),
}

FRAME = (1080, 1920)
GREY, RGB = tensor("U8", FRAME), tensor("U8", (*FRAME, 3), format="RGB888")
PHOTO, GRADIENT, MAP = {"shift": 0}, tensor("S16", FRAME), tensor("F32", FRAME, values=(500.5, 500.5))
EDGE = {"border_mode": "REPLICATE"}
TURN = [[0.98, -0.17, 110.3], [0.17, 0.98, -150.6], [2e-5, 1e-5, 1]]
POINTS = {"array": np.float32([(180 + i % 40 * 40, 140 + i // 40 * 32, 0, 0, 0, 1, 0) for i in range(1000)])}
FLOW = {"termination": "TERM_CRITERIA_BOTH", "epsilon": 0.01, "num_iterations": 10}
SIZES = {"cell_size": (8, 8), "block_size": (16, 16), "block_stride": (8, 8), "detection_window_size": (64, 128)}
PEOPLE = {"hog_info": {name: {"width": w, "height": h} for name, (w, h) in SIZES.items()} | {"num_bins": 9}}


def counting(side: int) -> list[list[int]]:
    return np.arange(1, side * side + 1).reshape(side, side).tolist()


VISION_ROWS = {
    "color_convert NV12 to RGB888": row(tensor("U8", (1620, 1920), format="NV12"), format="RGB888"),
    "color_convert RGB888 to NV12": row(RGB, format="NV12"),
    "color_convert YUYV422 to RGB888": row(tensor("U8", (*FRAME, 2), format="YUYV422"), format="RGB888"),
    "color_convert RGB888 to U8": row(RGB, format="U8"),
    "channel_extract RGB888": row(RGB, channel="G"),
    "channel_combine RGB888": Row({f"plane{n}": GREY for n in range(3)}, {"format": "RGB888"}),
    "scale BILINEAR": row(GREY, width=1280, height=720),
    "scale NEAREST_NEIGHBOR": row(GREY, width=1280, height=720, interpolation_policy="NEAREST_NEIGHBOR"),
    "scale AREA": row(GREY, width=640, height=360, interpolation_policy="AREA"),
    "warp_affine BILINEAR": row(GREY, matrix=TURN[:2], **EDGE),
    "warp_affine NEAREST_NEIGHBOR": row(GREY, matrix=TURN[:2], interpolation_policy="NEAREST_NEIGHBOR", **EDGE),
    "warp_perspective BILINEAR": row(GREY, matrix=TURN, **EDGE),
    "remap BILINEAR": Row({"input": GREY, "map_x": MAP, "map_y": MAP}, EDGE),
    "threshold BINARY": row(GREY, threshold=99),
    "non_linear_filter MEDIAN 3×3": row(GREY, function="MEDIAN", **EDGE),
    "non_linear_filter MIN 3×3": row(GREY, function="MIN", **EDGE),
    "non_linear_filter MEDIAN 5×5": row(GREY, function="MEDIAN", mask_size=5, **EDGE),
    "filter GAUSSIAN 3×3": row(GREY, kernel="GAUSSIAN", size=3, **EDGE),
    "filter GAUSSIAN 5×5": row(GREY, kernel="GAUSSIAN", size=5, **EDGE),
    "filter BOX 3×3": row(GREY, kernel="BOX", size=3, **EDGE),
    "filter matrix 3×3": row(GREY, matrix=counting(3), **EDGE),
    "filter matrix 7×7": row(GREY, matrix=counting(7), **EDGE),
    "gradient SOBEL 3×3": row(GREY, **EDGE),
    "gradient SOBEL 5×5": row(GREY, size=5, **EDGE),
    "magnitude S16": Row({"x": GRADIENT, "y": GRADIENT}, {}),
    "phase S16": Row({"x": GRADIENT, "y": GRADIENT}, {}),
    "canny_edge L1NORM": row(PHOTO, upper_threshold=180, lower_threshold=60, norm_type="L1NORM", **EDGE),
    "histogram U8": row(PHOTO),
    "equalize_histogram U8": row(PHOTO),
    "integral_image U8": row(GREY),
    "min_max_location U8": row(PHOTO),
    "gaussian_pyramid HALF": row(GREY, num_levels=4),
    "harris_corners 3×3": row(PHOTO, threshold=1e-3, min_distance=5, **EDGE),
    "fast_corners suppressed": row(PHOTO, threshold=40),
    "optical_flow 1000 points": Row(
        {"old_image": PHOTO, "new_image": {"shift": 3}, "keypoints": POINTS},
        {"num_levels": 4, "window_dimension": 21} | FLOW,
    ),
    "hog_descriptor 8×8 cells": row(PHOTO, **PEOPLE),
    "hog_detect 64×128": Row({"input": PHOTO, "weights": tensor("F32", (3781,))}, PEOPLE | {"threshold": 1000}),
}


def main() -> None:
    from engine import Engine
    from engine.runtime.samples import random_tensor
    from schemas import Tensor

    def made(array: Any = None, shift: int | None = None, **fields: Any) -> Tensor:
        """With `shift`, it is the grey frame in the file that FRAME names, moved left."""
        if shift is not None:
            array = np.roll(np.fromfile(os.environ["FRAME"], np.uint8), -shift).reshape(FRAME)
        return random_tensor(**fields) if array is None else Tensor(array)

    engine, mark = Engine("cpu", threads=1), ctypes.CDLL(None).close
    for name in sys.argv[1:]:
        work = (ROWS | VISION_ROWS)[name]
        first, *others = ((key, made(**x)) for key, x in work.inputs.items())
        # Images change from run to run, and weights do not.
        inputs, constants = (dict([first]), dict(others)) if name in ROWS else (dict([first, *others]), {})
        plan = engine.configure(name.split()[0], inputs, work.descriptor, constants=constants)
        plan.run(inputs)
        mark(-1001)
        plan.run(inputs)
        mark(-1002)


if __name__ == "__main__":
    main()
