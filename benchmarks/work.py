"""What a row of a race consists of, and the parts that several rows are made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from schemas import Tensor

Contenders = dict[str, Callable[[], Any]]
W = TypeVar("W")

PERMUTATIONS = {"NCHW": ((0, 1, 2, 3), (0, 1, 2, 3)), "NHWC": ((0, 3, 1, 2), (0, 2, 3, 1))}
"""From each layout to NCHW, and back."""

rng = np.random.default_rng(0)


@dataclass
class Work:
    """For the CPU race."""

    operator: str
    x: Tensor
    descriptor: dict[str, Any]
    peers: Contenders
    limit: str | int
    """What memory alone would take: a "copy" or a "read" of the input, or a "fill" of the output.

    For a product, this is the number of its multiplications instead."""
    tolerance: float = 0
    outputs: list[str] = field(default_factory=lambda: ["output"])
    others: dict[str, Tensor] = field(default_factory=dict)
    """Inputs after the first."""
    constants: dict[str, Any] = field(default_factory=dict)
    differing: float = 0
    """The share of values that may lie further than `tolerance` from a peer's, which defines the work otherwise."""
    result: Callable[[Mapping[str, Any]], Any] | None = None
    """What to hold against the peers, in place of `outputs`."""


@dataclass
class Row(Generic[W]):
    name: str
    target: float | None
    prepare: Callable[[], W]


def size(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))


def noise(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def channels_last(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1))


def sliding(taps: int, stride: int) -> dict[str, Any]:
    """The part of a descriptor that pads a window of `taps` as networks do."""
    pad = (taps - 1) // 2
    return {"pad_stride_info": {"stride_x": stride, "stride_y": stride, "pad_x": pad, "pad_y": pad}}


def hog_info(width: int, height: int) -> dict[str, Any]:
    """The part of a descriptor that gives OpenCV's usual cells and blocks, in a window of this size."""
    sizes = {"cell_size": (8, 8), "block_size": (16, 16), "block_stride": (8, 8)}
    sizes["detection_window_size"] = width, height
    return {"hog_info": {name: {"width": w, "height": h} for name, (w, h) in sizes.items()} | {"num_bins": 9}}
