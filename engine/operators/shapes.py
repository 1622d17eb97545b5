"""Operators that give a tensor's elements another order or shape."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operator import Infos, Operator, Values
from engine.operators.checks import axis_of, require_one_per_axis, require_one_scale, require_rank, stated_layout
from engine.operators.results import rearranged
from engine.operators.sliding import from_nhwc, nhwc_order, to_nhwc
from engine.primitives import Value
from engine.schedule import Schedule
from engine.views import View
from schemas import (
    DataLayout,
    DataType,
    DepthToSpaceDescriptor,
    InvalidRequestError,
    PermuteDescriptor,
    ReshapeDescriptor,
    SliceDescriptor,
    SpaceToDepthDescriptor,
    Tensor,
    TensorInfo,
)

_SIX = {"input": {"data_type": "U8", "data": [[1, 2, 3], [4, 5, 6]]}}
_MAPS = {"data_type": "F32", "shape": [1, 64, 112, 112]}


class Permute(Operator[PermuteDescriptor]):
    """Reorders the axes, as NumPy's `transpose` does. The layout and a quantization axis follow."""

    name = "permute"
    descriptor = PermuteDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {"inputs": _SIX, "descriptor": {"permutation": [1, 0]}}
    workloads = ((_MAPS, {"permutation": [0, 2, 3, 1]}),)

    def infer(self, inputs: Infos, descriptor: PermuteDescriptor) -> Infos:
        x, order = inputs["input"], _order(inputs["input"], descriptor)
        axes = list(range(x.rank))
        if sorted(order) != axes:
            raise InvalidRequestError(f"expected each of {x.rank} axes once, got {order}", "descriptor.permutation")
        layout = x.layout if order == axes else DataLayout.UNKNOWN
        if x.rank > 2 and x.layout is DataLayout.NCHW and order == [0, *axes[2:], 1]:
            layout = DataLayout.NHWC
        if x.rank > 2 and x.layout is DataLayout.NHWC and order == [0, axes[-1], *axes[1:-1]]:
            layout = DataLayout.NCHW
        channels = None if x.quantization_axis is None else order.index(x.quantization_axis)
        return {"output": rearranged(x, [x.shape[axis] for axis in order], channels, layout=layout)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: PermuteDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": inputs["input"].array.transpose(_order(inputs["input"].info, descriptor))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: PermuteDescriptor, outputs: Values) -> None:
        x = schedule.strided(inputs["input"])
        schedule.copy(View.of(x).permuted(_order(x.info, descriptor)), outputs["output"])


class Reshape(Operator[ReshapeDescriptor]):
    """The same elements in the same order, with another shape. An axis with a scale per channel must stay whole."""

    name = "reshape"
    descriptor = ReshapeDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {"inputs": _SIX, "descriptor": {"shape": [3, -1]}}
    workloads = ((_MAPS, {"shape": [64, -1]}),)

    def infer(self, inputs: Infos, descriptor: ReshapeDescriptor) -> Infos:
        x, stated = inputs["input"], math.prod(size for size in descriptor.shape if size != -1)
        if descriptor.shape.count(-1) > (stated > 0):
            raise InvalidRequestError("only one size may be −1, and not beside a 0", "descriptor.shape")
        shape = [x.size // stated if size == -1 else size for size in descriptor.shape]
        if math.prod(shape) != x.size:
            raise InvalidRequestError(
                f"expected a shape of {x.size} elements, got {list(descriptor.shape)}", "descriptor.shape"
            )
        channels = None
        if (old := x.quantization_axis) is not None:
            place = math.prod(x.shape[:old]), x.shape[old]
            channels = next((new for new in range(len(shape)) if (math.prod(shape[:new]), shape[new]) == place), None)
            if channels is None:
                require_one_scale("input", x)
        return {"output": rearranged(x, shape, channels)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ReshapeDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": inputs["input"].array}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ReshapeDescriptor, outputs: Values) -> None:
        schedule.copy(View.of(schedule.strided(inputs["input"])), outputs["output"])


class Slice(Operator[SliceDescriptor]):
    """NumPy's `start:end:stride` on each axis, with negative and out-of-range values."""

    name = "slice"
    descriptor = SliceDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {"inputs": _SIX, "descriptor": {"starts": [0, 1], "ends": [2, 3]}}
    workloads = ((_MAPS, {"starts": [0, 0, 8, 8], "ends": [1, 64, -8, -8]}),)

    def infer(self, inputs: Infos, descriptor: SliceDescriptor) -> Infos:
        x = inputs["input"]
        for field, entries in descriptor:
            if entries is not None:
                require_one_per_axis(field, entries, x)
        if 0 in (descriptor.strides or ()):
            raise InvalidRequestError("a stride may not be 0", "descriptor.strides")
        parts = _slices(descriptor)
        shape = [len(range(size)[part]) for size, part in zip(x.shape, parts, strict=True)]
        if x.quantization is None or (axis := x.quantization_axis) is None:
            return {"output": rearranged(x, shape)}
        lists = {name: getattr(x.quantization, name) for name in ("scale", "offset")}
        quantization = {name: values[parts[axis]] or values[:1] for name, values in lists.items()}
        return {"output": rearranged(x, shape, quantization=quantization | {"axis": axis})}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: SliceDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": inputs["input"].array[_slices(descriptor)]}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: SliceDescriptor, outputs: Values) -> None:
        view = View.of(schedule.strided(inputs["input"]))
        for axis, part in enumerate(_slices(descriptor)):
            view = view.sliced(axis, range(view.shape[axis])[part])
        schedule.copy(view, outputs["output"])


class DepthToSpace(Operator[DepthToSpaceDescriptor]):
    """out[c, y·b + i, x·b + j] = in[(i·b + j)·C + c, y, x], on rank 4 in either layout."""

    name = "depth_to_space"
    descriptor = DepthToSpaceDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "U8", "shape": [1, 4, 1, 2], "data": [1, 2, 3, 4, 5, 6, 7, 8]}},
        "descriptor": {"block_size": 2},
    }
    workloads = ((_MAPS, {"block_size": 2}),)

    def infer(self, inputs: Infos, descriptor: DepthToSpaceDescriptor) -> Infos:
        x, block, layout = inputs["input"], descriptor.block_size, _map_layout(inputs["input"], descriptor)
        items, height, width, channels = to_nhwc(x.shape, layout)
        _require_multiple(channels, block * block, "channels")
        shape = items, height * block, width * block, channels // block**2
        return {"output": rearranged(x, from_nhwc(shape, layout), layout=layout)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: DepthToSpaceDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        y, block = outputs["output"], descriptor.block_size
        x = inputs["input"].array.transpose(nhwc_order(y.layout))
        cells = x.reshape(*x.shape[:3], block, block, x.shape[3] // block**2).swapaxes(2, 3)
        return {"output": cells.reshape(to_nhwc(y.shape, y.layout)).transpose(from_nhwc(range(4), y.layout))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: DepthToSpaceDescriptor, outputs: Values) -> None:
        y = outputs["output"]
        schedule.copy(*_matching_views(inputs["input"], y, descriptor.block_size, y.info.layout))


class SpaceToDepth(Operator[SpaceToDepthDescriptor]):
    """The inverse of `depth_to_space`."""

    name = "space_to_depth"
    descriptor = SpaceToDepthDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "U8", "shape": [1, 1, 2, 4], "data": [1, 3, 2, 4, 5, 7, 6, 8]}},
        "descriptor": {"block_size": 2},
    }
    workloads = ((_MAPS, {"block_size": 2}),)

    def infer(self, inputs: Infos, descriptor: SpaceToDepthDescriptor) -> Infos:
        x, block, layout = inputs["input"], descriptor.block_size, _map_layout(inputs["input"], descriptor)
        items, height, width, channels = to_nhwc(x.shape, layout)
        _require_multiple(height, block, "rows")
        _require_multiple(width, block, "columns")
        shape = items, height // block, width // block, channels * block**2
        return {"output": rearranged(x, from_nhwc(shape, layout), layout=layout)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: SpaceToDepthDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        y, block = outputs["output"], descriptor.block_size
        x, shape = inputs["input"].array.transpose(nhwc_order(y.layout)), to_nhwc(y.shape, y.layout)
        cells = x.reshape(shape[0], shape[1], block, shape[2], block, x.shape[3]).swapaxes(2, 3)
        return {"output": np.reshape(cells, shape).transpose(from_nhwc(range(4), y.layout))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: SpaceToDepthDescriptor, outputs: Values) -> None:
        y = outputs["output"]
        depth, space = _matching_views(y, inputs["input"], descriptor.block_size, y.info.layout)
        schedule.copy(space, depth)


def _order(x: TensorInfo, descriptor: PermuteDescriptor) -> list[int]:
    return [axis_of(x, axis, "permutation") for axis in descriptor.permutation]


def _slices(descriptor: SliceDescriptor) -> tuple[slice, ...]:
    return tuple(map(slice, descriptor.starts, descriptor.ends, descriptor.strides or [1] * len(descriptor.starts)))


def _map_layout(x: TensorInfo, descriptor: DepthToSpaceDescriptor) -> DataLayout:
    require_rank("input", x, [4])
    require_one_scale("input", x, but_along=[0])
    return stated_layout(x, descriptor)


def _require_multiple(count: int, of: int, what: str) -> None:
    if count % of:
        raise InvalidRequestError(f"expected {what} in a multiple of {of}, got {count}", "descriptor.block_size")


def _matching_views(depth: Value, space: Value, block: int, layout: DataLayout) -> tuple[View, View]:
    """Both in the order of the space tensor's storage, with its rows and columns split into blocks."""
    _, height, width, channels = to_nhwc(depth.info.shape, layout)
    deep, wide = (View.of(value).permuted(nhwc_order(layout)) for value in (depth, space))
    order = range(6) if layout is DataLayout.NHWC else (0, 5, 1, 2, 3, 4)
    return (
        deep.split(3, block, block, channels // block**2).permuted([0, 1, 3, 2, 4, 5]).permuted(order),
        wide.split(2, width, block).split(1, height, block).permuted(order),
    )
