from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from engine.operators.common.checks import require_elements, require_one_scale, require_rank
from engine.operators.common.pictures import GREY_FRAME, clear_rims, example_of, stored_constant, valid_region, with_rim
from engine.operators.common.results import rearranged
from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from schemas import BorderMode, DataType, FillBorderDescriptor, Tensor, UnsupportedError
from schemas.image import YUV


class FillBorder(Operator[FillBorderDescriptor]):
    """The image grown by `border_size`. It is [H, W] or [H, W, C], of any type."""

    name = "fill_border"
    descriptor = FillBorderDescriptor
    data_types = tuple(DataType)
    example: ClassVar[dict[str, Any]] = example_of(
        [[1, 2], [3, 4]], {"border_size": {"top": 1, "right": 2}, "border_mode": "REPLICATE"}
    )
    workloads = (
        (GREY_FRAME, {"border_size": {"top": 8, "right": 8, "bottom": 8, "left": 8}, "border_mode": "REPLICATE"}),
    )

    def infer(self, inputs: Infos, descriptor: FillBorderDescriptor) -> Infos:
        x, (rows, columns) = inputs["input"], _pads(descriptor)
        if x.format in YUV:
            raise UnsupportedError(f"expected whole pixels side by side, got {x.format}", "inputs.input.format")
        require_rank("input", x, [2, 3])
        require_elements("input", x)
        require_one_scale("input", x, but_along=[2])
        stored_constant(x, descriptor.constant_border_value)
        region = None
        if x.valid_region or descriptor.border_mode is BorderMode.UNDEFINED:
            inner = valid_region(x)
            region = {"anchor": (rows[0] + inner.anchor[0], columns[0] + inner.anchor[1]), "shape": inner.shape}
        shape = x.shape[0] + sum(rows), x.shape[1] + sum(columns), *x.shape[2:]
        return {"output": rearranged(x, shape, format=x.format, valid_region=region)}

    def reference(
        self, inputs: Mapping[str, Tensor], descriptor: FillBorderDescriptor, outputs: Infos
    ) -> dict[str, ArrayLike]:
        x = inputs["input"]
        pads = [*_pads(descriptor), (0, 0)][: x.info.rank]
        if descriptor.border_mode is BorderMode.CONSTANT:
            grown = np.pad(x.array, pads, constant_values=stored_constant(x.info, descriptor.constant_border_value))
        else:
            grown = np.pad(x.array, pads, "edge")
        return {"output": with_rim(grown, outputs["output"])}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: FillBorderDescriptor, outputs: Values) -> None:
        x, y, ((top, _), (left, _)) = inputs["input"], outputs["output"], _pads(descriptor)
        inside = range(top, top + x.info.shape[0]), range(left, left + x.info.shape[1])
        middle_rows = View.of(y).sliced(0, inside[0])
        schedule.copy(View.of(x), middle_rows.sliced(1, inside[1]))
        if y.info.valid_region:
            return clear_rims(schedule, y)
        constant = stored_constant(x.info, descriptor.constant_border_value)
        filler = View.of(schedule.constant(constant, DataType.of(constant.dtype)))
        for axis, view in (1, middle_rows), (0, View.of(y)):
            kept = inside[axis]
            for rim, edge in (range(kept.start), kept[:1]), (range(kept.stop, view.shape[axis]), kept[-1:]):
                source = filler if descriptor.border_mode is BorderMode.CONSTANT else view.sliced(axis, edge)
                target = view.sliced(axis, rim)
                schedule.copy(source.broadcast(target.shape), target)


def _pads(descriptor: FillBorderDescriptor) -> list[tuple[int, int]]:
    size = descriptor.border_size
    return [(size.top, size.bottom), (size.left, size.right)]
