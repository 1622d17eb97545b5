"""What a row of the CPU race consists of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.peers import Contenders
from schemas import Tensor

rng = np.random.default_rng(0)


@dataclass
class Work:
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
class Row:
    name: str
    target: float | None
    prepare: Callable[[], Work]


def size(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))


def noise(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def channels_last(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1))
