import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import axis_of
from engine.operators.common.results import exact_values, rearranged
from engine.operators.nn.pointwise.activation import linear
from engine.primitives import Butterflies, Value
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from schemas import DataType, FFTDescriptor, FFTDirection, InvalidRequestError, Tensor, TensorInfo
from schemas.data_type import FLOATS

_LONGEST = 1 << 20


class FFT(Operator[FFTDescriptor]):
    """The discrete Fourier transform along one axis or several, of any length up to 2^20.

    The last axis holds a real number, or a real and an imaginary part, and in the result it always holds both. INVERSE
    divides by the length. The work grows with the sum of the length's prime factors.
    """

    name = "fft"
    descriptor = FFTDescriptor
    data_types = FLOATS
    example: ClassVar[dict[str, Any]] = {"inputs": {"input": {"data_type": "F32", "data": [[1], [2], [0], [-1]]}}}
    workloads = (({"data_type": "F32", "shape": [96, 400, 1]}, {}),)

    def infer(self, inputs: Infos, descriptor: FFTDescriptor) -> Infos:
        x, axes = inputs["input"], _axes(inputs["input"], descriptor)
        if x.shape[-1] not in (1, 2):
            raise InvalidRequestError(f"expected a last axis of 1 or 2, got {list(x.shape)}", "inputs.input.shape")
        if len({*axes, x.rank - 1}) <= len(axes):
            raise InvalidRequestError(f"expected distinct axes before the last, got {axes}", "descriptor.axes")
        if not all(0 < x.shape[axis] <= _LONGEST for axis in axes):
            raise InvalidRequestError(f"expected lengths of 1 to 2^20, got {list(x.shape)}", "inputs.input.shape")
        return {"output": rearranged(x, (*x.shape[:-1], 2))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: FFTDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        parts = exact_values(inputs["input"])
        x = parts[..., 0] if parts.shape[-1] == 1 else parts[..., 0] + 1j * parts[..., 1]
        transform = np.fft.fftn if descriptor.direction is FFTDirection.FORWARD else np.fft.ifftn
        y = transform(x, axes=_axes(inputs["input"].info, descriptor))
        return {"output": np.stack([y.real, y.imag], -1)}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: FFTDescriptor, outputs: Values) -> None:
        x, y = schedule.as_f32(inputs["input"]), outputs["output"]
        axes, parts = _axes(x.info, descriptor), x.info.rank - 1
        numbers = View.of(x)
        for axis in axes:
            # The other axes go last, so that every pass works on whole vectors.
            order = [parts, axis, *(other for other in range(parts) if other != axis)]
            planes = _planes(schedule, numbers.permuted(order))
            numbers = View.of(_transformed(schedule, planes, descriptor.direction)).permuted(np.argsort(order).tolist())
        if descriptor.direction is FFTDirection.INVERSE:
            share = 1 / math.prod(x.info.shape[axis] for axis in axes)
            schedule.pointwise(y, [schedule.gathered(numbers)], linear(share))
            return
        with schedule.f32_for(y) as real:
            schedule.copy(numbers, real)

    def work(self, inputs: Infos, descriptor: FFTDescriptor, outputs: Infos) -> int:
        x = inputs["input"]
        return outputs["output"].size * sum(2 + sum(_radices(x.shape[axis])) for axis in _axes(x, descriptor))


def _axes(x: TensorInfo, descriptor: FFTDescriptor) -> list[int]:
    return [axis_of(x, axis, "axes") for axis in descriptor.axes]


def _radices(length: int) -> list[int]:
    """The powers of two come last. The middle frequency of a real signal then takes only exact roots, and is real."""
    radices = []
    for radix in 4, *range(2, math.isqrt(length) + 1):
        while length % radix == 0:
            radices.append(radix)
            length //= radix
    return ([*radices, length] if length > 1 else radices)[::-1]


def _planes(schedule: Schedule, numbers: View) -> Value:
    """A copy of numbers whose parts come first, with zeros for imaginary parts that they lack."""
    if numbers.shape[0] == 2:
        return schedule.gathered(numbers)
    planes = schedule.temporary(DataType.F32, (2, *numbers.shape[1:]))
    zeros = View.of(schedule.constant(0, DataType.F32)).broadcast(numbers.shape)
    for part, view in enumerate((numbers, zeros)):
        schedule.copy(view, View.of(planes).sliced(0, range(part, part + 1)))
    return planes


def _transformed(schedule: Schedule, planes: Value, direction: FFTDirection) -> Value:
    shape, done = planes.info.shape, 1
    length, lines = shape[1], math.prod(shape[2:])
    angles = (-2 if direction is FFTDirection.FORWARD else 2) * np.pi * np.arange(length) / length
    roots = schedule.constant(np.stack([np.cos(angles), np.sin(angles)], 1).round(12), DataType.F32)
    for radix in _radices(length):
        target = schedule.temporary(DataType.F32, shape)
        schedule.add(Butterflies(planes, roots, target, length, lines, radix, done))
        planes, done = target, done * radix
    return planes
