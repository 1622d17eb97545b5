"""The work on which the core operators race their peers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from onnx.helper import make_node

from benchmarks.peers import onnx_runtimes
from benchmarks.work import PERMUTATIONS, Contenders, Row, Work, channels_last, rng, size
from schemas import Tensor


def instance_normalization(shape: tuple[int, ...], layout: str, dtype: Any) -> Work:
    x = rng.standard_normal(shape).astype(dtype)
    constants = {"gamma": np.ones(shape[1], dtype), "beta": np.zeros(shape[1], dtype)}
    nodes = [make_node("InstanceNormalization", ["x", "gamma", "beta"], ["y"], epsilon=1e-5)]
    there, back = PERMUTATIONS[layout]
    if layout == "NHWC":
        x = channels_last(x)
        nodes = [
            make_node("Transpose", ["x"], ["planar"], perm=there),
            make_node("InstanceNormalization", ["planar", "gamma", "beta"], ["normal"], epsilon=1e-5),
            make_node("Transpose", ["normal"], ["y"], perm=back),
        ]
    t = torch.from_numpy(x).permute(there)
    peers = onnx_runtimes(nodes, x, dtype, constants) | {
        "PyTorch": lambda: torch.nn.functional.instance_norm(t).permute(back).contiguous(),
        "PyTorch group_norm": lambda: torch.nn.functional.group_norm(t, shape[1]).permute(back).contiguous(),
    }
    tolerance = 1e-4 if dtype is np.float32 else 1e-2
    return Work("instance_normalization", Tensor(x, layout=layout), {"epsilon": 1e-5}, peers, "copy", tolerance)


def mean_stddev(shape: tuple[int, ...], dtype: Any) -> Work:
    x = rng.integers(0, 256, shape).astype(dtype)
    peers: Contenders = {"OpenCV": lambda: cv2.meanStdDev(x)}
    if dtype is np.float32:
        t = torch.from_numpy(x)
        peers["PyTorch"] = lambda: torch.std_mean(t, correction=0)[::-1]
    tensor = Tensor(x, format="RGB888" if len(shape) == 3 else None)
    return Work("mean_stddev", tensor, {}, peers, "read", 1e-3, ["mean", "stddev"])


def _quantization(shape: tuple[int, ...], axis: int | None) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    """Our parameters, and PyTorch's quantizer for the same."""
    count = () if axis is None else shape[axis]
    scale, offset = rng.uniform(0.02, 0.03, count).astype(np.float32), rng.integers(100, 150, count).astype(np.uint8)
    ours = {"scale": scale, "offset": offset, "axis": axis}
    if axis is None:
        return ours, lambda t: torch.quantize_per_tensor(t, float(scale), int(offset), torch.quint8)
    scales, offsets = torch.from_numpy(scale).double(), torch.from_numpy(offset).long()
    return ours, lambda t: torch.quantize_per_channel(t, scales, offsets, axis, torch.quint8)


def _linear(kind: str, x: np.ndarray, dtype: Any, quantization: dict[str, Any]) -> Contenders:
    node = make_node(kind, ["x", "scale", "offset"], ["y"], axis=quantization["axis"] or 0)
    return onnx_runtimes([node], x, dtype, {name: quantization[name] for name in ("scale", "offset")})


def dequantize(shape: tuple[int, ...], axis: int | None) -> Work:
    quantization, quantizer = _quantization(shape, axis)
    t = quantizer(torch.randn(shape))
    x = t.int_repr().numpy()
    peers = _linear("DequantizeLinear", x, np.float32, quantization) | {"PyTorch": t.dequantize}
    return Work("dequantize", Tensor(x, data_type="QASYMM8", quantization=quantization), {}, peers, "fill", 1e-6)


def quantize(shape: tuple[int, ...], axis: int | None) -> Work:
    quantization, quantizer = _quantization(shape, axis)
    t = torch.randn(shape)
    peers = _linear("QuantizeLinear", t.numpy(), np.uint8, quantization) | {"PyTorch": lambda: quantizer(t)}
    # One step, because peers that multiply by a rounded reciprocal move some ties.
    return Work("quantize", Tensor(t.numpy()), {"quantization": quantization}, peers, "read", 1)


def blocks(operator: str, batch_shape: tuple[int, ...], layout: str) -> Work:
    """Blocks of 2×2, which the peers express as a reshape, a transposition and a reshape."""
    n, a, b, c = batch_shape
    split: Any = (2, 2, n // 4, a, b, c)
    order: Any = (2, 3, 4, 0, 5, 1) if layout == "NCHW" else (2, 3, 0, 4, 1, 5)
    start, end = batch_shape, (n // 4, a, 2 * b, 2 * c) if layout == "NCHW" else (n // 4, 2 * a, 2 * b, c)
    if operator == "space_to_batch_nd":
        start, end, split, order = end, start, [split[axis] for axis in order], np.argsort(order).tolist()
    t = torch.randn(start)
    nodes = [
        make_node("Reshape", ["x", "split"], ["apart"]),
        make_node("Transpose", ["apart"], ["moved"], perm=order),
        make_node("Reshape", ["moved", "end"], ["y"]),
    ]
    peers = onnx_runtimes(nodes, t.numpy(), np.float32, {"split": split, "end": end})
    peers["PyTorch"] = lambda: t.view(split).permute(order).reshape(end)
    return Work(operator, Tensor(t.numpy(), layout=layout), {"block_shape": [2, 2]}, peers, "copy")


def rows() -> Iterator[Row]:
    """Rows with no target show that neighbouring sizes and other types keep up."""
    even, odd = (1, 64, 128, 128), (1, 61, 127, 131)

    for shape, layout, dtype, target in [
        (even, "NCHW", np.float32, 1.6),
        (even, "NHWC", np.float32, 4),
        (even, "NCHW", np.float16, 4),
        (even, "NHWC", np.float16, 4),
        (odd, "NCHW", np.float32, None),
        (odd, "NHWC", np.float32, None),
    ]:
        name = f"instance_normalization F{8 * dtype().itemsize} {size(shape)} {layout}"
        yield Row(name, target, partial(instance_normalization, shape, layout, dtype))
    yield Row("mean_stddev U8 1080×1920", 1.2, partial(mean_stddev, (1080, 1920), np.uint8))
    yield Row("mean_stddev U8 1079×1921", None, partial(mean_stddev, (1079, 1921), np.uint8))
    yield Row("mean_stddev RGB888 1080×1920", None, partial(mean_stddev, (1080, 1920, 3), np.uint8))
    yield Row("mean_stddev F32 1080×1920", None, partial(mean_stddev, (1080, 1920), np.float32))
    for work in dequantize, quantize:
        for shape, axis, target in (even, None, 1.05), (even, 1, 1.05), (even, 3, 1.05), (odd, 1, None):
            kind = "per tensor" if axis is None else f"per channel, axis {axis}"
            yield Row(f"{work.__name__} {size(shape)} {kind}", target, partial(work, shape, axis))
    for operator, shape, layout, target in [
        ("batch_to_space_nd", (4, 64, 64, 64), "NCHW", 3),
        ("batch_to_space_nd", (4, 64, 64, 64), "NHWC", 1),
        ("batch_to_space_nd", (4, 61, 63, 67), "NCHW", None),
        ("space_to_batch_nd", (4, 64, 64, 64), "NCHW", None),
        ("space_to_batch_nd", (4, 64, 64, 64), "NHWC", None),
    ]:
        yield Row(f"{operator} F32 {size(shape)} {layout}", target, partial(blocks, operator, shape, layout))
