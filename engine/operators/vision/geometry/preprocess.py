import math
from collections.abc import Container, Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from engine import primitives
from engine.numerics.colors import color_matrix
from engine.numerics.images import Plane, channel_planes
from engine.numerics.taps import Taps, resized
from engine.operators.common.checks import require_inside, require_operand
from engine.operators.common.pictures import (
    NV12_FRAME,
    RGB_FRAME,
    example_of,
    plane_of,
    require_addressable,
    require_frame,
    rounded,
    rounded_to,
)
from engine.operators.common.quantization import quantized
from engine.operators.common.results import exact_values
from engine.operators.common.sliding import from_nhwc
from engine.operators.vision.color.color import mixed
from engine.operators.vision.geometry.fitting import Placement, full_size, placements, region_of, transform_of
from engine.operators.vision.geometry.scale import is_wide
from engine.primitives import Sampling
from engine.primitives.geometry import CropBoxes, Standardizing
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from schemas import (
    DataType,
    Fit,
    InterpolationPolicy,
    InvalidRequestError,
    PreprocessDescriptor,
    RoundingPolicy,
    Tensor,
    TensorInfo,
    UnsupportedError,
)
from schemas.data_type import FLOATS
from schemas.descriptors.color import CONVERTIBLE, ColorDescriptor
from schemas.frame import FrameInfo
from schemas.image import YUV
from schemas.values import Array


