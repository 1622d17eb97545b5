"""What the recurrent layers share: their shapes, the walk along a sequence, and their lowering."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_elements, require_operand, require_rank
from engine.operators.common.results import exact_values, rearranged
from engine.operators.nn.products.gemm import multiply
from engine.operators.nn.products.operands import Product
from engine.operators.tensor.selection.top_k import require_indexable
from engine.primitives import Recur
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, ReferenceCost, Values
from schemas import DataType, RecurrentDirection, RnnDescriptor, Tensor, TensorInfo
from schemas.data_type import FLOATS
from schemas.values import Array

R = TypeVar("R", bound=RnnDescriptor)


class Sizes(NamedTuple):
    directions: int
    batch: int
    steps: int
    units: int

    @classmethod
    def of(cls, x: TensorInfo, recurrent_weights: TensorInfo, descriptor: RnnDescriptor) -> "Sizes":
        steps, batch = x.shape[:2] if descriptor.time_major else x.shape[1::-1]
        directions = 2 if descriptor.direction is RecurrentDirection.BIDIRECTIONAL else 1
        return cls(directions, batch, steps, recurrent_weights.shape[2])


class RecurrentLayer(Operator[R]):
    data_types = FLOATS
    inputs = ("input", "weights", "recurrent_weights")
    weights = ("weights", "recurrent_weights", "bias")
    gates: ClassVar[int]
    states: ClassVar[tuple[str, ...]] = ("hidden_state",)
    terms: ClassVar[str] = ""
    """The input that has three more values for each unit."""

    @abstractmethod
    def step(self, sums: Array, weights: Array, terms: Array, states: list[Array], descriptor: R) -> list[Array]:
        """The next states, each [batch, units].

        `sums` is the input's part, [gates, batch, units]. `weights` is [gates, units, units], and `terms` [3, units].
        """

    def infer(self, inputs: Infos, descriptor: R) -> Infos:
        x = inputs["input"]
        for name in self.inputs:
            require_rank(name, inputs[name], [3])
            require_elements(name, inputs[name])
        directions, batch, steps, units = Sizes.of(x, inputs["recurrent_weights"], descriptor)
        require_indexable("input", steps)
        rows, state = self.gates * units, (directions, batch, units)
        shapes = {
            "recurrent_weights": (directions, rows, units),
            "weights": (directions, rows, x.shape[2]),
            "bias": (directions, rows),
            self.terms: (directions, 3 * units),
        }
        for name, shape in (shapes | dict.fromkeys(self.states, state)).items():
            if name in inputs:
                require_operand(name, inputs[name], FLOATS, shape, f"for {directions} × {units} units")
        if lengths := inputs.get("sequence_lengths"):
            require_operand("sequence_lengths", lengths, [DataType.S32], (batch,), "one for each batch item")
        y = rearranged(x, (*x.shape[:2], directions * units))
        return {"output": y} | dict.fromkeys(self.states, rearranged(x, state))

    def reference(self, inputs: Mapping[str, Tensor], descriptor: R, outputs: Infos) -> dict[str, ArrayLike]:
        directions, batch, steps, units = Sizes.of(inputs["input"].info, inputs["recurrent_weights"].info, descriptor)

        def given(name: str, *shape: int) -> Array:
            return exact_values(inputs[name]).reshape(shape) if name in inputs else np.zeros(shape)

        x = exact_values(inputs["input"]).swapaxes(0, 0 if descriptor.time_major else 1)
        weights, recurrent = (given(name, directions, self.gates, units, -1).swapaxes(2, 3) for name in self.inputs[1:])
        bias, terms = given("bias", directions, self.gates, 1, units), given(self.terms, directions, 3, units)
        states = np.stack([given(name, directions, batch, units) for name in self.states], 1)
        lengths = inputs["sequence_lengths"].array[:, None] if "sequence_lengths" in inputs else steps
        y = np.zeros((steps, batch, directions, units))
        for way in range(directions):
            is_reversed = way or descriptor.direction is RecurrentDirection.REVERSE
            for at in reversed(range(steps)) if is_reversed else range(steps):
                sums = x[at] @ weights[way] + bias[way]
                following = self.step(sums, recurrent[way], terms[way], list(states[way]), descriptor)
                states[way] = np.where(at < lengths, following, states[way])
                y[at, :, way] = np.where(at < lengths, following[0], 0)
        last = {name: states[:, index] for index, name in enumerate(self.states)}
        return {"output": y.swapaxes(0, 0 if descriptor.time_major else 1), **last}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: R, outputs: Values) -> None:
        x, recurrent = inputs["input"], schedule.as_f32(inputs["recurrent_weights"])
        directions, batch, steps, units = Sizes.of(x.info, recurrent.info, descriptor)
        rows, depth = directions * self.gates * units, x.info.shape[2]

        # The input's products need no state, so one matrix product takes them for all steps.
        sums = schedule.temporary(DataType.F32, (batch * steps, rows))
        product = Product(schedule, x, inputs["weights"], inputs.get("bias"), None, sums)
        factors = (
            View.reshaped(product.source, [1, batch * steps, depth]),
            View.reshaped(product.weights, [1, rows, depth]),
        )
        multiply(schedule, product, *factors)

        weights = schedule.gathered(View.of(recurrent).split(1, self.gates, units).permuted([0, 3, 1, 2]))
        terms = (
            schedule.as_f32(inputs[self.terms]) if self.terms in inputs else schedule.filled((directions, 3, units), 0)
        )
        lengths = inputs.get("sequence_lengths") or schedule.filled([batch], steps, DataType.S32)
        with ExitStack() as stack:
            y, *states = (stack.enter_context(schedule.f32_for(value)) for value in outputs.values())
            for name, state in zip(self.states, states, strict=True):
                first = schedule.as_f32(inputs[name]) if name in inputs else schedule.constant(0, DataType.F32)
                schedule.copy(View.of(first).broadcast(state.info.shape), state)
            schedule.add(Recur(sums, weights, terms, lengths, y, states[0], states[-1], descriptor, steps))

    def work(self, inputs: Infos, descriptor: R, outputs: Infos) -> int:
        each_step = inputs["weights"].size // 4 + inputs["recurrent_weights"].size + 64
        return super().work(inputs, descriptor, outputs) + math.prod(inputs["input"].shape[:2]) * each_step

    def reference_cost(self, inputs: Infos, descriptor: R, outputs: Infos) -> ReferenceCost:
        sizes = Sizes.of(inputs["input"], inputs["recurrent_weights"], descriptor)
        return ReferenceCost(turns=4 * sizes.directions * sizes.steps)
