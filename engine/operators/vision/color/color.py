from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.numerics.colors import color_matrix
from engine.numerics.images import Plane, channel_planes
from engine.operators.common.checks import require_operand
from engine.operators.common.pictures import (
    GREY_FRAME,
    NV12_FRAME,
    RGB_FRAME,
    channels_of,
    clear_rims,
    example_of,
    from_channels,
    plane_of,
    require_frame,
    require_grey,
    rounded,
    with_rim,
)
from engine.primitives import Extract, Interleave, Recolor, Value
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    Channel,
    ChannelCombineDescriptor,
    ChannelExtractDescriptor,
    ColorConvertDescriptor,
    DataType,
    Format,
    InvalidRequestError,
    Tensor,
    TensorInfo,
)
from schemas.descriptors.color import CONVERTIBLE
from schemas.errors import one_of
from schemas.image import CHANNEL_NAMES, YUV, YUV422, image_shape
from schemas.values import Array


class ColorConvert(Operator[ColorConvertDescriptor]):
    """Converts between grey, RGB and YUV formats. A result of the colour matrix is within 1 of the rounded one.

    With L = Kr·R + (1 − Kr − Kb)·G + Kb·B, FULL range has Y = L, U = 128 + (B − L) / (2 − 2Kb) and
    V = 128 + (R − L) / (2 − 2Kr). Grey is L. Chroma is enlarged by repeating it and reduced by its mean, and YUV goes
    to YUV with no matrix. A new alpha is 255, and an old one is dropped.
    """

    name = "color_convert"
    traits = (Trait.FIXED_POINT,)
    descriptor = ColorConvertDescriptor
    data_types = (DataType.U8,)
    example: ClassVar[dict[str, Any]] = example_of(
        [[50, 100], [150, 200], [90, 170]], {"format": "RGB888"}, format="NV12"
    )
    workloads = ((NV12_FRAME, {"format": "RGB888"}), (RGB_FRAME, {"format": "U8"}))

    def infer(self, inputs: Infos, descriptor: ColorConvertDescriptor) -> Infos:
        x, format = inputs["input"], descriptor.format
        require_frame("input", x, CONVERTIBLE)
        shape = image_shape(format, *x.image_size, "descriptor.format")
        region = None if format in YUV else x.valid_region
        return {"output": TensorInfo(data_type=DataType.U8, shape=shape, format=format, valid_region=region)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ColorConvertDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, y = inputs["input"], outputs["output"]
        if x.info.format is y.format:
            return {"output": with_rim(x.array, y)}
        height, width = y.image_size
        channels = [c.repeat(height // c.shape[0], 0).repeat(width // c.shape[1], 1) for c in channels_of(x)[:3]]
        if x.info.format not in YUV or y.format not in YUV:
            channels = mixed(channels, color_matrix(x.info.format, descriptor.format, descriptor))
        results = [
            rounded(channel.reshape(plane.height, -1, plane.width, width // plane.width).mean((1, 3)))
            for channel, plane in zip([*channels, np.full((height, width), 255)], channel_planes(y), strict=False)
        ]
        return {"output": with_rim(from_channels([result.clip(0, 255) for result in results], y), y)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ColorConvertDescriptor, outputs: Values) -> None:
        x, y = inputs["input"], outputs["output"]
        if (x.info.format or Format.U8) is y.info.format:
            schedule.copy(View.of(schedule.packed(x)), y)
        else:
            schedule.add(Recolor(x, y, descriptor))
        clear_rims(schedule, y)


class ChannelExtract(Operator[ChannelExtractDescriptor]):
    """One channel of an image, in the size that it is stored in."""

    name = "channel_extract"
    descriptor = ChannelExtractDescriptor
    data_types = (DataType.U8,)
    example: ClassVar[dict[str, Any]] = example_of([[[1, 2, 3], [4, 5, 6]]], {"channel": "G"}, format="RGB888")
    workloads = ((RGB_FRAME, {"channel": "G"}),)

    def infer(self, inputs: Infos, descriptor: ChannelExtractDescriptor) -> Infos:
        x = inputs["input"]
        require_frame("input", x, list(CHANNEL_NAMES))
        plane = _plane(x, descriptor.channel)
        region = None if x.format in YUV else x.valid_region
        return {"output": TensorInfo(data_type=DataType.U8, shape=(plane.height, plane.width), valid_region=region)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ChannelExtractDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x = inputs["input"]
        return {"output": plane_of(x.storage, _plane(x.info, descriptor.channel))}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ChannelExtractDescriptor, outputs: Values) -> None:
        x, y = inputs["input"], outputs["output"]
        plane = _plane(x.info, descriptor.channel)
        if plane.step > 1:
            schedule.add(Extract(x, y, plane))
        else:
            schedule.copy(_view(x, plane), y)


class ChannelCombine(Operator[ChannelCombineDescriptor]):
    """An image from its channels: `planeN` is CN, in the size that the format stores it in."""

    name = "channel_combine"
    descriptor = ChannelCombineDescriptor
    data_types = (DataType.U8,)
    inputs = ("plane0", "plane1")
    optional_inputs = ("plane2", "plane3")
    example: ClassVar[dict[str, Any]] = {
        "inputs": {f"plane{n}": {"data_type": "U8", "data": [[n, 10 + n]]} for n in range(3)},
        "descriptor": {"format": "RGB888"},
    }
    workloads = ((GREY_FRAME, {"format": "RGB888"}, GREY_FRAME, GREY_FRAME),)

    def infer(self, inputs: Infos, descriptor: ChannelCombineDescriptor) -> Infos:
        format = descriptor.format
        require_grey("plane0", inputs["plane0"])
        shape = image_shape(format, *inputs["plane0"].image_size, "inputs.plane0.shape")
        y = TensorInfo(data_type=DataType.U8, shape=shape, format=format)
        planes = {f"plane{n}": plane for n, plane in enumerate(channel_planes(y))}
        if odd := planes.keys() ^ inputs.keys():
            raise InvalidRequestError(f"{format} takes exactly plane0 to plane{len(planes) - 1}", f"inputs.{min(odd)}")
        for (name, plane), letter in zip(planes.items(), CHANNEL_NAMES[format], strict=True):
            require_grey(name, inputs[name])
            require_operand(
                name, inputs[name], self.data_types, (plane.height, plane.width), f"for {letter} in {format}"
            )
        return {"output": y}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ChannelCombineDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": from_channels([inputs[name].array for name in sorted(inputs)], outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ChannelCombineDescriptor, outputs: Values) -> None:
        combine(schedule, [inputs[name] for name in sorted(inputs)], outputs["output"])


def mixed(channels: Sequence[Array], matrix: Array) -> list[Array]:
    """Mixes the channels by a matrix of engine/numerics/colors.py, unrounded."""
    return [sum((weight * channel for weight, channel in zip(row, channels, strict=False)), row[3]) for row in matrix]


def combine(schedule: Schedule, channels: Sequence[Value], target: Value) -> None:
    planes = channel_planes(target.info)
    woven = []
    for plane, channel in sorted(zip(planes, channels, strict=True), key=lambda pair: pair[0].offset):
        if plane.step == 1:
            schedule.copy(View.of(channel), _view(target, plane))
        else:
            woven.append(schedule.packed(channel))
    if target.info.format in YUV422:
        luma = woven.pop(planes[0].offset)
        chroma = schedule.temporary(DataType.U8, luma.info.shape)
        schedule.add(Interleave(chroma, tuple(woven)))
        woven = [chroma, luma] if planes[0].offset else [luma, chroma]
    if woven:
        schedule.add(Interleave(target, tuple(woven), min(plane.offset for plane in planes if plane.step > 1)))


def _plane(x: TensorInfo, channel: Channel) -> Plane:
    letters = CHANNEL_NAMES[Format(x.format or "")]
    names = [*letters, *(f"C{n}" for n in range(len(letters)))]
    if channel not in names:
        raise InvalidRequestError(f"{x.format} has {one_of(names)}, got {channel}", "descriptor.channel")
    return channel_planes(x)[names.index(channel) % len(letters)]


def _view(image: Value, plane: Plane) -> View:
    return View(image, (plane.height, plane.width), (plane.stride, plane.step), plane.offset)
