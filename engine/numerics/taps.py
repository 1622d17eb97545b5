"""Resizing along one axis, as a table of what each result reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from schemas import InterpolationPolicy, SamplingPolicy
from schemas.values import Array

OUTSIDE = -1
"""The index of a tap that reads the border's constant."""


class Filter(NamedTuple):
    """How much each pixel near a position counts. The weights are then brought to a sum of 1."""

    coefficient: float | None = None
    """That of a cubic. With None, the filter is linear."""
    width: float = 1
    """How many times it is widened."""
    excludes_outside: bool = False
    """Whether pixels outside count for nothing, and not as the border has them."""

    @property
    def is_plain(self) -> bool:
        return self.coefficient is None and self.width == 1


def cubic(distance: Array, a: float) -> Array:
    """Keys' kernel."""
    d = abs(distance)
    return np.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, np.where(d < 2, a * (d - 1) * (d - 2) ** 2, 0))


@dataclass(frozen=True, eq=False)
class Taps:
    """Both arrays are [results, taps of each]. A tap that is not needed comes last, and repeats the first index."""

    indices: Array
    weights: Array

    @classmethod
    def of(
        cls,
        size: int,
        results: int,
        policy: InterpolationPolicy,
        sampling: SamplingPolicy = SamplingPolicy.CENTER,
        *,
        align_corners: bool = False,
        constant_border: bool = False,
        antialias: bool = False,
        kept: range | None = None,
    ) -> "Taps":
        """From `size` pixels to `results`, of which only those in `kept` are listed. Positions are exact fractions."""
        i = np.arange(*(kept.start, kept.stop) if kept else (results,), dtype=np.int64)[:, None]
        if policy is InterpolationPolicy.AREA:
            elements = i * size // results + np.arange(-(-size // results) + 1)
            overlap = np.minimum((i + 1) * size, (elements + 1) * results) - np.maximum(i * size, elements * results)
            return cls._trimmed(elements, np.maximum(overlap, 0) / size)
        if align_corners:
            above, below = 2 * i * (size - 1), 2 * max(results - 1, 1)
        elif sampling is SamplingPolicy.CENTER:
            above, below = (2 * i + 1) * size - results, 2 * results
        else:
            above, below = 2 * i * size, 2 * results
        if policy is InterpolationPolicy.NEAREST_NEIGHBOR:
            rounds = align_corners or sampling is SamplingPolicy.CENTER
            return cls((above + rounds * below // 2) // below, np.ones(i.shape))
        # With antialiasing the filters are Pillow's, and without they are OpenCV's. PyTorch has both.
        coefficient = (-0.5 if antialias else -0.75) if policy is InterpolationPolicy.BICUBIC else None
        how = Filter(coefficient, max(1, size / results) if antialias else 1, antialias and not constant_border)
        if not how.is_plain:
            return cls.filtered((above / below).ravel(), size, how, constant_border)
        if not constant_border:
            above = above.clip(0, (size - 1) * below)
        elements, share = above // below + np.arange(2), above % below / below
        return cls._trimmed(np.where(elements < size, elements, OUTSIDE), np.hstack([1 - share, share]))

    @classmethod
    def at(cls, positions: Array) -> "Taps":
        """Blends the two neighbours of each position, which lie within the axis."""
        share = positions[:, None] % 1
        return cls._trimmed(positions.astype(np.int64)[:, None] + np.arange(2), np.hstack([1 - share, share]))

    @classmethod
    def filtered(cls, positions: Array, size: int, how: Filter, constant_border: bool = False) -> "Taps":
        """Around positions that lie less than a pixel outside the axis."""
        reach = how.width * (1 if how.coefficient is None else 2)
        elements = np.floor(positions - reach).astype(np.int64)[:, None] + np.arange(1, math.ceil(2 * reach) + 1)
        distances = (elements - positions[:, None]) / how.width
        weights = np.maximum(1 - abs(distances), 0) if how.coefficient is None else cubic(distances, how.coefficient)
        is_inside = (elements >= 0) & (elements < size)
        # A weight that F32 would round to 0 must count as none, since kernels stop at the first such.
        weights = np.where((abs(weights) > 1e-20) & (is_inside | (not how.excludes_outside)), weights, 0)
        elements = np.where(is_inside, elements, OUTSIDE) if constant_border else elements.clip(0, size - 1)
        order = np.argsort(weights == 0, 1, kind="stable")
        elements, weights = np.take_along_axis(elements, order, 1), np.take_along_axis(weights, order, 1)
        return cls._trimmed(elements, weights / weights.sum(1, keepdims=True))

    @classmethod
    def _trimmed(cls, indices: Array, weights: Array) -> "Taps":
        each = (weights != 0).sum(1).max()
        return cls(np.where(weights != 0, indices, indices[:, :1])[:, :each], weights[:, :each])

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def each(self) -> int:
        return int(self.indices.shape[1])

    def moved(self, by: int, halved: bool = False) -> "Taps":
        """For a region that starts `by` pixels in, and for a plane with a sample to every two pixels."""
        return Taps((self.indices + by) >> halved, self.weights)

    def apply(self, values: Array, axis: int, constant: float = 0) -> Array:
        """Resizes `values` along `axis`, in F64."""
        total = np.full((), -0.0)
        for indices, weights in zip(self.indices.T, self.weights.T, strict=True):
            shape = (-1,) + (1,) * (values.ndim - 1 - axis)
            read = np.where(indices.reshape(shape) == OUTSIDE, np.float64(constant), values.take(indices, axis))
            total = np.where(weights.reshape(shape) != 0, total + read * weights.reshape(shape), total)
        return total


class Method(StrEnum):
    """How kernels resize. Every back end rounds alike, so all give the same bytes."""

    PICK = "PICK"
    """Elements are copied."""
    LINEAR = "LINEAR"
    """Bytes times 2^7 are blended along the row and then down, by shares of 2^15."""
    WEIGHTED = "WEIGHTED"
    """F32 sums, down and then along the row."""

    @classmethod
    def of(cls, rows: Taps, columns: Taps, dtype: np.dtype) -> "Method":
        most = max(rows.each, columns.each)
        if most == 1:
            return cls.PICK
        inside = min(rows.indices.min(), columns.indices.min()) > OUTSIDE
        are_shares = min(rows.weights.min(), columns.weights.min()) >= 0
        return cls.LINEAR if most == 2 and inside and are_shares and dtype == np.uint8 else cls.WEIGHTED


def taps_between(source: Sequence[int], target: Sequence[int], policy: InterpolationPolicy) -> tuple[Taps, Taps]:
    """For the rows and the columns, from the shape of one image to that of another."""
    return Taps.of(source[0], target[0], policy), Taps.of(source[1], target[1], policy)


def nearest_between(source: Sequence[int], target: Sequence[int]) -> tuple[Array, Array]:
    """The rows and the columns of one image that are nearest to those of another."""
    rows, columns = taps_between(source, target, InterpolationPolicy.NEAREST_NEIGHBOR)
    return rows.indices[:, 0], columns.indices[:, 0]


def resized(pixels: Array, rows: Taps, columns: Taps, constant: float = 0) -> Array:
    """[..., H, W, C] by the taps: unrounded, or in the same type if nothing is blended."""
    down = pixels.ndim - 3
    if rows.each == columns.each == 1:
        return pixels[..., rows.indices, columns.indices.T, :]
    if len(rows) * pixels.shape[-2] < len(columns) * pixels.shape[-3]:  # The smaller of the two ways between.
        return columns.apply(rows.apply(pixels, down, constant), down + 1, constant)
    return rows.apply(columns.apply(pixels, down + 1, constant), down, constant)
