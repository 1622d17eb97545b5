"""Moves blocks between the channels and the map, in either direction."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_one_scale, require_rank, stated_layout
from engine.operators.common.results import rearranged
from engine.operators.common.sliding import from_nhwc, nhwc_order, to_nhwc
from engine.operators.tensor.shapes.examples import MAPS
from engine.primitives import Value
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    DataLayout,
    DataType,
    DepthToSpaceDescriptor,
    InvalidRequestError,
    SpaceToDepthDescriptor,
    Tensor,
    TensorInfo,
)


class DepthToSpace(Operator[DepthToSpaceDescriptor]):
    """out[c, y·b + i, x·b + j] = in[(i·b + j)·C + c, y, x], on rank 4 in either layout."""

    name = "depth_to_space"
    traits = (Trait.MOVES_ONLY,)
    descriptor = DepthToSpaceDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "U8", "shape": [1, 4, 1, 2], "data": [1, 2, 3, 4, 5, 6, 7, 8]}},
        "descriptor": {"block_size": 2},
    }
    workloads = ((MAPS, {"block_size": 2}),)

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
        elements = x.reshape(*x.shape[:3], block, block, x.shape[3] // block**2).swapaxes(2, 3)
        return {"output": elements.reshape(to_nhwc(y.shape, y.layout)).transpose(from_nhwc(range(4), y.layout))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: DepthToSpaceDescriptor, outputs: Values) -> None:
        y = outputs["output"]
        schedule.copy(*_matching_views(inputs["input"], y, descriptor.block_size, y.info.layout))


class SpaceToDepth(Operator[SpaceToDepthDescriptor]):
    """The inverse of `depth_to_space`."""

    name = "space_to_depth"
    traits = (Trait.MOVES_ONLY,)
    descriptor = SpaceToDepthDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "U8", "shape": [1, 1, 2, 4], "data": [1, 3, 2, 4, 5, 7, 6, 8]}},
        "descriptor": {"block_size": 2},
    }
    workloads = ((MAPS, {"block_size": 2}),)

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
        elements = x.reshape(shape[0], shape[1], block, shape[2], block, x.shape[3]).swapaxes(2, 3)
        return {"output": np.reshape(elements, shape).transpose(from_nhwc(range(4), y.layout))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: SpaceToDepthDescriptor, outputs: Values) -> None:
        y = outputs["output"]
        depth, space = _matching_views(y, inputs["input"], descriptor.block_size, y.info.layout)
        schedule.copy(space, depth)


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
