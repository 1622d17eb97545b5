"""Between real values and the integers that stand for them. The references compute in F32, as every back end does."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_elements, require_operand
from engine.operators.common.quantization import quantized, real_values
from engine.primitives import Convert, FindRanges
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import (
    DataType,
    DequantizeDescriptor,
    InvalidRequestError,
    OpserveError,
    QuantizeDescriptor,
    Tensor,
    TensorInfo,
)
from schemas.data_type import FLOATS, QUANTIZED
from schemas.values import Array


class Dequantize(Operator[DequantizeDescriptor]):
    """scale·(q − offset) for an affine tensor, or q / 2^position for a fixed-point one.

    A U8 tensor needs `min_max`, F32 [N, 2] with a row per batch item, and gives min + q·(max − min)/255.
    """

    name = "dequantize"
    traits = (Trait.POINTWISE,)
    descriptor = DequantizeDescriptor
    data_types = (*QUANTIZED, DataType.U8)
    optional_inputs = ("min_max",)
    example: ClassVar[dict[str, Any]] = {
        "inputs": {
            "input": {
                "data_type": "QASYMM8",
                "quantization": {"scale": 0.5, "offset": 10},
                "data": [[10, 12], [8, 255]],
            }
        },
        "descriptor": {"data_type": "F32"},
    }
    workloads = (
        ({"data_type": "QASYMM8", "shape": [1, 64, 128, 128], "quantization": {"scale": 0.02, "offset": 128}}, {}),
    )

    def infer(self, inputs: Infos, descriptor: DequantizeDescriptor) -> Infos:
        x, ranges = inputs["input"], inputs.get("min_max")
        if x.data_type is not DataType.U8:
            if ranges:
                raise InvalidRequestError(f"min_max is for U8, not {x.data_type}", "inputs.min_max")
            return {"output": _like(x, data_type=descriptor.data_type)}
        if ranges is None:
            raise InvalidRequestError("U8 needs min_max; for a scale and an offset use QASYMM8", "inputs.min_max")
        require_operand("min_max", ranges, [DataType.F32], _ranges_info(x).shape, "a row per batch item")
        return {"output": _like(x, data_type=descriptor.data_type, valid_region=None)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: DequantizeDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        if "min_max" not in inputs:
            return {"output": real_values(inputs["input"])}
        factor, low, width = _range_terms(inputs["min_max"].array)
        return {"output": (inputs["input"].array.reshape(len(low), -1) * (width / 255) + low) / factor}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: DequantizeDescriptor, outputs: Values) -> None:
        ranges = schedule.packed(inputs["min_max"]) if "min_max" in inputs else None
        schedule.add(Convert(schedule.packed(inputs["input"]), outputs["output"], ranges))


class Quantize(Operator[QuantizeDescriptor]):
    """round(x / scale) + offset, or round(x·2^position), clamped to the type.

    Infinities saturate and NaN becomes real zero. A quantized input goes through its real values. With `data_type` U8
    each batch item is spread over its own finite range, as min(255, ⌊256·(x − min)/(max − min)⌋), and the output
    `min_max` holds the ranges.
    """

    name = "quantize"
    traits = (Trait.POINTWISE,)
    descriptor = QuantizeDescriptor
    data_types = FLOATS + QUANTIZED
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "F32", "data": [0, 1, -1, 122.5]}},
        "descriptor": {"data_type": "QASYMM8", "quantization": {"scale": 0.5, "offset": 10}},
    }
    workloads = (({"data_type": "F32", "shape": [1, 64, 128, 128]}, {"quantization": {"scale": 0.02, "offset": 128}}),)

    def infer(self, inputs: Infos, descriptor: QuantizeDescriptor) -> Infos:
        x = inputs["input"]
        if descriptor.data_type is DataType.U8:
            return {"output": _like(x, data_type=DataType.U8, valid_region=None), "min_max": _ranges_info(x)}
        try:
            output = _like(
                x,
                data_type=descriptor.data_type,
                quantization=descriptor.quantization,
                fixed_point_position=descriptor.fixed_point_position,
            )
        except OpserveError as error:
            raise error.within("descriptor") from None
        return {"output": output}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: QuantizeDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x = real_values(inputs["input"])
        if descriptor.data_type is not DataType.U8:
            return {"output": quantized(x, outputs["output"], descriptor.rounding_policy)}
        x = x.reshape(len(x), -1)
        finite = np.isfinite(x)
        ranges = np.stack([x.min(1, where=finite, initial=np.inf), x.max(1, where=finite, initial=-np.inf)], 1)
        ranges = np.where(finite.any(1, keepdims=True), ranges + 0, 0)  # Adding 0 turns −0 into 0.
        factor, low, width = _range_terms(ranges)
        share = (np.where(np.isnan(x), 0, x) * factor - low) / width
        return {"output": np.nan_to_num(np.floor(256 * share)).clip(0, 255), "min_max": ranges}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: QuantizeDescriptor, outputs: Values) -> None:
        source, ranges = schedule.packed(inputs["input"]), outputs.get("min_max")
        if ranges:
            schedule.add(FindRanges(source, ranges))
        schedule.add(Convert(source, outputs["output"], ranges, descriptor.rounding_policy))


def _like(x: TensorInfo, **fields: Any) -> TensorInfo:
    return TensorInfo.parse({"shape": x.shape, "layout": x.layout} | _valid_region(x) | fields)


def _valid_region(x: TensorInfo) -> dict[str, Any]:
    # The output has no format, so only a one-channel image can keep its region.
    return {"valid_region": x.valid_region} if x.valid_region and x.shape == x.image_size else {}


def _ranges_info(x: TensorInfo) -> TensorInfo:
    if not x.rank:
        raise InvalidRequestError("a range per batch item needs rank 1 or more, got a scalar", "inputs.input.shape")
    require_elements("input", x)
    return TensorInfo(data_type=DataType.F32, shape=(x.shape[0], 2))


def _range_terms(ranges: Array) -> tuple[Array, Array, Array]:
    """A factor, and min and max − min times it. It is ½ where max − min would overflow, and else 1."""
    low, high = ranges[:, :1], ranges[:, 1:]
    factor = np.where(high - low == np.inf, np.float32(0.5), np.float32(1))
    return factor, low * factor, high * factor - low * factor
