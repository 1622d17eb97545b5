from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import axis_of, require_one_scale
from engine.operators.common.results import rearranged
from engine.operators.tensor.shapes.examples import MAPS, SIX
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from schemas import DataType, InvalidRequestError, SplitDescriptor, Tensor, TensorInfo


class Split(Operator[SplitDescriptor]):
    """Cuts a tensor along one axis into `output0`, `output1` and so on."""

    name = "split"
    descriptor = SplitDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = {"inputs": SIX, "descriptor": {"axis": 1, "sizes": [1, 2]}}
    workloads = ((MAPS, {"axis": 1, "num_splits": 2}),)

    def infer(self, inputs: Infos, descriptor: SplitDescriptor) -> Infos:
        x, axis = inputs["input"], axis_of(inputs["input"], descriptor.axis)
        require_one_scale("input", x, but_along={*range(x.rank)} - {axis})
        sizes, whole = _sizes(x, descriptor), x.shape[axis]
        if sum(sizes) != whole and descriptor.sizes:
            raise InvalidRequestError(f"expected them to add up to {whole}, got {sum(sizes)}", "descriptor.sizes")
        if sum(sizes) != whole:
            raise InvalidRequestError(f"expected a divisor of {whole}, got {len(sizes)}", "descriptor.num_splits")
        return {
            f"output{n}": rearranged(x, (*x.shape[:axis], size, *x.shape[axis + 1 :])) for n, size in enumerate(sizes)
        }

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: SplitDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x = inputs["input"]
        parts = np.split(x.array, np.cumsum(_sizes(x.info, descriptor))[:-1], axis_of(x.info, descriptor.axis))
        return dict(zip(outputs, parts, strict=True))

    def lower(self, schedule: Schedule, inputs: Values, descriptor: SplitDescriptor, outputs: Values) -> None:
        x, start = inputs["input"], 0
        whole, axis = View.of(schedule.strided(x)), axis_of(x.info, descriptor.axis)
        for y in outputs.values():
            schedule.copy(whole.sliced(axis, range(start, start := start + y.info.shape[axis])), y)


def _sizes(x: TensorInfo, descriptor: SplitDescriptor) -> tuple[int, ...]:
    count = descriptor.num_splits or 1
    return descriptor.sizes or (x.shape[axis_of(x, descriptor.axis)] // count,) * count
