from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import broadcast_shape, require_data_type
from engine.operators.common.results import rearranged
from engine.operators.nn.pointwise.elementwise import Elementwise
from engine.program.operator import Infos
from engine.program.traits import Trait
from schemas import (
    ElementwiseDescriptor,
    ElementwiseOperation,
    Tensor,
)
from schemas.data_type import ALL_INTEGERS


class Truncate(Elementwise):
    """DIV and POWER of plain integers, as in C: the fraction is dropped, and a result that is too large wraps.

    A division by zero gives 0.
    """

    name = "truncate"
    is_internal = True
    traits = (Trait.POINTWISE,)
    data_types = ALL_INTEGERS

    def infer(self, inputs: Infos, descriptor: ElementwiseDescriptor) -> Infos:
        a, b = inputs["a"], inputs["b"]
        require_data_type("b", b, [a.data_type])
        return {"output": rearranged(a, broadcast_shape("b", b.shape, a.shape))}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: ElementwiseDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        if descriptor.operation is ElementwiseOperation.DIV:
            return super().reference(inputs, descriptor, outputs)
        a, b = (inputs[name].array for name in self.inputs)
        # A negative exponent leaves only a fraction, but for a base of ±1, where its last bit decides.
        return {"output": np.where((b < 0) & (abs(a) != 1), 0, a.astype(np.uint64) ** b.astype(np.uint64))}
