from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_elements, require_rank
from engine.operators.common.pictures import GREY_FRAME, example_of, picture, require_grey, require_grey_format
from engine.primitives import CountValues, Equalize, Extremes, Integrate, Lookup, Rebin, Value
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Output, Values
from schemas import (
    DataType,
    EqualizeHistogramDescriptor,
    HistogramDescriptor,
    IntegralImageDescriptor,
    MinMaxLocationDescriptor,
    Records,
    Tensor,
    TensorInfo,
    UnsupportedError,
)

_PIXELS = [[10, 10, 80], [80, 130, 250]]
_SIDES = ("min", "max")


class Histogram(Operator[HistogramDescriptor]):
    """Counts each v from `offset` up to `offset` + `range` in the bin (v − `offset`)·`num_bins` // `range`, as U32."""

    name = "histogram"
    descriptor = HistogramDescriptor
    data_types = (DataType.U8,)
    example: ClassVar[dict[str, Any]] = example_of(_PIXELS, {"num_bins": 4})
    workloads = ((GREY_FRAME, {}),)

    def infer(self, inputs: Infos, descriptor: HistogramDescriptor) -> Infos:
        require_grey("input", inputs["input"])
        _require_countable(inputs["input"])
        return {"output": TensorInfo(data_type=DataType.U32, shape=(descriptor.num_bins,))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: HistogramDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        values = inputs["input"].array.astype(np.int64) - descriptor.offset
        counted = values[(values >= 0) & (values < descriptor.range)]
        return {"output": np.bincount(counted * descriptor.num_bins // descriptor.range, minlength=descriptor.num_bins)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: HistogramDescriptor, outputs: Values) -> None:
        schedule.add(Rebin(_counts(schedule, inputs["input"]), outputs["output"], descriptor.offset, descriptor.range))


class EqualizeHistogram(Operator[EqualizeHistogramDescriptor]):
    """Spreads the values evenly: v becomes round(255·(c(v) − c₀) / (N − c₀)). A flat image is unchanged.

    c(v) counts the pixels up to v, c₀ those of the darkest value, and N all.
    """

    name = "equalize_histogram"
    descriptor = EqualizeHistogramDescriptor
    data_types = (DataType.U8,)
    example: ClassVar[dict[str, Any]] = example_of(_PIXELS, {})
    workloads = ((GREY_FRAME, {}),)

    def infer(self, inputs: Infos, descriptor: EqualizeHistogramDescriptor) -> Infos:
        x = inputs["input"]
        require_grey("input", x)
        _require_countable(x)
        return {"output": picture(x, region=x.valid_region)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: EqualizeHistogramDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x = inputs["input"].array
        above = np.bincount(x.ravel()).cumsum() - np.count_nonzero(x == x.min())
        return {"output": (510 * above[x] + above[-1]) // (2 * above[-1]) if above[-1] else x}

    def lower(
        self, schedule: Schedule, inputs: Values, descriptor: EqualizeHistogramDescriptor, outputs: Values
    ) -> None:
        x, table = schedule.packed(inputs["input"]), schedule.temporary(DataType.U8, [256])
        schedule.add(Equalize(_counts(schedule, x), table))
        schedule.add(Lookup(x, table, outputs["output"]))


class IntegralImage(Operator[IntegralImageDescriptor]):
    """The sum of all pixels up to and including (x, y), as U32, modulo 2³²."""

    name = "integral_image"
    descriptor = IntegralImageDescriptor
    data_types = (DataType.U8,)
    example: ClassVar[dict[str, Any]] = example_of(_PIXELS, {})
    workloads = ((GREY_FRAME, {}),)

    def infer(self, inputs: Infos, descriptor: IntegralImageDescriptor) -> Infos:
        require_grey("input", inputs["input"])
        return {"output": picture(inputs["input"], DataType.U32)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: IntegralImageDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": inputs["input"].array.cumsum(0, np.uint32).cumsum(1, np.uint32)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: IntegralImageDescriptor, outputs: Values) -> None:
        schedule.add(Integrate(inputs["input"], outputs["output"]))


class MinMaxLocation(Operator[MinMaxLocationDescriptor]):
    """The `min` and `max` of [H, W] or [D, H, W], how often each comes, and lists of where they come first.

    The counts are `min_count` and `max_count`. `min_locations` and `max_locations` hold `{x, y}`, with `z` at rank 3,
    in raster order. NaN is passed over, unless there is nothing else.
    """

    name = "min_max_location"
    hosted = ("min_locations", "max_locations")
    descriptor = MinMaxLocationDescriptor
    data_types = (DataType.U8, DataType.S16, DataType.F32)
    example: ClassVar[dict[str, Any]] = example_of(_PIXELS, {})
    workloads = ((GREY_FRAME, {}),)

    def infer(self, inputs: Infos, descriptor: MinMaxLocationDescriptor) -> Infos:
        """The locations are [rank, capacity] until `finish` lists them."""
        x = inputs["input"]
        require_grey_format("input", x)
        require_rank("input", x, [2, 3])
        require_elements("input", x)
        _require_countable(x)
        results = {
            "": TensorInfo(data_type=x.data_type, shape=()),
            "_count": TensorInfo(data_type=DataType.U32, shape=()),
            "_locations": TensorInfo(data_type=DataType.U32, shape=(x.rank, min(descriptor.max_locations, x.size))),
        }
        return {side + part: info for part, info in results.items() for side in _SIDES}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: MinMaxLocationDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x, results = inputs["input"].array, dict[str, ArrayLike]()
        for side, merge in zip(_SIDES, (np.fmin, np.fmax), strict=True):
            value = merge.reduce(x, None) + 0
            places, locations = np.flatnonzero(x == value), np.zeros(outputs[f"{side}_locations"].shape)
            first = places[: locations.shape[1]]
            locations[::-1, : len(first)] = np.unravel_index(first, x.shape)
            results |= {side: value, f"{side}_count": len(places), f"{side}_locations": locations}
        return results

    def lower(self, schedule: Schedule, inputs: Values, descriptor: MinMaxLocationDescriptor, outputs: Values) -> None:
        least, greatest = (tuple(y for name, y in outputs.items() if name.startswith(side)) for side in _SIDES)
        schedule.add(Extremes(schedule.packed(inputs["input"]), least, greatest))

    def finish(self, outputs: Mapping[str, Tensor], descriptor: MinMaxLocationDescriptor) -> Mapping[str, Output]:
        results: dict[str, Output] = dict(outputs)
        for count, locations in ("min_count", "min_locations"), ("max_count", "max_locations"):
            found = outputs[locations].array[:, : outputs[count].storage.item()]
            results[locations] = Records(x=found[0], y=found[1], **{"z": found[2]} if len(found) > 2 else {})
        return results

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return super().describe(outputs) | {f"{side}_locations": None for side in _SIDES}

    def most_records(self, outputs: Infos, descriptor: MinMaxLocationDescriptor) -> int:
        return 2 * outputs["min_locations"].shape[1]


def _require_countable(x: TensorInfo) -> None:
    if x.size >= 2**32:
        raise UnsupportedError(f"counts have 32 bits, and {x.size} pixels came", "inputs.input.shape")


def _counts(schedule: Schedule, image: Value) -> Value:
    counts = schedule.temporary(DataType.U32, [256])
    schedule.add(CountValues(image, counts))
    return counts
