"""The work on which convolutions and matrix products race their peers. Weights are constants for all."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx.helper import make_node
from torch.nn import functional

from benchmarks.peers import on_maps, onnx_runtimes, onnx_window
from benchmarks.work import PERMUTATIONS, Row, Work, channels_last, noise, rng, size, sliding
from schemas import Tensor

SCALE, OFFSET = np.float32(0.02), np.uint8(128)
QUANTIZATION = {"scale": SCALE, "offset": OFFSET}
BYTES = {"data_type": "QASYMM8", "quantization": QUANTIZATION}


def _byte_weights(shape: tuple[int, ...], axis: int) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """Weights, their scales, and our metadata. They have 7 bits, since the peers saturate on AVX2 with 8."""
    depth = np.prod(shape) / shape[axis]
    scales = (rng.uniform(0.8, 1.2, shape[axis]) / 80 / np.sqrt(depth)).astype(np.float32)
    metadata = {"data_type": "QASYMM8_SIGNED", "quantization": {"scale": scales, "offset": 0, "axis": axis}}
    return rng.integers(-63, 64, shape, np.int8), scales, metadata


def _between_bytes(kind: str, w: np.ndarray, scales: np.ndarray, axis: int, bias: Any = None, **attributes: Any) -> Any:
    """Nodes and constants in the QDQ form, which both runtimes fuse into one integer product."""
    constants = {"scale": SCALE, "offset": OFFSET, "w": w, "scales": scales, "zeros": np.zeros(len(scales), np.int8)}
    nodes = [
        make_node("DequantizeLinear", ["x", "scale", "offset"], ["real x"]),
        make_node("DequantizeLinear", ["w", "scales", "zeros"], ["real w"], axis=axis),
    ]
    if bias is not None:
        constants |= {"b": bias, "units": SCALE * scales}
        nodes.append(make_node("DequantizeLinear", ["b", "units"], ["real b"], axis=0))
    nodes.append(make_node(kind, [node.output[0] for node in nodes], ["real y"], **attributes))
    return [*nodes, make_node("QuantizeLinear", ["real y", "scale", "offset"], ["y"])], constants


def gemm(m: int, n: int, k: int) -> Work:
    a, b = noise(m, k), noise(k, n) / np.float32(k**0.5)
    peers = onnx_runtimes([make_node("MatMul", ["x", "b"], ["y"])], a, np.float32, {"b": b})
    peers["PyTorch"] = partial(torch.mm, torch.from_numpy(a), torch.from_numpy(b))
    return Work("gemm", Tensor(a), {}, peers, m * n * k, 1e-4, constants={"b": b})


def byte_gemm(m: int, n: int, k: int) -> Work:
    a, (b, scales, metadata) = rng.integers(0, 256, (m, k), np.uint8), _byte_weights((k, n), 1)
    nodes, constants = _between_bytes("MatMul", b, scales, 1)
    peers = onnx_runtimes(nodes, a, np.uint8, constants)
    return Work("gemm", Tensor(a, **BYTES), {}, peers, m * n * k, 1, constants={"b": Tensor(b, **metadata)})


def convolution(
    channels: int, kernels: int, side: int, taps: int, stride: int, groups: int, data_type: str, layout: str
) -> Work:
    pad, shape = taps // 2, (kernels, channels // groups, taps, taps)
    window = onnx_window(taps, stride) | {"group": groups}
    arranged = channels_last if layout == "NHWC" else np.asarray
    if data_type == "F32":
        x, bias = noise(1, channels, side, side), noise(kernels)
        w = noise(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)
        peers = on_maps([make_node("Conv", ["x", "w", "b"], ["y"], **window)], x, layout, {"w": w, "b": bias})
        form = torch.channels_last if layout == "NHWC" else torch.contiguous_format
        operands = [*(torch.from_numpy(t).contiguous(memory_format=form) for t in (x, w)), torch.from_numpy(bias)]
        _, back = PERMUTATIONS[layout]
        peers["PyTorch"] = lambda: functional.conv2d(*operands, stride, pad, 1, groups).permute(back)
        ours, weights, tolerance = Tensor(arranged(x), layout=layout), Tensor(arranged(w)), 1e-4
    else:
        x, bias = rng.integers(0, 256, (1, channels, side, side), np.uint8), rng.integers(-999, 999, kernels, np.int32)
        w, scales, metadata = _byte_weights(shape, 0)
        nodes, constants = _between_bytes("Conv", w, scales, 0, bias, **window)
        peers = on_maps(nodes, x, layout, constants)
        ours, weights, tolerance = Tensor(arranged(x), layout=layout, **BYTES), Tensor(arranged(w), **metadata), 1
    descriptor, products = sliding(taps, stride) | {"groups": groups}, w.size * ((side - 1) // stride + 1) ** 2
    return Work(
        "convolution", ours, descriptor, peers, products, tolerance, constants={"weights": weights, "bias": bias}
    )


def rows() -> Iterator[Row]:
    for shape, target in ((512, 512, 512), 1), ((509, 515, 521), None), ((1, 1000, 2048), None):
        yield Row(f"gemm F32 {size(shape)}", target, partial(gemm, *shape))
        yield Row(f"gemm int8 {size(shape)}", target, partial(byte_gemm, *shape))
    for channels, kernels, side, taps, stride, groups, targets in [
        (64, 64, 56, 3, 1, 1, {"F32": 1.3, "int8": None}),
        (64, 256, 56, 1, 1, 1, {"F32": 1, "int8": 1}),
        (144, 144, 56, 3, 1, 144, {"F32": 1, "int8": 1}),
        (3, 64, 224, 7, 2, 1, {"F32": 1, "int8": 1}),
        (61, 67, 55, 3, 1, 1, {"F32": None}),
        (512, 512, 7, 3, 1, 1, {"F32": None, "int8": None}),
        (96, 96, 112, 3, 2, 96, {"F32": None, "int8": None}),
    ]:
        kind = f"{taps}×{taps}" + " stride 2" * (stride == 2) + " depthwise" * (groups > 1)
        for data_type, target in targets.items():
            for layout in ("NHWC", "NCHW") if target else ("NHWC",):
                name = f"convolution {data_type} {kind}, {channels}→{kernels} at {side}² {layout}"
                yield Row(
                    name, target, partial(convolution, channels, kernels, side, taps, stride, groups, data_type, layout)
                )
