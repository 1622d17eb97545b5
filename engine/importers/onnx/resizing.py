"""Resize and Upsample. Positions are computed in F32 as ONNX Runtime computes them, since a rounding picks a pixel."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.onnx import converts
from engine.numerics.taps import Filter
from engine.operators.internal.resample import Resample
from engine.primitives import Along, Value
from schemas import DataType, InvalidRequestError, UnsupportedError
from schemas.data_type import FLOATS
from schemas.values import Array

_COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_TIE = np.float32(1e-6)
"""A position that is this close to the middle between two pixels counts as a tie."""
_UNIT = 1024
"""Bytes with their channels last are blended in fixed point, where this stands for 1."""
_MOST_BLENDED_AXES = 3


class _Axis(NamedTuple):
    size: int
    outputs: int
    """Its size in the output."""
    scale: np.float32
    region: tuple[float, float] = (0, 1)
    """The part that `tf_crop_and_resize` reads, as shares of the way from the first element to the last."""


@converts(
    "Resize",
    "Upsample",
    mode=("nearest", "linear", "cubic"),
    nearest_mode=("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    coordinate_transformation_mode=_COORDINATES,
    keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller"),
)
def resize(
    b: Builder,
    x: Value,
    roi: Sequence[float] = (),
    scales: Sequence[float] = (),
    sizes: Sequence[int] = (),
    *,
    opset: int,
    axes: Sequence[int] = (),
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    coordinate_transformation_mode: str = "half_pixel",
    antialias: bool = False,
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Value:
    if opset < 11:  # The scales were the second input.
        scales, coordinate_transformation_mode = scales or roi, "asymmetric"
    if mode == "cubic" and not -2 <= cubic_coeff_a <= 0:
        raise UnsupportedError(f"expected −2 to 0, got {cubic_coeff_a}", "cubic_coeff_a")
    axes = shared.distinct_axes(axes, x.info.rank) or range(x.info.rank)
    scaled = _scaled_axes(x, axes, scales, sizes)
    if sizes and keep_aspect_ratio_policy != "stretch":
        scaled = _in_proportion(x, axes, scaled, min if keep_aspect_ratio_policy == "not_larger" else max)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    if crops:
        scaled = _with_regions(x, axes, scaled, roi)
    # If any size changes, an axis that keeps its size is still read by its scale.
    if all(axis.outputs == axis.size and axis.region == (0, 1) for axis in scaled.values()):
        return x

    exact = {index: _positions(axis, coordinate_transformation_mode) for index, axis in scaled.items()}
    positions, filters = {}, {}
    for index, axis in scaled.items():
        at, how = exact[index], Filter()
        if mode == "nearest":
            at = _nearest(at, nearest_mode if opset >= 11 else "ceil" if axis.scale < 1 else "floor")
        else:
            width = max(1, 1 / float(axis.scale)) if antialias else 1
            how = Filter(cubic_coeff_a if mode == "cubic" else None, width, exclude_outside)
        margin = 0 if how.is_plain else 0.99
        positions[index], filters[index] = at.clip(-margin, axis.size - 1 + margin), how
    y = (
        _read(b, x, positions, mode)
        if all(how.is_plain for how in filters.values())
        else _filtered(b, x, positions, filters)
    )
    for index, at in exact.items() if crops else ():
        is_inside = (at >= 0) & (at <= scaled[index].size - 1)
        fill = b.cast(b.constant(extrapolation_value, DataType.F32), y.info.data_type)
        y = b.select(b.constant(is_inside.reshape(-1, *[1] * (x.info.rank - 1 - index))), y, fill)
    return y


def _filtered(b: Builder, x: Value, positions: Mapping[int, Array], filters: Mapping[int, Filter]) -> Value:
    """Cubic or antialiased: two neighbouring axes of floats in one pass, and else one by one, from the last.

    Integers are rounded after each axis, as ONNX Runtime and Pillow round them.
    """
    data_type, y, first = x.info.data_type, b.cast(x, DataType.F32), min(positions)
    if data_type in FLOATS and x.info.rank == 4 and first in (1, 2) and positions.keys() == {first, first + 1}:
        return b.cast(_resampled(b, y, positions, first, (filters[first], filters[first + 1])), data_type)
    for axis, at in reversed(list(positions.items())):
        shape, (outer, size, inner) = y.info.shape, Along.of(y.info.shape, axis)
        lines = b.reshape(b.cast(y, DataType.F32), [outer, size, 1, inner])
        lines = b("resample", lines, rows=at.tolist(), columns=[0], filters=(filters[axis], Filter()))
        y = b.reshape(lines, [*shape[:axis], len(at), *shape[axis + 1 :]])
        if data_type not in FLOATS:
            y = b.cast(b.activate(b.apply("ADD", y, 0.5), "FLOOR"), data_type)
    return b.cast(y, data_type)


def _read(b: Builder, x: Value, positions: Mapping[int, Array], mode: str) -> Value:
    is_blended, is_real = mode == "linear", x.info.data_type.dtype.kind == "f"
    if is_blended and not is_real:
        return _blended_integers(b, x, positions)
    if x.info.rank in (3, 4) and x.info.data_type in Resample.data_types:
        for first in 2, 1:
            if positions.keys() <= {first, first + 1}:
                return _resampled(b, x, positions, first)
    if is_blended:
        return b.cast(_blended(b, x, positions), x.info.data_type)
    return _picked(b, x, positions)


def _scaled_axes(x: Value, axes: Sequence[int], scales: Sequence[float], sizes: Sequence[int]) -> dict[int, _Axis]:
    """The axes whose scale is not 1."""
    if bool(scales) == bool(sizes):
        raise InvalidRequestError("expected either scales or sizes")
    shared.require_count(scales or sizes, len(axes), "scales" if scales else "sizes")
    scaled = {}
    for n, index in enumerate(axes):
        size = x.info.shape[index]
        if (scales[n] == 1) if scales else (sizes[n] == size):
            continue
        if not size:
            raise InvalidRequestError(f"expected elements along the axis {index}, got {list(x.info.shape)}", "input")
        with np.errstate(over="ignore"):
            scale = np.float32(scales[n]) if scales else np.float32(sizes[n]) / np.float32(size)
            exact = scale * np.float32(size)
        if not 0 < exact < math.inf:
            raise InvalidRequestError(
                f"expected a positive, finite scale, got {scale}", "scales" if scales else "sizes"
            )
        scaled[index] = _Axis(size, math.floor(exact) if scales else sizes[n], scale)
    return dict(sorted(scaled.items()))


def _in_proportion(
    x: Value, axes: Sequence[int], scaled: Mapping[int, _Axis], pick: Callable[..., np.float32]
) -> dict[int, _Axis]:
    scale = pick(scaled[index].scale if index in scaled else np.float32(1) for index in axes)
    sizes = {index: x.info.shape[index] for index in sorted(axes)}
    return {index: _Axis(size, math.floor(scale * np.float32(size) + 0.5), scale) for index, size in sizes.items()}


def _with_regions(x: Value, axes: Sequence[int], scaled: Mapping[int, _Axis], roi: Sequence[float]) -> dict[int, _Axis]:
    shared.require_count(roi, 2 * len(axes), "roi")
    if not all(abs(share) < 1e9 for share in roi):
        raise InvalidRequestError("expected finite numbers", "roi")
    cropped = dict(scaled)
    for index, region in zip(axes, zip(roi[: len(axes)], roi[len(axes) :], strict=True), strict=True):
        if region != (0, 1):
            whole = _Axis(x.info.shape[index], x.info.shape[index], np.float32(1))
            cropped[index] = scaled.get(index, whole)._replace(region=region)
    return dict(sorted(cropped.items()))


def _positions(axis: _Axis, mode: str) -> Array:
    i = shared.indices(axis.outputs).astype(np.float32)
    size, count, scale = np.float32(axis.size), np.float32(axis.outputs), axis.scale
    if count == 1 and mode in ("align_corners", "pytorch_half_pixel"):
        return i
    match mode:
        case "align_corners":
            return np.asarray(i * (size - 1) / (count - 1))
        case "tf_crop_and_resize":
            start, end = np.float32(axis.region[0]), np.float32(axis.region[1])
            if count == 1:
                return np.asarray(i + (start + end) * (size - 1) / 2)
            return np.asarray(start * (size - 1) + i * (end - start) * (size - 1) / (count - 1))
        case "asymmetric":
            return np.asarray(i / scale)
        case "tf_half_pixel_for_nn":
            return np.asarray((i + 0.5) / scale)
        case "half_pixel_symmetric":  # Only its offset is in F32.
            offset = size / 2 * (1 - count / (scale * size))
            return np.asarray(offset + (i.astype(np.float64) + 0.5) / scale - 0.5, np.float32)
    return np.asarray((i + 0.5) / scale - 0.5)


def _nearest(at: Array, rounding: str) -> Array:
    below = np.floor(at)
    past_middle = at - below - 0.5
    goes_up = {
        "floor": False,
        "ceil": at > below,
        "round_prefer_floor": past_middle > _TIE,
        "round_prefer_ceil": past_middle >= -_TIE,
    }
    return np.asarray(below + goes_up[rounding])


def _resampled(
    b: Builder, x: Value, positions: Mapping[int, Array], first: int, filters: tuple[Filter, Filter] | None = None
) -> Value:
    """Along the axis `first` and the next, in one pass."""
    maps = b.reshape(x, (*x.info.shape, 1)[:4])
    rows, columns = (
        positions[axis] if axis in positions else shared.indices(maps.info.shape[axis]) for axis in (first, first + 1)
    )
    there, back = ([0, 2, 3, 1], [0, 3, 1, 2]) if first == 2 else (range(4), range(4))
    maps = b.permute(maps, there)
    if filters:
        y = b.permute(b("resample", maps, rows=rows.tolist(), columns=columns.tolist(), filters=filters), back)
    else:
        y = b.permute(shared.resampled(b, maps, rows, columns), back)
    return b.reshape(y, y.info.shape[: x.info.rank])


def _picked(b: Builder, x: Value, elements: Mapping[int, Array]) -> Value:
    # Axes that shrink go first, so that nothing on the way is larger than both ends.
    for axis in sorted(elements, key=lambda axis: len(elements[axis]) / x.info.shape[axis]):
        x = b("gather", x, b.constant(elements[axis], DataType.S32), axis=axis)
    return x


def _blended_integers(b: Builder, x: Value, positions: Mapping[int, Array]) -> Value:
    """The blend loses its fraction, so one rounding changes a result: the terms are ONNX Runtime's, in its order."""
    shape, channels_last = x.info.shape, x.info.rank == 4 and 1 in positions
    axes = [1, 2] if channels_last else range(len(shape))[-3 if len(shape) % 2 else -2 :]
    positions = {axis: shared.indices(shape[axis]).astype(np.float32) for axis in axes} | dict(positions)
    if not channels_last or x.info.itemsize > 1:
        return b.cast(_blended(b, x, positions), x.info.data_type)
    if len(positions) > 2:
        raise UnsupportedError(f"expected to blend bytes along their height and width, got the axes {list(positions)}")
    total = _blended(b, x, positions, in_fixed_point=True)
    return b.cast(shared.divided(b, total, b.constant(_UNIT**2, DataType.S32)), x.info.data_type)