class Preprocess(Operator[PreprocessDescriptor]):
    """Turns a frame in any format into a network's input, in one pass that reads only the pixels it needs.

    It takes `region`, resizes as `scale` does, converts as `color_convert` does, and stores (v − mean) / stddev as
    [1, C, H, W] or [1, H, W, C]. By default nothing is rounded on the way, so it is within 2 pixel values of those
    operators in a chain, unless colours clamp. For a region w×h and an output W×H, LETTERBOX resizes by the smaller of
    W / w and H / h, and CROP by the greater. `transform` (F32 [2, 3]) maps a position (x, y, 1) of the output to the
    whole frame. Both are measured as boxes are, from the top left corner of the first pixel.

    With `boxes` ([K, 4], as x1, y1, x2, y2), it gives a batch of K, and a transform for each. A box stands for a
    region: it is rounded to whole pixels within the frame, and has at least one.
    """

    name = "preprocess"
    descriptor = PreprocessDescriptor
    data_types = (DataType.U8,)
    optional_inputs = ("boxes",)
    each_row_of = "boxes"
    asides = ("transform", "size")
    example: ClassVar[dict[str, Any]] = example_of(
        [[0, 60, 120, 180], [60, 120, 180, 240], [128, 128, 128, 128]],
        {"width": 2, "height": 2, "fit": "LETTERBOX", "stddev": 255},
        format="NV12",
    )
    workloads = (
        (NV12_FRAME, {"width": 640, "height": 360, "stddev": 255}),
        (RGB_FRAME, {"width": 320, "height": 320, "fit": "LETTERBOX", "layout": "NHWC", "data_type": "U8"}),
    )

    def infer(self, inputs: Infos, descriptor: PreprocessDescriptor) -> Infos:
        x = inputs["input"]
        require_frame("input", x, CONVERTIBLE)
        require_addressable("input", x)
        if descriptor.region:
            require_inside(descriptor.region, x)
        if descriptor.quantization and descriptor.quantization.channels > 1:
            raise UnsupportedError(
                "expected one scale and offset; mean and stddev may vary instead", "descriptor.quantization"
            )
        items = (_count_boxes(inputs["boxes"], descriptor),) if "boxes" in inputs else ()
        down, across = placements(x, descriptor)
        y = TensorInfo(
            data_type=descriptor.data_type,
            shape=from_nhwc((math.prod(items), down.extent, across.extent, descriptor.channels), descriptor.layout),
            layout=descriptor.layout,
            quantization=descriptor.quantization and descriptor.quantization.model_copy(update={"axis": None}),
        )
        outputs = {"output": y, "transform": TensorInfo(data_type=DataType.F32, shape=(*items, 2, 3))}
        return outputs | ({"size": TensorInfo(data_type=DataType.F32, shape=(2,))} if descriptor.gives_size else {})

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: PreprocessDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, y = inputs["input"], outputs["output"]
        regions = [region_of(box, x.info) for box in exact_values(inputs["boxes"])] if "boxes" in inputs else [None]
        extents = (axis.extent for axis in placements(x.info, descriptor))
        pixels, transforms = np.full((len(regions), *extents, descriptor.channels), float(descriptor.pad_value)), []
        for item, region in zip(pixels, regions, strict=True):
            down, across = placements(x.info, descriptor, region)
            transforms.append(transform_of(x.info, down, across))
            source = x
            if takes_two_passes(x.info, descriptor, inputs):
                first, between, down, across = _first_pass(x.info, descriptor, down, across)
                rows = rounded_to(DataType.U8, resized(plane_of(x.storage, first.plane), first.rows, first.columns))
                source = Tensor.wrap(between, np.ascontiguousarray(rows, np.uint8).reshape(between.shape))
            samplings = _samplings(source.info, descriptor, down, across)
            channels = [resized(plane_of(source.storage, s.plane), s.rows, s.columns)[..., 0] for s in samplings]
            item[down.target, across.target] = np.dstack(mixed(channels, _matrix(x.info, descriptor))).clip(0, 255)
        if descriptor.round_pixels:
            pixels = rounded(pixels)
        real = ((pixels - descriptor.mean) / descriptor.stddev).transpose(from_nhwc(range(4), y.layout))
        if y.data_type not in FLOATS:
            real = quantized(real.astype(np.float32), y, RoundingPolicy.TO_NEAREST_EVEN)
        results = {"output": real, "transform": np.array(transforms), "size": np.array(full_size(x.info)[::-1])}
        return {name: results[name] for name in outputs}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: PreprocessDescriptor, outputs: Values) -> None:
        x, y, matrix = inputs["input"], outputs["output"], _matrix(inputs["input"].info, descriptor)
        down, across = placements(x.info, descriptor)
        sources = 1 + np.flatnonzero(matrix[:, :3].any(0)).max()
        stored = Standardizing(
            y.info,
            matrix,
            means=np.resize(descriptor.mean, len(matrix)),
            factors=1 / np.resize(descriptor.stddev, len(matrix)),
            pad=descriptor.pad_value,
            rounds=descriptor.round_pixels,
            size=(down.extent, across.extent),
        )
        if "boxes" not in inputs:
            transform, source = schedule.constant(transform_of(x.info, down, across), DataType.F32), x
            if takes_two_passes(x.info, descriptor, inputs):
                first, between, down, across = _first_pass(x.info, descriptor, down, across)
                source = schedule.temporary_of(between)
                schedule.add(primitives.Resize(x, source, first, Plane.of(between)))
            samplings = _samplings(source.info, descriptor, down, across)[:sources]
            schedule.add(primitives.Preprocess(source, y, samplings, (down.target.start, across.target.start), stored))
            schedule.copy(View.of(transform), outputs["transform"])
        elif y.info.size:
            boxes, planes = schedule.as_f32(inputs["boxes"]), tuple(channel_planes(x.info)[:sources])
            schedule.add(CropBoxes(x, boxes, y, outputs["transform"], planes, descriptor, stored))
        if descriptor.gives_size:
            schedule.copy(View.of(schedule.constant(full_size(x.info)[::-1], DataType.F32)), outputs["size"])

    def work(self, inputs: Infos, descriptor: PreprocessDescriptor, outputs: Infos) -> int:
        x, y = inputs["input"], outputs["output"]
        work = 4 * y.size + y.shape[0] * (x.size + 6 * placements(x, descriptor)[0].extent * x.image_size[1])
        work += 2 * _size_between_passes(inputs, descriptor)
        return work * (4 if is_wide(descriptor) else 1)

    def reference_cost(self, inputs: Infos, descriptor: PreprocessDescriptor, outputs: Infos) -> ReferenceCost:
        turns = 16 * inputs["boxes"].shape[0] if "boxes" in inputs else 0
        return ReferenceCost(elements=_size_between_passes(inputs, descriptor), turns=turns)


