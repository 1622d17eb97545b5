from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.numerics.affine import Affine
from engine.operators.common.checks import require_elements, require_inside
from engine.primitives import ByteStatistics, Statistics, Value, Window
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from schemas import DataType, Format, InvalidRequestError, MeanStdDevDescriptor, Rectangle, Tensor, TensorInfo
from schemas.data_type import NUMERIC
from schemas.image import INTERLEAVED

Descriptor = MeanStdDevDescriptor

# Where Y lies in the formats that interleave it with chroma.
_LUMA = {Format.YUYV422: 0, Format.UYVY422: 1}
_OUTPUT_TYPES = {"mean": DataType.F32, "stddev": DataType.F32, "sum": DataType.U64, "sum_squared": DataType.U64}


class MeanStdDev(Operator[Descriptor]):
    """The `mean` and population `stddev` of an image or tensor. U8 also gives the exact `sum` and `sum_squared`.

    Each is a scalar, but has a value per channel for RGB888, BGR888, RGBA8888 and UV88. Other YUV formats measure
    their Y plane. Quantized tensors give real values.
    """

    name = "mean_stddev"
    descriptor = Descriptor
    data_types = NUMERIC
    example: ClassVar[dict[str, Any]] = {"inputs": {"input": {"data_type": "U8", "data": [[10, 20], [30, 40]]}}}
    workloads = (
        ({"data_type": "U8", "shape": [1080, 1920]}, {}),
        ({"data_type": "U8", "shape": [1080, 1920, 3], "format": "RGB888"}, {}),
    )

    def infer(self, inputs: Infos, descriptor: Descriptor) -> Infos:
        x = inputs["input"]
        require_elements("input", x)
        if descriptor.region:
            _check_region(x, descriptor.region)
        names = ["mean", "stddev"] if descriptor.stddev else ["mean"]
        if x.data_type is DataType.U8:
            names += ["sum", "sum_squared"] if descriptor.stddev else ["sum"]
        return {name: _output_info(x, name) for name in names}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: Descriptor, outputs: Infos) -> dict[str, ArrayLike]:
        x = inputs["input"]
        scale, offset = Affine.of(x.info).broadcastable()
        real = (x.array.astype(np.float64) - offset) * scale
        if x.format or descriptor.region:
            area = _area(x.info, descriptor.region)
            real = real[0] if x.format is Format.YUV444 else real
            real = real[area.y : area.y + area.height, area.x : area.x + area.width]
        channels, wanted = _channels(x.info)
        real = real.reshape(-1, channels).T[list(wanted)]
        results: dict[str, ArrayLike] = {"mean": real.mean(1), "stddev": real.std(1)}
        if x.data_type is DataType.U8:
            whole = real.astype(np.uint64)
            results |= {"sum": whole.sum(1), "sum_squared": (whole * whole).sum(1)}
        return results

    def lower(self, schedule: Schedule, inputs: Values, descriptor: Descriptor, outputs: Values) -> None:
        source = inputs["input"]
        results = {name: outputs.get(name) or Value(_output_info(source.info, name)) for name in _OUTPUT_TYPES}
        if source.info.quantization_axis is not None:
            source = schedule.packed(source)  # A channel is found from the element's position.
        elif source.info.itemsize == 1:
            channels, wanted = _channels(source.info)
            window = _window(source.info, descriptor.region)
            schedule.add(ByteStatistics(source, **results, window=window, channels=channels, wanted=wanted))
            return
        schedule.add(Statistics(source, results["mean"], results["stddev"], _window(source.info, descriptor.region)))


def _channels(x: TensorInfo) -> tuple[int, tuple[int, ...]]:
    """How many channels are interleaved, and which of them are measured."""
    if x.format not in INTERLEAVED:
        return 1, (0,)
    channels = INTERLEAVED[x.format]
    return channels, (_LUMA[x.format],) if x.format in _LUMA else tuple(range(channels))


def _output_info(x: TensorInfo, name: str) -> TensorInfo:
    measured = len(_channels(x)[1])
    return TensorInfo(data_type=_OUTPUT_TYPES[name], shape=(measured,) if measured > 1 else ())


def _check_region(x: TensorInfo, region: Rectangle) -> None:
    if x.format is None and x.rank != 2:
        raise InvalidRequestError(
            f"a region needs an image: [H, W], or a tensor with a format; got {list(x.shape)}", "descriptor.region"
        )
    require_inside(region, x)


def _area(x: TensorInfo, region: Rectangle | None) -> Rectangle:
    """The pixels to measure. A tensor that is not an image counts as its rows."""
    height, width = x.image_size if x.format else x.rows
    return region or Rectangle.model_construct(x=0, y=0, width=width, height=height)


def _window(x: TensorInfo, region: Rectangle | None) -> Window:
    area, channels = _area(x, region), _channels(x)[0]
    stride, width = x.row_pitch // x.itemsize, area.width * channels
    first = area.y * stride + area.x * channels
    if width == stride:
        return Window(first, 1, width * area.height, width * area.height)
    return Window(first, area.height, width, stride)