def _blended(b: Builder, x: Value, positions: Mapping[int, Array], in_fixed_point: bool = False) -> Value:
    """The sum of a term for each corner of the element around a position: in F32, or in S32 for fixed point."""
    if len(positions) > _MOST_BLENDED_AXES:
        raise UnsupportedError(f"expected to blend along at most {_MOST_BLENDED_AXES} axes, got {len(positions)}")
    data_type, axes, terms = DataType.S32 if in_fixed_point else DataType.F32, sorted(positions), []
    for corner in product(*(_neighbours(positions[axis], x.info.shape[axis], in_fixed_point) for axis in axes)):
        elements, shares = {}, []
        for axis, (neighbours, share) in zip(axes, corner, strict=True):
            elements[axis] = neighbours
            shares.append(b.constant(share.reshape(-1, *[1] * (x.info.rank - 1 - axis)), data_type))
        weights = reduce(partial(b.apply, "MUL"), reversed(shares))
        terms.append(b.apply("MUL", b.cast(_picked(b, x, elements), data_type), weights))
    return reduce(partial(b.apply, "ADD"), terms)


def _neighbours(at: Array, size: int, in_fixed_point: bool) -> list[tuple[Array, Array]]:
    """The elements before and after each position, with their shares. The last element is both, with half each."""
    before = np.floor(at)
    after = np.minimum(before + 1, size - 1)
    share = np.where(before == after, 0.5, at - before)
    if in_fixed_point:
        return [(before, _UNIT - np.floor(share * _UNIT)), (after, np.floor(share * _UNIT))]
    return [(before, 1 - share), (after, share)]
