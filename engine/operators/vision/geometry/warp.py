from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_elements, require_operand, require_rank
from engine.operators.common.pictures import (
    GREY_FRAME,
    bordered,
    example_of,
    in_rows,
    picture,
    require_addressable,
    require_pixels,
    rounded,
)
from engine.primitives import Value, Warp
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    BorderMode,
    DataType,
    InterpolationPolicy,
    RemapDescriptor,
    Tensor,
    TensorInfo,
    WarpAffineDescriptor,
    WarpPerspectiveDescriptor,
)
from schemas.descriptors.geometry import WarpDescriptor
from schemas.values import Array

W = TypeVar("W", bound=WarpDescriptor)

_RAMP = [[0, 10, 20], [30, 40, 50]]
_MAP: dict[str, Any] = {"data_type": "F32", "shape": [1080, 1920], "values": (0, 1080)}


class Remap(Operator[RemapDescriptor]):
    """Output (x, y) reads the position (`map_x`, `map_y`)[y, x]. The maps are F32, and give the output its size.

    BILINEAR blends the four neighbours, within 1, and each of them obeys the border, where UNDEFINED reads 0.
    NEAREST_NEIGHBOR reads the rounded position. A position that is not finite gives `constant_border_value`.
    """

    name = "remap"
    traits = (Trait.FIXED_POINT,)
    descriptor = RemapDescriptor
    data_types = (DataType.U8,)
    inputs = ("input", "map_x", "map_y")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "input": {"data_type": "U8", "data": _RAMP},
            "map_x": {"data_type": "F32", "data": [[2, 0.5]]},
            "map_y": {"data_type": "F32", "data": [[0, 1]]},
        }
    }
    workloads = ((GREY_FRAME, {}, _MAP, _MAP),)

    def infer(self, inputs: Infos, descriptor: RemapDescriptor) -> Infos:
        map_x = inputs["map_x"]
        require_rank("map_x", map_x, [2])
        require_elements("map_x", map_x)
        for name in "map_x", "map_y":
            require_operand(name, inputs[name], [DataType.F32], map_x.shape, "as map_x has")
        return _warped(inputs["input"], *map_x.shape)

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: RemapDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": _sampled(inputs["input"].array, inputs["map_x"].array, inputs["map_y"].array, descriptor)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: RemapDescriptor, outputs: Values) -> None:
        maps = schedule.packed(inputs["map_x"]), schedule.packed(inputs["map_y"])
        schedule.add(_warp(in_rows(schedule, inputs["input"]), outputs["output"], descriptor, maps=maps))

    def work(self, inputs: Infos, descriptor: RemapDescriptor, outputs: Infos) -> int:
        return 16 * outputs["output"].size


class _ByMatrix(Operator[W]):
    data_types = (DataType.U8,)

    def infer(self, inputs: Infos, descriptor: W) -> Infos:
        return _warped(inputs["input"], descriptor.height, descriptor.width)

    def reference(self, inputs: Mapping[str, Tensor], descriptor: W, outputs: Infos) -> dict[str, ArrayLike]:
        xs, ys = _project(np.array(descriptor.matrix), *outputs["output"].image_size)
        return {"output": _sampled(inputs["input"].array, xs, ys, descriptor)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: W, outputs: Values) -> None:
        matrix = tuple(float(number) for row in descriptor.matrix for number in row)
        schedule.add(_warp(in_rows(schedule, inputs["input"]), outputs["output"], descriptor, matrix=matrix))

    def work(self, inputs: Infos, descriptor: W, outputs: Infos) -> int:
        return 16 * outputs["output"].size


class WarpAffine(_ByMatrix[WarpAffineDescriptor]):
    """Output (x, y) reads the position `matrix`·(x, y, 1), computed in F32, as `remap` would."""

    name = "warp_affine"
    traits = (Trait.FIXED_POINT,)
    descriptor = WarpAffineDescriptor
    example: ClassVar[dict[str, Any]] = example_of(
        _RAMP, {"matrix": [[1, 0, 0.5], [0, 1, 0]], "border_mode": "REPLICATE"}
    )
    workloads = ((GREY_FRAME, {"matrix": [[0.9, -0.1, 100], [0.1, 0.9, -40]]}),)


class WarpPerspective(_ByMatrix[WarpPerspectiveDescriptor]):
    """The same as `warp_affine`, with the position divided by the third element of the product."""

    name = "warp_perspective"
    traits = (Trait.FIXED_POINT,)
    descriptor = WarpPerspectiveDescriptor
    example: ClassVar[dict[str, Any]] = example_of(_RAMP, {"matrix": [[1, 0, 0], [0, 1, 0], [0.5, 0, 1]]})
    workloads = ((GREY_FRAME, {"matrix": [[0.9, -0.1, 100], [0.1, 0.9, -40], [0.00002, 0.00001, 1]]}),)


def _warped(x: TensorInfo, height: int | None, width: int | None) -> Infos:
    require_pixels("input", x)
    require_addressable("input", x)
    shape = (height or x.shape[0], width or x.shape[1], *x.shape[2:])
    return {"output": picture(x).replace(shape=shape)}


def _outside(descriptor: RemapDescriptor) -> int | None:
    return 0 if descriptor.border_mode is BorderMode.UNDEFINED else descriptor.outside


def _warp(
    x: Value, y: Value, descriptor: RemapDescriptor, maps: tuple[Value, ...] = (), matrix: tuple[float, ...] = ()
) -> Warp:
    bilinear = descriptor.interpolation_policy is InterpolationPolicy.BILINEAR
    return Warp(x, y, maps, matrix, bilinear, _outside(descriptor), descriptor.constant_border_value)


def _sampled(pixels: Array, xs: Array, ys: Array, descriptor: RemapDescriptor) -> Array:
    image = bordered(np.atleast_3d(pixels), (1, 1), _outside(descriptor))
    finite = np.isfinite(xs) & np.isfinite(ys)
    if descriptor.interpolation_policy is InterpolationPolicy.NEAREST_NEIGHBOR:
        xs, ys = rounded(xs), rounded(ys)
    xs, ys = (
        np.where(finite, at, 0).clip(-1, side).astype(np.float64) + 1
        for at, side in ((xs, pixels.shape[1]), (ys, pixels.shape[0]))
    )
    return np.where(finite[..., None], rounded(bilinear(image, xs, ys)), descriptor.constant_border_value)


def bilinear(image: Array, xs: Array, ys: Array) -> Array:
    """[H, W, C] at positions within it, unrounded."""
    left, top, right, bottom = (f(at).astype(np.intp) for f in (np.floor, np.ceil) for at in (xs, ys))
    across, down = (xs - left)[..., None], (ys - top)[..., None]
    upper, lower = (image[row, left] * (1 - across) + image[row, right] * across for row in (top, bottom))
    return np.asarray(upper * (1 - down) + lower * down)


def _project(matrix: Array, height: int, width: int) -> tuple[Array, Array]:
    ys, xs = np.ogrid[:height, :width]
    x, y, *depth = (
        xs.astype(np.float32) * a + (b * ys.astype(np.float32) + c) for a, b, c in matrix.astype(np.float32)
    )
    return (x / depth[0], y / depth[0]) if depth else (x, y)
