from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from engine import primitives
from engine.numerics.colors import color_matrix
from engine.numerics.images import Plane, channel_planes
from engine.numerics.taps import Taps, resized
from engine.operators.common.checks import require_inside
from engine.operators.common.pictures import (
    NV12_FRAME,
    RGB_FRAME,
    example_of,
    plane_of,
    require_addressable,
    require_frame,
)
from engine.operators.common.quantization import quantized
from engine.operators.common.sliding import from_nhwc
from engine.operators.vision.color.color import mixed
from engine.operators.vision.geometry.scale import is_wide
from engine.primitives import Sampling
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from schemas import (
    DataLayout,
    DataType,
    Fit,
    PreprocessDescriptor,
    Rectangle,
    RoundingPolicy,
    Tensor,
    TensorInfo,
    UnsupportedError,
)
from schemas.data_type import FLOATS
from schemas.descriptors.color import CONVERTIBLE
from schemas.values import Array


class Preprocess(Operator[PreprocessDescriptor]):
    """Turns a frame in any format into a network's input, in one pass that reads only the pixels it needs.

    It takes `region`, resizes as `scale` does, converts as `color_convert` does, and stores (v − mean) / stddev as
    [1, C, H, W] or [1, H, W, C]. Nothing is rounded on the way, so it is within 2 pixel values of those operators in a
    chain, unless colours clamp. For a region w×h and an output W×H, LETTERBOX resizes by the smaller of W / w and
    H / h, and CROP by the greater. `transform` (F32 [2, 3]) maps a position (x, y, 1) of the output to the whole frame.
    Both are measured as boxes are, from the top left corner of the first pixel.
    """

    name = "preprocess"
    descriptor = PreprocessDescriptor
    data_types = (DataType.U8,)
    asides = ("transform",)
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
        y = TensorInfo(
            data_type=descriptor.data_type,
            shape=from_nhwc((1, descriptor.height, descriptor.width, descriptor.channels), descriptor.layout),
            layout=descriptor.layout,
            quantization=descriptor.quantization and descriptor.quantization.model_copy(update={"axis": None}),
        )
        return {"output": y, "transform": TensorInfo(data_type=DataType.F32, shape=(2, 3))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: PreprocessDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, y = inputs["input"], outputs["output"]
        down, across = _placements(x.info, descriptor)
        channels = [
            resized(plane_of(x.storage, s.plane), s.rows, s.columns)[..., 0] for s in _samplings(x.info, descriptor)
        ]
        pixels = np.full((1, descriptor.height, descriptor.width, descriptor.channels), float(descriptor.pad_value))
        pixels[0, down.target, across.target] = np.dstack(mixed(channels, _matrix(x.info, descriptor))).clip(0, 255)
        real = ((pixels - descriptor.mean) / descriptor.stddev).transpose(from_nhwc(range(4), y.layout))
        if y.data_type not in FLOATS:
            real = quantized(real.astype(np.float32), y, RoundingPolicy.TO_NEAREST_EVEN)
        return {"output": real, "transform": _transform(down, across)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: PreprocessDescriptor, outputs: Values) -> None:
        x = inputs["input"]
        down, across = _placements(x.info, descriptor)
        matrix = _matrix(x.info, descriptor)
        schedule.add(
            primitives.Preprocess(
                x,
                outputs["output"],
                _samplings(x.info, descriptor)[: 1 + np.flatnonzero(matrix[:, :3].any(0)).max()],
                matrix,
                means=np.resize(descriptor.mean, len(matrix)),
                factors=1 / np.resize(descriptor.stddev, len(matrix)),
                pad=descriptor.pad_value,
                corner=(down.target.start, across.target.start),
                size=(descriptor.height, descriptor.width),
                channels_last=descriptor.layout is DataLayout.NHWC,
            )
        )
        schedule.copy(View.of(schedule.constant(_transform(down, across), DataType.F32)), outputs["transform"])

    def work(self, inputs: Infos, descriptor: PreprocessDescriptor, outputs: Infos) -> int:
        x = inputs["input"]
        work = 4 * outputs["output"].size + x.size + 6 * descriptor.height * x.image_size[1]
        return work * (4 if is_wide(descriptor) else 1)


# A crop that moves has the same taps in each frame, but for their start.
_recent_taps = lru_cache(16)(Taps.of)
_LONGEST_REMEMBERED = 4096


class _Placement(NamedTuple):
    """Along one axis, `size` pixels from `start` are resized to `resized`, and put `shift` into `extent`."""

    start: int
    size: int
    resized: int
    extent: int

    @property
    def shift(self) -> int:
        return (self.extent - self.resized) // 2

    @property
    def target(self) -> slice:
        return slice(max(self.shift, 0), min(self.shift + self.resized, self.extent))

    def taps(self, descriptor: PreprocessDescriptor) -> Taps:
        kept = range(self.target.start - self.shift, self.target.stop - self.shift)
        make = _recent_taps if max(self.size, len(kept)) <= _LONGEST_REMEMBERED else Taps.of
        return make(self.size, self.resized, descriptor.interpolation_policy, antialias=descriptor.antialias, kept=kept)


def _placements(x: TensorInfo, descriptor: PreprocessDescriptor) -> list[_Placement]:
    region = descriptor.region or Rectangle(width=x.image_size[1], height=x.image_size[0])
    axes = (region.y, region.height, descriptor.height), (region.x, region.width, descriptor.width)
    factors = [Fraction(extent, size) for _, size, extent in axes]
    if descriptor.fit is not Fit.STRETCH:
        factors = 2 * [min(factors) if descriptor.fit is Fit.LETTERBOX else max(factors)]
    return [
        _Placement(start, size, max(1, (2 * size * factor + 1) // 2), extent)
        for (start, size, extent), factor in zip(axes, factors, strict=True)
    ]


def _samplings(x: TensorInfo, descriptor: PreprocessDescriptor) -> tuple[Sampling, ...]:
    """Chroma is read as if it had been enlarged first."""
    (height, width), (down, across) = x.image_size, _placements(x, descriptor)
    size = down.target.stop - down.target.start, across.target.stop - across.target.start

    def taps(plane: Plane) -> tuple[Taps, Taps]:
        rows, columns = down.taps(descriptor), across.taps(descriptor)
        return rows.moved(down.start, plane.height < height), columns.moved(across.start, plane.width < width)

    return tuple(Sampling(plane, size, partial(taps, plane), is_wide(descriptor)) for plane in channel_planes(x)[:3])


def _matrix(x: TensorInfo, descriptor: PreprocessDescriptor) -> Array:
    return color_matrix(x.format, descriptor.format, descriptor)


def _transform(down: _Placement, across: _Placement) -> Array:
    (y_scale, y_start), (x_scale, x_start) = (
        (axis.size / axis.resized, axis.start - axis.shift * axis.size / axis.resized) for axis in (down, across)
    )
    return np.array([[x_scale, 0, x_start], [0, y_scale, y_start]], np.float32)
