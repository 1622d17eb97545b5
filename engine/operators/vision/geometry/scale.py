import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.numerics.images import Plane, stored_planes
from engine.numerics.taps import Taps, resized
from engine.operators.common.checks import channel_axis, require_elements, require_one_scale, require_rank
from engine.operators.common.pictures import (
    GREY_FRAME,
    RGB_FRAME,
    example_of,
    in_rows,
    plane_of,
    require_addressable,
    rounded_to,
    stored_constant,
)
from engine.operators.common.results import rearranged
from engine.operators.common.sliding import from_nhwc, to_nhwc
from engine.operators.vision.color.color import combine
from engine.primitives import Resize, Sampling
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from engine.program.traits import Trait
from schemas import (
    BorderMode,
    DataLayout,
    DataType,
    InterpolationPolicy,
    PreprocessDescriptor,
    ScaleDescriptor,
    Tensor,
    TensorInfo,
    UnsupportedError,
)
from schemas.errors import one_of
from schemas.image import YUV422, image_shape

_BLENDED = tuple(
    data_type
    for data_type in DataType
    if data_type.dtype.name in ("uint8", "int8", "uint16", "int16", "float16", "float32")
)


class Scale(Operator[ScaleDescriptor]):
    """Resizes an image in any format, or the maps of a rank-4 tensor. Integers are within 1 of the rounded blend.

    BILINEAR blends the four neighbours of a position, and BICUBIC sixteen, with OpenCV's coefficient of −0.75. With
    `antialias` that is Pillow's −0.5, and pixels outside count only under a CONSTANT border. NEAREST_NEIGHBOR takes
    ⌊(i + ½)·r⌋, ⌊i·r⌋ or, with aligned corners, the rounded position. AREA is the mean over [i·r, (i + 1)·r), with each
    pixel weighted by its overlap, whatever the sampling policy. Blending takes floats and types of 8 or 16 bits, as
    they are stored.
    """

    name = "scale"
    traits = (Trait.FOLLOWS_LAYOUT, Trait.FIXED_POINT, Trait.KEEPS_RANGE)
    descriptor = ScaleDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = example_of([[0, 100], [100, 200]], {"width": 4, "height": 2})
    workloads = (
        (GREY_FRAME, {"width": 1280, "height": 720}),
        (RGB_FRAME, {"width": 640, "height": 360, "interpolation_policy": "AREA"}),
    )

    def infer(self, inputs: Infos, descriptor: ScaleDescriptor) -> Infos:
        x, height, width = inputs["input"], descriptor.height, descriptor.width
        require_rank("input", x, [2, 3, 4])
        require_elements("input", x)
        if x.data_type not in _BLENDED and descriptor.interpolation_policy is not InterpolationPolicy.NEAREST_NEIGHBOR:
            raise UnsupportedError(
                f"{descriptor.interpolation_policy} takes {one_of(_BLENDED)}, got {x.data_type}",
                "inputs.input.data_type",
            )
        stored_constant(x, descriptor.constant_border_value)
        if x.rank == 4:
            items, *size, channels = to_nhwc(x.shape, x.layout)
            require_addressable("input", x, size)
            require_one_scale("input", x, but_along=[0, channel_axis(x)])
            return {"output": rearranged(x, from_nhwc((items, height, width, channels), x.layout))}
        require_addressable("input", x)
        require_one_scale("input", x, but_along=[2])
        shape = image_shape(x.format, height, width, "descriptor") if x.format else (height, width, *x.shape[2:])
        return {"output": rearranged(x, shape, format=x.format)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ScaleDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, y = inputs["input"], outputs["output"]
        source, result = np.ascontiguousarray(x.array), np.empty(y.shape, y.data_type.dtype)
        constant = float(stored_constant(x.info, descriptor.constant_border_value))
        for sampling, into, count in _passes(x.info.replace(row_stride=None), y, descriptor):
            for item, target in zip(source.reshape(count, -1), result.reshape(count, -1), strict=True):
                values = resized(plane_of(item, sampling.plane), sampling.rows, sampling.columns, constant)
                is_rounded = values.dtype.kind != result.dtype.kind
                plane_of(target, into)[...] = rounded_to(y.data_type, values) if is_rounded else values
        return {"output": result}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ScaleDescriptor, outputs: Values) -> None:
        x, y = in_rows(schedule, inputs["input"]), outputs["output"]
        constant, channels = float(stored_constant(x.info, descriptor.constant_border_value)), []
        for sampling, into, count in _passes(x.info, y.info, descriptor):
            target = y
            if y.info.format in YUV422:
                channels.append(target := schedule.temporary(DataType.U8, (into.height, into.width)))
                into = Plane.of(target.info)
            schedule.add(Resize(x, target, sampling, into, count, constant, schedule.precision))
        if channels:
            combine(schedule, channels, y)

    def work(self, inputs: Infos, descriptor: ScaleDescriptor, outputs: Infos) -> int:
        """Rows of the input's width are summed for each row of the output."""
        x, y = inputs["input"], outputs["output"]
        height = to_nhwc(x.shape, x.layout)[1] if x.rank == 4 else x.image_size[0]
        return (2 * y.size + x.size * (1 + 2 * descriptor.height // height)) * (4 if is_wide(descriptor) else 1)

    def reference_cost(self, inputs: Infos, descriptor: ScaleDescriptor, outputs: Infos) -> ReferenceCost:
        turns = 0
        for sampling, into, count in _passes(inputs["input"].replace(row_stride=None), outputs["output"], descriptor):
            turns += count
            if descriptor.interpolation_policy is InterpolationPolicy.AREA or descriptor.antialias:
                shrinking = sampling.plane.height // into.height + sampling.plane.width // into.width
                turns += count * shrinking * (4 if is_wide(descriptor) else 1)
        return ReferenceCost(turns=turns)


def is_wide(descriptor: ScaleDescriptor | PreprocessDescriptor) -> bool:
    return descriptor.antialias or descriptor.interpolation_policy is InterpolationPolicy.BICUBIC


def _passes(x: TensorInfo, y: TensorInfo, descriptor: ScaleDescriptor) -> Iterator[tuple[Sampling, Plane, int]]:
    """What to read, where it goes, and how many such planes follow each other."""
    count = 1
    if x.rank == 4:
        first = 1 if x.layout is DataLayout.NHWC else 2
        count = math.prod(x.shape[:first])
        x, y = (TensorInfo(data_type=DataType.of(x.data_type.dtype), shape=info.shape[first:]) for info in (x, y))
    for source, target in zip(stored_planes(x), stored_planes(y), strict=True):
        taps = partial(_taps, source, target, descriptor)
        yield Sampling(source, (target.height, target.width), taps, is_wide(descriptor)), target, count


def _taps(source: Plane, target: Plane, descriptor: ScaleDescriptor) -> tuple[Taps, Taps]:
    between = partial(
        Taps.of,
        policy=descriptor.interpolation_policy,
        sampling=descriptor.sampling_policy,
        align_corners=descriptor.align_corners,
        constant_border=descriptor.border_mode is BorderMode.CONSTANT,
        antialias=descriptor.antialias,
    )
    return between(source.height, target.height), between(source.width, target.width)