def takes_two_passes(x: TensorInfo, descriptor: PreprocessDescriptor, inputs: Container[str]) -> bool:
    """Pillow and torchvision resize the rows, round them to bytes, and then resize the columns.

    A trained network's probabilities can move by a tenth if that rounding is left out. Neither library takes YUV.
    """
    is_like_pillow = descriptor.antialias and descriptor.round_pixels
    is_filtered = descriptor.interpolation_policy in (InterpolationPolicy.BILINEAR, InterpolationPolicy.BICUBIC)
    return is_like_pillow and is_filtered and x.format not in YUV and "boxes" not in inputs


class _FirstPass(NamedTuple):
    """Resizes each row of the region. `down` and `across` place its result, which has its final width."""

    sampling: Sampling
    result: TensorInfo
    down: Placement
    across: Placement


def _first_pass(x: TensorInfo, descriptor: PreprocessDescriptor, down: Placement, across: Placement) -> _FirstPass:
    def taps() -> tuple[Taps, Taps]:
        rows = Taps.of(down.size, down.size, InterpolationPolicy.NEAREST_NEIGHBOR)
        return rows.moved(down.start), across.taps(descriptor).moved(across.start)

    width = across.target.stop - across.target.start
    return _FirstPass(
        Sampling(Plane.of(x), (down.size, width), taps, is_wide=True),
        TensorInfo(data_type=DataType.U8, shape=(down.size, width, *x.shape[2:]), format=x.format),
        down._replace(start=0),
        Placement(start=0, size=width, resized=width, extent=across.extent, shift=across.target.start),
    )


def _size_between_passes(inputs: Infos, descriptor: PreprocessDescriptor) -> int:
    x = inputs["input"]
    if not takes_two_passes(x, descriptor, inputs):
        return 0
    return _first_pass(x, descriptor, *placements(x, descriptor)).result.size


def _count_boxes(boxes: TensorInfo, descriptor: PreprocessDescriptor) -> int:
    require_operand("boxes", boxes, (*FLOATS, DataType.S32), (*(boxes.shape[:1] or [1]), 4), "four coordinates per box")
    for field in "region", "crop_fraction", "padding_multiple", "gives_size":
        if getattr(descriptor, field):
            raise InvalidRequestError("it does not go with boxes", f"descriptor.{field}")
    if descriptor.fit is Fit.BOUNDED:
        raise InvalidRequestError("the items of a batch have one size, which BOUNDED does not give", "descriptor.fit")
    return boxes.shape[0]


def _samplings(
    x: TensorInfo, descriptor: PreprocessDescriptor, down: Placement, across: Placement
) -> tuple[Sampling, ...]:
    """Chroma is read as if it had been enlarged first."""
    height, width = x.image_size
    size = down.target.stop - down.target.start, across.target.stop - across.target.start

    def taps(plane: Plane) -> tuple[Taps, Taps]:
        rows, columns = down.taps(descriptor), across.taps(descriptor)
        return rows.moved(down.start, plane.height < height), columns.moved(across.start, plane.width < width)

    return tuple(Sampling(plane, size, partial(taps, plane), is_wide(descriptor)) for plane in channel_planes(x)[:3])


def _matrix(x: TensorInfo, descriptor: PreprocessDescriptor) -> Array:
    colors: ColorDescriptor = descriptor
    if isinstance(x, FrameInfo):
        space, color_range = x.color_space or descriptor.color_space, x.color_range or descriptor.color_range
        colors = ColorDescriptor(color_space=space, color_range=color_range)
    return color_matrix(x.format, descriptor.format, colors)
