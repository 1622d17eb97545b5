"""The work on which the OpenCL back end races PyTorch CUDA. What memory bounds is larger than the L2 cache."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from benchmarks.work import PERMUTATIONS, Row, rng, size, sliding
from schemas import Tensor

BATCH = 64


@dataclass
class Work:
    operator: str
    x: Tensor
    descriptor: dict[str, Any]
    peers: dict[str, Callable[[torch.Tensor], torch.Tensor]]
    """Ways to get the first output with PyTorch."""
    tolerance: float = 0
    constants: dict[str, np.ndarray] = field(default_factory=dict)


def noise(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    return rng.integers(0, 256, shape, np.uint8) if dtype is np.uint8 else rng.random(shape, np.float32).astype(dtype)


def instance_normalization(shape: tuple[int, ...], layout: str, dtype: Any) -> Work:
    there, back = PERMUTATIONS[layout]
    peers = {
        "instance_norm": lambda t: functional.instance_norm(t.permute(there)).permute(back).contiguous(),
        "group_norm": lambda t: functional.group_norm(t.permute(there), shape[1]).permute(back).contiguous(),
    }
    x = Tensor(noise(tuple(shape[axis] for axis in back), dtype), layout=layout)
    return Work("instance_normalization", x, {"epsilon": 1e-5}, peers, 1e-4 if dtype is np.float32 else 1e-2)


def mean_stddev(dtype: Any) -> Work:
    peers = {"std_mean": lambda t: torch.std_mean(t.float(), correction=0)[1]}
    return Work("mean_stddev", Tensor(noise((8192, 8192), dtype)), {}, peers, 1e-3)


def dequantize() -> Work:
    x = Tensor(noise((8192, 8192), np.uint8), data_type="QASYMM8", quantization={"scale": 0.02, "offset": 128})
    quantized = torch._make_per_tensor_quantized_tensor(torch.from_numpy(x.array).cuda(), 0.02, 128)
    peers = {"dequantize": lambda t: quantized.dequantize(), "arithmetic": lambda t: (t - 128.0) * 0.02}
    return Work("dequantize", x, {}, peers, 1e-6)


def quantize() -> Work:
    peers = {"quantize_per_tensor": lambda t: torch.quantize_per_tensor(t, 0.02, 128, torch.quint8)}
    return Work("quantize", Tensor(noise((8192, 8192))), {"quantization": {"scale": 0.02, "offset": 128}}, peers, 1)


def batch_to_space(layout: str) -> Work:
    x = noise((8, 64, 256, 256) if layout == "NCHW" else (8, 256, 256, 64))
    order = (2, 3, 4, 0, 5, 1) if layout == "NCHW" else (2, 3, 0, 4, 1, 5)
    peers = {"permute": lambda t: t.view(2, 2, 2, *x.shape[1:]).permute(order).contiguous()}
    return Work("batch_to_space_nd", Tensor(x, layout=layout), {"block_shape": [2, 2]}, peers)


def gemm(side: int) -> Work:
    b = (noise((side, side)) - 0.5) / np.float32(side**0.5)
    on_card = torch.from_numpy(b).cuda()
    return Work("gemm", Tensor(noise((side, side))), {}, {"cuBLAS": lambda t: t @ on_card}, 1e-4, {"b": b})


def convolution(channels: int, kernels: int, side: int, taps: int, stride: int) -> Work:
    """NHWC, though cuDNN may also have the same data as NCHW."""
    x, pad = noise((BATCH, side, side, channels)), taps // 2
    w = (noise((kernels, taps, taps, channels)) - 0.5) / np.float32(taps * channels**0.5)
    planes, weights = (torch.from_numpy(t).cuda().permute(0, 3, 1, 2) for t in (x, w))
    planes, planar_weights = planes.contiguous(), weights.contiguous()
    peers = {
        "cuDNN NHWC": lambda t: functional.conv2d(t.permute(0, 3, 1, 2), weights, None, stride, pad).permute(
            0, 2, 3, 1
        ),
        "cuDNN NCHW": lambda t: functional.conv2d(planes, planar_weights, None, stride, pad).permute(0, 2, 3, 1),
    }
    return Work("convolution", Tensor(x, layout="NHWC"), sliding(taps, stride), peers, 1e-4, {"weights": w})


def rows() -> Iterator[Row[Work]]:
    even, odd = (8, 64, 256, 256), (8, 61, 255, 259)
    for shape, layout, dtype, target in [
        (even, "NCHW", np.float32, 1.4),
        (even, "NHWC", np.float32, 2.5),
        (even, "NCHW", np.float16, None),
        (odd, "NCHW", np.float32, None),
        (odd, "NHWC", np.float32, None),
    ]:
        name = f"instance_normalization F{8 * dtype().itemsize} {size(shape)} {layout}"
        yield Row(name, target, partial(instance_normalization, shape, layout, dtype))
    yield Row("mean_stddev U8 8192²", 8, partial(mean_stddev, np.uint8))
    yield Row("mean_stddev F32 8192²", None, partial(mean_stddev, np.float32))
    yield Row("dequantize QASYMM8 8192²", 0.95, dequantize)
    yield Row("quantize F32 8192²", None, quantize)
    yield Row("batch_to_space_nd F32 8×64×256×256 NCHW", 1.4, partial(batch_to_space, "NCHW"))
    yield Row("batch_to_space_nd F32 8×64×256×256 NHWC", None, partial(batch_to_space, "NHWC"))
    yield Row("gemm F32 4096³", 0.6, partial(gemm, 4096))
    for channels, kernels, side, taps, stride in [
        (3, 64, 224, 7, 2),
        (64, 64, 56, 3, 1),
        (64, 256, 56, 1, 1),
        (128, 128, 56, 3, 2),
        (256, 256, 14, 3, 1),
        (1024, 256, 14, 1, 1),
        (512, 512, 7, 3, 1),
    ]:
        name = f"convolution F32 {taps}×{taps}{' stride 2' * (stride == 2)}, {channels}→{kernels} at {BATCH}×{side}²"
        yield Row(name, 0.6, partial(convolution, channels, kernels, side, taps, stride))
