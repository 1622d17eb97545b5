import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.results import exact_values, rearranged, result, same_picture, stored
from engine.primitives import Lookup
from engine.primitives.schedule import Schedule
from engine.program.operator import Infos, Operator, Values
from engine.program.traits import Trait
from schemas import ActivationDescriptor, ActivationFunction, ActivationLayerInfo, DataType, Tensor
from schemas.data_type import REAL
from schemas.values import Array


class Activation(Operator[ActivationDescriptor]):
    """A function of each real value.

    | function | value | function | value |
    |---|---|---|---|
    | LOGISTIC | 1 / (1 + e⁻ˣ) | TANH | a·tanh(b·x) |
    | RELU | max(0, x) | BOUNDED_RELU | min(a, max(0, x)) |
    | LU_BOUNDED_RELU | min(a, max(b, x)) | LEAKY_RELU | x if x > 0, else a·x |
    | SOFT_RELU | ln(1 + eˣ) | ELU | x if x > 0, else a·(eˣ − 1) |
    | HARD_SWISH | x·min(6, max(0, x + 3)) / 6 | SWISH | x / (1 + e⁻ᵃˣ) |
    | GELU | x·(1 + erf(x / √2)) / 2 | LINEAR | a·x + b |
    | HARD_SIGMOID | min(1, max(0, a·x + b)) | IDENTITY | x |
    | ABS, SQUARE, SQRT | as named | EXP, LOG, ERF | as named |
    | RSQRT | 1 / √x | SIN, COS | of radians |
    | FLOOR, CEIL | as named | ROUND | the nearest integer; ties go to even |
    """

    name = "activation"
    traits = (Trait.POINTWISE, Trait.ANY_STORAGE, Trait.COMPUTES_IN_FLOATS, Trait.SCALES_CHANNELS, Trait.KEEPS_RANGE)
    descriptor = ActivationDescriptor
    data_types = REAL
    example: ClassVar[dict[str, Any]] = {
        "inputs": {"input": {"data_type": "F32", "data": [-2, 0, 3, 9]}},
        "descriptor": {"function": "BOUNDED_RELU", "a": 6},
    }
    workloads = (({"data_type": "F32", "shape": [1, 64, 112, 112]}, {"function": "SWISH"}),)

    def infer(self, inputs: Infos, descriptor: ActivationDescriptor) -> Infos:
        x = inputs["input"]
        return {"output": same_picture(x, result(x, descriptor, x.shape))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ActivationDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        return {"output": stored(activated(exact_values(inputs["input"]), descriptor), outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: ActivationDescriptor, outputs: Values) -> None:
        x, y = inputs["input"], outputs["output"]
        if any(info.itemsize > 1 or info.quantization_axis is not None for info in (x.info, y.info)):
            schedule.pointwise(y, [x], descriptor)
            return
        every_byte = Tensor.wrap(rearranged(x.info, [256]), np.arange(256, dtype=np.uint8).view(x.info.data_type.dtype))
        with np.errstate(all="ignore"):
            table = stored(activated(exact_values(every_byte), descriptor), rearranged(y.info, [256]))
        schedule.add(Lookup(schedule.packed(x), schedule.constant(table % 256, DataType.U8), y))


def activated(x: Array, activation: ActivationLayerInfo | None) -> Array:
    if activation is None:
        return x
    if activation.bounds:
        return np.asarray(np.clip(x, *np.array(activation.bounds, np.float32)))
    return np.asarray(_FUNCTIONS[activation.function](x, *np.array(activation.parameters, np.float32)))


def linear(factor: float, addend: float = -0.0) -> ActivationLayerInfo:
    """A stage that scales. Adding −0 changes no value, not even −0."""
    return ActivationLayerInfo.model_construct(function=ActivationFunction.LINEAR, a=factor, b=addend)


IDENTITY = ActivationLayerInfo.model_construct(function=ActivationFunction.IDENTITY)
SQRT = ActivationLayerInfo.model_construct(function=ActivationFunction.SQRT)


def _gelu(x: Array) -> Array:
    size = np.minimum(np.abs(x), 40)
    return np.asarray(np.maximum(x, 0) - size * np.vectorize(math.erfc, [float])(size / math.sqrt(2)) / 2)


_FUNCTIONS: dict[str, Callable[[Array, Any, Any], Any]] = {
    "LOGISTIC": lambda x, a, b: 1 / (1 + np.exp(-x)),
    "TANH": lambda x, a, b: a * np.tanh(b * x),
    "LEAKY_RELU": lambda x, a, b: np.where(x > 0, x, a * x),
    "SOFT_RELU": lambda x, a, b: np.logaddexp(0, x),
    "ABS": lambda x, a, b: np.abs(x),
    "SQUARE": lambda x, a, b: x * x,
    "SQRT": lambda x, a, b: np.sqrt(x),
    "LINEAR": lambda x, a, b: a * x + b,
    "ELU": lambda x, a, b: np.where(x > 0, x, a * np.expm1(x)),
    "HARD_SWISH": lambda x, a, b: x * np.clip(x + 3, 0, 6) / 6,
    "SWISH": lambda x, a, b: x / (1 + np.exp(-a * x)),
    "GELU": lambda x, a, b: _gelu(x),
    "HARD_SIGMOID": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "EXP": lambda x, a, b: np.exp(x),
    "LOG": lambda x, a, b: np.log(x),
    "ERF": lambda x, a, b: np.vectorize(math.erf, [float])(x),
    "RSQRT": lambda x, a, b: 1 / np.sqrt(x),
    "FLOOR": lambda x, a, b: np.floor(x),
    "CEIL": lambda x, a, b: np.ceil(x),
    "ROUND": lambda x, a, b: np.rint(x),
    "SIN": lambda x, a, b: np.sin(x),
    "COS": lambda x, a, b: np.cos(x),
}
