"""What the operators on maps of rank 4 share: their axes, and the geometry of a sliding window."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import TypeVar

import numpy as np

from engine.primitives import Slide, Value
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from schemas import DataLayout, DataType, DimensionRoundingType, InvalidRequestError, PadStrideInfo
from schemas.values import Array

T = TypeVar("T")


def nhwc_order(layout: DataLayout) -> tuple[int, int, int, int]:
    """The axes of the batch, the height, the width and the channels."""
    return (0, 1, 2, 3) if layout is DataLayout.NHWC else (0, 2, 3, 1)


def to_nhwc(per_axis: Sequence[T], layout: DataLayout) -> list[T]:
    return [per_axis[axis] for axis in nhwc_order(layout)]


def from_nhwc(per_axis: Sequence[T], layout: DataLayout) -> list[T]:
    return [per_axis[nhwc_order(layout).index(axis)] for axis in range(4)]


def slides(
    sizes: Sequence[int], taps: Sequence[int], info: PadStrideInfo, field: str, dilations: Sequence[int] = (1, 1)
) -> list[Slide]:
    """Down the rows and along the columns. `field` is to blame for a window that does not fit."""
    both = []
    for size, count, stride, (before, after), dilation in zip(
        sizes, taps, info.strides, info.padding, dilations, strict=True
    ):
        span, padded = (count - 1) * dilation + 1, before + size + after
        # Rounding up lets the last window reach past the padding, even if it is also the first.
        overhang = stride - 1 if info.round is DimensionRoundingType.CEIL else 0
        if span > padded + overhang:
            raise InvalidRequestError(f"the window spans {span} elements, and the padded input only {padded}", field)
        both.append(Slide(size, (padded - span + overhang) // stride + 1, count, stride, before, after, dilation))
    return both


def tap_of(x: Array, axis: int, slide: Slide, tap: int, outside: float = 0) -> Array:
    """What each position of the window sees at one tap."""
    elements = np.arange(slide.outputs) * slide.stride + tap * slide.dilation - slide.before
    inside = ((elements >= 0) & (elements < slide.size)).reshape((-1,) + (1,) * (x.ndim - 1 - axis))
    return np.where(inside, x.take(elements, axis, mode="clip"), outside)


def over_windows(x: Array, axis: int, slide: Slide, maximum: bool) -> Array:
    useful = range(
        max(0, slide.before - (slide.outputs - 1) * slide.stride), min(slide.taps, slide.before + slide.size)
    )
    return reduce(
        np.maximum if maximum else np.add, (tap_of(x, axis, slide, tap, -np.inf if maximum else 0) for tap in useful)
    )


@contextmanager
def channels_last(schedule: Schedule, x: Value, y: Value) -> Iterator[tuple[Value, Value]]:
    """Gives the maps `x` as F32 NHWC, and a value of that form to fill, which it then stores in `y`."""
    layout = x.info.layout
    source = schedule.permuted(schedule.as_f32(x), nhwc_order(layout))
    with schedule.f32_for(y) as real:
        if layout is DataLayout.NHWC:
            yield source, real
        else:
            yield source, (target := schedule.temporary(DataType.F32, to_nhwc(y.info.shape, layout)))
            schedule.copy(View.of(target).permuted(from_nhwc(range(4), layout)), real)
