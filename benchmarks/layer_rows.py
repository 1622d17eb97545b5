"""The work on which the other layers of a network race their peers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx.helper import make_node
from torch.nn import functional

from benchmarks.peers import on_maps, onnx_runtimes, onnx_window
from benchmarks.work import PERMUTATIONS, Row, Work, channels_last, noise, rng, size, sliding
from schemas import Tensor

MAPS = (1, 64, 112, 112)
LEAST, MEAN = 0.9, 1.2
"""The targets for each row, and for their geometric mean."""

Function = Callable[[torch.Tensor], torch.Tensor]


def _on_maps(
    operator: str, descriptor: Any, shape: Any, layout: str, node: Any, function: Function, **constants: Any
) -> Work:
    x = noise(*shape)
    peers, (there, back) = on_maps([node], x, layout, constants), PERMUTATIONS[layout]
    if layout == "NHWC":
        x = channels_last(x)
    t = torch.from_numpy(x).permute(there)
    peers["PyTorch"] = lambda: function(t).permute(back)
    limit = "read" if operator == "pooling" else "copy"
    return Work(operator, Tensor(x, layout=layout), descriptor, peers, limit, 1e-4, constants=constants)


def pooling(kind: str, taps: int, stride: int, layout: str) -> Work:
    pad, window = (taps - 1) // 2, onnx_window(taps, stride)
    if kind == "MAX":
        node, pool = make_node("MaxPool", ["x"], ["y"], **window), functional.max_pool2d
    else:
        node, pool = make_node("AveragePool", ["x"], ["y"], count_include_pad=1, **window), functional.avg_pool2d
    descriptor = {"pool_type": kind, "pool_size": {"width": taps, "height": taps}} | sliding(taps, stride)
    return _on_maps("pooling", descriptor, MAPS, layout, node, lambda t: pool(t, taps, stride, pad))


def global_pooling(layout: str) -> Work:
    node, descriptor = make_node("GlobalAveragePool", ["x"], ["y"]), {"pool_type": "AVG", "is_global_pooling": True}
    return _on_maps("pooling", descriptor, (4, 2048, 7, 7), layout, node, lambda t: t.mean((2, 3), True))


def normalization(layout: str) -> Work:
    node, descriptor = make_node("LRN", ["x"], ["y"], size=5, beta=0.75), {"type": "CROSS_MAP", "beta": 0.75}
    return _on_maps("normalization", descriptor, (1, 96, 55, 55), layout, node, torch.nn.LocalResponseNorm(5))


def batch_normalization(layout: str) -> Work:
    terms = {name: rng.uniform(0.5, 2, MAPS[1]).astype(np.float32) for name in ("gamma", "beta", "mean", "variance")}
    node = make_node("BatchNormalization", ["x", *terms], ["y"], epsilon=1e-3)
    gamma, beta, mean, variance = map(torch.from_numpy, terms.values())
    function = partial(
        functional.batch_norm, running_mean=mean, running_var=variance, weight=gamma, bias=beta, eps=1e-3
    )
    return _on_maps("batch_normalization", {}, MAPS, layout, node, function, **terms)


def unary(operator: str, descriptor: Any, shape: Any, kind: str, function: Function, **attributes: Any) -> Work:
    x = noise(*shape)
    peers = onnx_runtimes([make_node(kind, ["x"], ["y"], **attributes)], x, np.float32, {})
    peers["PyTorch"] = partial(function, torch.from_numpy(x))
    return Work(operator, Tensor(x), descriptor, peers, "copy", 1e-4)


def elementwise(operation: str, other_shape: tuple[int, ...]) -> Work:
    a, b = noise(*MAPS), noise(*other_shape)
    peers = onnx_runtimes([make_node(operation.title(), ["x", "b"], ["y"])], a, np.float32, {}, b=b)
    peers["PyTorch"] = partial(getattr(torch, operation.lower()), torch.from_numpy(a), torch.from_numpy(b))
    return Work("elementwise", Tensor(a), {"operation": operation}, peers, "copy", others={"b": Tensor(b)})


def permute(shape: tuple[int, ...], order: tuple[int, ...]) -> Work:
    return unary(
        "permute", {"permutation": order}, shape, "Transpose", lambda t: t.permute(order).contiguous(), perm=order
    )


def _works() -> Iterator[tuple[str, Callable[[], Work]]]:
    for layout in "NCHW", "NHWC":
        for kind, taps, stride in ("MAX", 3, 2), ("MAX", 2, 2), ("AVG", 3, 1):
            name = f"pooling {kind} {taps}×{taps} stride {stride}, {size(MAPS)} {layout}"
            yield name, partial(pooling, kind, taps, stride, layout)
        yield f"pooling AVG global, 4×2048×7×7 {layout}", partial(global_pooling, layout)
        yield f"normalization CROSS_MAP 1×96×55×55 {layout}", partial(normalization, layout)
        yield f"batch_normalization {size(MAPS)} {layout}", partial(batch_normalization, layout)
    for shape, axis in ((512, 1000), 1), ((8400, 80), 1), ((1, 21, 128, 128), 1):
        work = partial(unary, "softmax", {"axis": axis}, shape, "Softmax", torch.nn.Softmax(axis), axis=axis)
        yield f"softmax {size(shape)}, axis {axis}", work
    for name, kind, function in [
        ("RELU", "Relu", torch.relu),
        ("LOGISTIC", "Sigmoid", torch.sigmoid),
        ("TANH", "Tanh", torch.tanh),
        ("HARD_SWISH", "HardSwish", functional.hardswish),
        ("GELU", "Gelu", functional.gelu),
    ]:
        yield f"activation {name} {size(MAPS)}", partial(unary, "activation", {"function": name}, MAPS, kind, function)
    for operation, shape in ("ADD", MAPS), ("MUL", (1, 64, 1, 1)):
        yield f"elementwise {operation} {size(MAPS)} with {size(shape)}", partial(elementwise, operation, shape)
    for shape, order in (MAPS, (0, 2, 3, 1)), ((1, 112, 112, 64), (0, 3, 1, 2)), ((1, 480, 640, 3), (0, 3, 1, 2)):
        yield f"permute {size(shape)} by {list(order)}", partial(permute, shape, order)


def rows() -> Iterator[Row]:
    """All are F32."""
    return (Row(name, LEAST, work) for name, work in _works())
