"""The work on which the vision operators race OpenCV, at 1080p."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np

from benchmarks.frames import grey_mosaic, mosaic
from benchmarks.work import Row, Work, hog_info, rng
from schemas import KeyPoint, Tensor

MEAN, LEAST = 1.2, 0.8
SIZE = (1920, 1080)
EDGE, REPLICATE = {"borderType": cv2.BORDER_REPLICATE}, {"border_mode": "REPLICATE"}
VIDEO = {"color_space": "BT601", "color_range": "LIMITED"}  # What OpenCV means by YUV.
POLICIES = {"BILINEAR": cv2.INTER_LINEAR, "NEAREST_NEIGHBOR": cv2.INTER_NEAREST, "AREA": cv2.INTER_AREA}
TURN = np.array([[0.98, -0.17, 110.3], [0.17, 0.98, -150.6], [2e-5, 1e-5, 1]])


def frame(format: str) -> np.ndarray:
    if format == "NV12":
        planes = cv2.cvtColor(mosaic(), cv2.COLOR_RGB2YUV_I420)
        planes[1080:] = planes[1080:].reshape(2, -1).T.reshape(540, 1920).copy()
        return planes
    if format == "YUYV422":
        return cv2.cvtColor(mosaic(), cv2.COLOR_RGB2YUV_YUYV)
    return grey_mosaic() if format == "U8" else mosaic()


def against(
    operator: str, format: str, descriptor: dict[str, Any], peer: Callable[[np.ndarray], Any], **how: Any
) -> Work:
    x = frame(format)
    return Work(operator, Tensor(x, format=format), descriptor, {"OpenCV": partial(peer, x)}, "copy", **how)


def preprocess(width: int, height: int) -> Work:
    def peer(x: np.ndarray) -> np.ndarray:
        return cv2.dnn.blobFromImage(cv2.cvtColor(x, cv2.COLOR_YUV2RGB_NV12), 1 / 255, (width, height))

    descriptor = {"width": width, "height": height, "stddev": 255} | VIDEO
    return against("preprocess", "NV12", descriptor, peer, tolerance=2 / 255, differing=0.01)


def color_convert(source: str, target: str, code: int) -> Work:
    descriptor = {"format": target} | VIDEO
    # OpenCV takes one pixel's chroma for four, and opserve their mean.
    how = {"tolerance": 1, "differing": 0.1 * (target == "IYUV")}
    return against("color_convert", source, descriptor, lambda x: cv2.cvtColor(x, code), **how)


def channel_extract() -> Work:
    return against("channel_extract", "RGB888", {"channel": "G"}, lambda x: cv2.extractChannel(x, 1))


def channel_combine() -> Work:
    planes = cv2.split(mosaic())
    others = {f"plane{n}": Tensor(planes[n]) for n in (1, 2)}
    peers = {"OpenCV": lambda: cv2.merge(planes)}
    return Work("channel_combine", Tensor(planes[0]), {"format": "RGB888"}, peers, "fill", others=others)


def scale(format: str, width: int, height: int, policy: str) -> Work:
    descriptor = {"width": width, "height": height, "interpolation_policy": policy}
    # For the nearest pixel, OpenCV's fastest mode samples from the top left.
    descriptor["sampling_policy"] = "TOP_LEFT" if policy == "NEAREST_NEIGHBOR" else "CENTER"
    flag, how = POLICIES[policy], {"tolerance": 1}
    return against("scale", format, descriptor, lambda x: cv2.resize(x, (width, height), interpolation=flag), **how)


def warp(operator: str, format: str, policy: str) -> Work:
    matrix, call = (TURN[:2], cv2.warpAffine) if operator == "warp_affine" else (TURN, cv2.warpPerspective)
    flags = (cv2.INTER_LINEAR if policy == "BILINEAR" else cv2.INTER_NEAREST) | cv2.WARP_INVERSE_MAP
    descriptor = {"matrix": matrix.tolist(), "interpolation_policy": policy, "border_mode": "CONSTANT"}
    return against(
        operator, format, descriptor, lambda x: call(x, matrix, SIZE, flags=flags), tolerance=1, differing=0.02
    )


def remap(format: str) -> Work:
    camera = np.array([[1400, 0, 960], [0, 1400, 540], [0, 0, 1.0]])
    maps = cv2.initUndistortRectifyMap(camera, np.array([-0.2, 0.05, 0, 0]), None, camera, SIZE, cv2.CV_32FC1)
    how = {"others": {"map_x": Tensor(maps[0]), "map_y": Tensor(maps[1])}, "tolerance": 1, "differing": 0.02}
    return against("remap", format, {}, lambda x: cv2.remap(x, *maps, cv2.INTER_LINEAR), **how)


def fill_border() -> Work:
    descriptor = {"border_size": dict.fromkeys(("top", "right", "bottom", "left"), 16)} | REPLICATE
    return against("fill_border", "U8", descriptor, lambda x: cv2.copyMakeBorder(x, 16, 16, 16, 16, **EDGE))


def threshold() -> Work:
    return against("threshold", "U8", {"threshold": 99}, lambda x: cv2.threshold(x, 99, 255, cv2.THRESH_BINARY)[1])


def non_linear_filter(function: str, side: int) -> Work:
    box = {"kernel": np.ones((side, side), np.uint8)} | EDGE
    peer = {
        "MEDIAN": partial(cv2.medianBlur, ksize=side),
        "MIN": partial(cv2.erode, **box),
        "MAX": partial(cv2.dilate, **box),
    }[function]
    return against("non_linear_filter", "U8", {"function": function, "mask_size": side} | REPLICATE, peer)


def smoothing(format: str, kernel: str, side: int) -> Work:
    blur = cv2.blur if kernel == "BOX" else partial(cv2.GaussianBlur, sigmaX=0)
    descriptor = {"kernel": kernel, "size": side} | REPLICATE
    return against("filter", format, descriptor, lambda x: blur(x, (side, side), **EDGE), tolerance=1)


def custom_filter(side: int) -> Work:
    matrix = rng.integers(1, 9, (side, side))
    shares = (matrix / matrix.sum()).astype(np.float32)
    descriptor = {"matrix": matrix.tolist()} | REPLICATE
    return against("filter", "U8", descriptor, lambda x: cv2.filter2D(x, -1, shares, **EDGE), tolerance=1)


def gradient(side: int) -> Work:
    def peer(x: np.ndarray) -> Any:
        if side == 3:
            return cv2.spatialGradient(x, **EDGE)
        return [cv2.Sobel(x, cv2.CV_16S, dx, 1 - dx, ksize=side, **EDGE) for dx in (1, 0)]

    return against("gradient", "U8", {"size": side} | REPLICATE, peer, outputs=["x", "y"])


def of_gradients(operator: str) -> Work:
    """OpenCV takes and gives only floats, which it is spared converting. An angle near a full turn wraps to 0 here."""
    x, y = cv2.spatialGradient(grey_mosaic())
    floats = x.astype(np.float32), y.astype(np.float32)
    peer = partial(cv2.magnitude, *floats) if operator == "magnitude" else partial(cv2.phase, *floats)
    steps = 1 if operator == "magnitude" else 128 / np.pi
    work = Work(operator, Tensor(x), {}, {"OpenCV": peer}, "copy", 1 / steps, others={"y": Tensor(y)}, differing=0.01)
    work.result = lambda outputs: outputs["output"].array / steps
    return work


def canny_edge() -> Work:
    descriptor = {"lower_threshold": 60, "upper_threshold": 180, "norm_type": "L1NORM"} | REPLICATE
    return against("canny_edge", "U8", descriptor, lambda x: cv2.Canny(x, 60, 180), differing=1e-4)


def histogram() -> Work:
    return against("histogram", "U8", {}, lambda x: cv2.calcHist([x], [0], None, [256], [0, 256]))


def equalize_histogram() -> Work:
    return against("equalize_histogram", "U8", {}, cv2.equalizeHist, tolerance=1)


def integral_image() -> Work:
    return against("integral_image", "U8", {}, lambda x: cv2.integral(x)[1:, 1:])


def min_max_location() -> Work:
    descriptor = {"max_locations": 1}
    return against("min_max_location", "U8", descriptor, lambda x: cv2.minMaxLoc(x)[:2], outputs=["min", "max"])


def gaussian_pyramid() -> Work:
    """OpenCV keeps the even pixels, where opserve keeps the odd ones."""

    def peer(x: np.ndarray) -> np.ndarray:
        return cv2.pyrDown(cv2.pyrDown(cv2.pyrDown(x)))

    return against("gaussian_pyramid", "U8", {"num_levels": 4}, peer, outputs=["level3"], tolerance=32, differing=0.15)


def harris_corners() -> Work:
    def peer(x: np.ndarray) -> int:
        return len(cv2.goodFeaturesToTrack(x, 0, 0.01, 5, blockSize=3, useHarrisDetector=True, k=0.04))

    least = 0.01 * float(cv2.cornerHarris(grey_mosaic(), 3, 3, 0.04).max())
    descriptor = {"threshold": least, "min_distance": 5, "sensitivity": 0.04, "block_size": 3} | REPLICATE
    return against("harris_corners", "U8", descriptor, peer, tolerance=20, result=lambda y: len(y["keypoints"]))


def fast_corners() -> Work:
    """Suppression breaks ties where OpenCV drops both corners."""
    detector = cv2.FastFeatureDetector_create(40)
    how = {"tolerance": 1000, "result": lambda outputs: len(outputs["keypoints"])}
    return against("fast_corners", "U8", {"threshold": 40}, lambda x: len(detector.detect(x)), **how)


def optical_flow() -> Work:
    old, new = grey_mosaic(), np.roll(grey_mosaic(), (3, 5), (0, 1))
    corners = cv2.goodFeaturesToTrack(old[50:-50, 50:-50], 1000, 0.001, 10)[:, 0] + 50
    points = np.zeros((len(corners), len(KeyPoint.columns)), np.float32)
    points[:, :2], points[:, KeyPoint.columns.index("tracking_status")] = corners, 1
    limits = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.01)
    return Work(
        "optical_flow",
        Tensor(old),
        {
            "num_levels": 4,
            "window_dimension": 21,
            "num_iterations": 30,
            "epsilon": 0.01**2,
            "termination": "TERM_CRITERIA_BOTH",
        },
        {"OpenCV": lambda: cv2.calcOpticalFlowPyrLK(old, new, corners, None, maxLevel=3, criteria=limits)[0].T},
        "copy",
        tolerance=0.05,
        differing=0.02,
        others={"new_image": Tensor(new), "keypoints": Tensor(points)},
        result=lambda outputs: [outputs["keypoints"].columns[name] for name in "xy"],
    )


def hog_descriptor() -> Work:
    """OpenCV also weighs pixels by their place, which is more work. Only the sizes can be compared."""
    hog = cv2.HOGDescriptor(SIZE, (16, 16), (8, 8), (8, 8), 9)
    how = {"result": lambda outputs: outputs["output"].info.size}
    return against("hog_descriptor", "U8", hog_info(64, 128), lambda x: hog.compute(x).size, **how)


def hog_detect() -> Work:
    """OpenCV's descriptor is more work than opserve's, so only the counts can be compared. No window passes."""
    hog, weights = cv2.HOGDescriptor(), cv2.HOGDescriptor.getDefaultPeopleDetector().ravel()
    hog.setSVMDetector(weights)
    how = {"constants": {"weights": weights}, "result": lambda outputs: len(outputs["windows"])}
    descriptor = hog_info(64, 128) | {"threshold": 9}
    return against("hog_detect", "U8", descriptor, lambda x: len(hog.detect(x, 9, (8, 8))[0]), **how)


def rows() -> Iterator[Row]:
    def row(name: str, make: Callable[..., Work], *arguments: Any) -> Row:
        return Row(name, LEAST, partial(make, *arguments))

    for source, target, code in [
        ("NV12", "RGB888", cv2.COLOR_YUV2RGB_NV12),
        ("YUYV422", "RGB888", cv2.COLOR_YUV2RGB_YUYV),
        ("RGB888", "U8", cv2.COLOR_RGB2GRAY),
        ("RGB888", "BGR888", cv2.COLOR_RGB2BGR),
        ("RGB888", "IYUV", cv2.COLOR_RGB2YUV_I420),
    ]:
        yield row(f"color_convert {source} to {target}", color_convert, source, target, code)
    for format, width, height, policy in [
        ("U8", 1280, 720, "BILINEAR"),
        ("RGB888", 1280, 720, "BILINEAR"),
        ("RGB888", 416, 416, "BILINEAR"),
        ("RGB888", 1280, 720, "NEAREST_NEIGHBOR"),
        ("U8", 960, 540, "AREA"),
        ("RGB888", 640, 360, "AREA"),
        ("RGB888", 416, 416, "AREA"),
    ]:
        yield row(f"scale {format} to {width}×{height} {policy}", scale, format, width, height, policy)
    for arguments in [
        ("warp_affine", "U8", "BILINEAR"),
        ("warp_affine", "U8", "NEAREST_NEIGHBOR"),
        ("warp_affine", "RGB888", "BILINEAR"),
        ("warp_perspective", "U8", "BILINEAR"),
        ("warp_perspective", "RGB888", "BILINEAR"),
    ]:
        yield row(" ".join(arguments), warp, *arguments)
    for format in "U8", "RGB888":
        yield row(f"remap {format}", remap, format)
    for function, side in ("MEDIAN", 3), ("MEDIAN", 5), ("MIN", 3), ("MAX", 5):
        yield row(f"non_linear_filter {function} {side}×{side}", non_linear_filter, function, side)
    for format, kernel, side in (
        ("U8", "GAUSSIAN", 3),
        ("U8", "GAUSSIAN", 5),
        ("RGB888", "GAUSSIAN", 5),
        ("U8", "BOX", 3),
    ):
        yield row(f"filter {format} {kernel} {side}×{side}", smoothing, format, kernel, side)
    for side in 3, 7:
        yield row(f"filter U8 matrix {side}×{side}", custom_filter, side)
    for side in 3, 5:
        yield row(f"gradient SOBEL {side}×{side}", gradient, side)
    for operator in "magnitude", "phase":
        yield row(f"{operator} S16", of_gradients, operator)
    for make in (
        *(channel_extract, channel_combine, fill_border, threshold, canny_edge, histogram, equalize_histogram),
        *(integral_image, min_max_location, gaussian_pyramid, harris_corners, fast_corners, optical_flow),
    ):
        yield row(make.__name__, make)


def preprocess_rows() -> Iterator[Row]:
    for width, height in (640, 360), (416, 416), (320, 320), (640, 640):
        yield Row(f"preprocess NV12 to {width}×{height} F32 NCHW", 4, partial(preprocess, width, height))


def hog_rows() -> Iterator[Row]:
    """The two sides do different work, so these count in no mean."""
    for make in hog_descriptor, hog_detect:
        yield Row(make.__name__, None, make)
