import math
from collections.abc import Mapping
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from engine.primitives.schedule import Schedule
from engine.primitives.views import View
from engine.program.operator import Infos, Operator, Values
from schemas import DataType, IOFormatInfo, PrecisionType, PrintRegion, Tensor, TensorInfo, UnsupportedError
from schemas.image import INTERLEAVED, YUV420
from schemas.tensor_info import Rows
from schemas.values import Array

_OPERATIONS_PER_NUMBER = 2000


class FormatTensor(Operator[IOFormatInfo]):
    """The stored values as `text`, with the last two axes as rows and columns. Floats print as C's %g."""

    name = "format_tensor"
    descriptor = IOFormatInfo
    data_types = tuple(DataType)
    hosted = ("text",)
    on_host = "printing"
    example: ClassVar[dict[str, Any]] = {"inputs": {"input": {"data_type": "F32", "data": [[1, 2.5], [-30, 4]]}}}
    workloads = (({"data_type": "F32", "shape": [64, 64]}, {}),)

    def infer(self, inputs: Infos, descriptor: IOFormatInfo) -> Infos:
        """The values to print, which `finish` turns into text."""
        x = inputs["input"]
        if planes := _separate_planes(x, descriptor):
            return {name: TensorInfo(data_type=x.data_type, shape=(p.height, p.stride)) for name, p in planes.items()}
        shape, window = _region(x, descriptor)
        printed = [len(range(size)[part]) for size, part in zip(shape, window, strict=True)]
        return {"text": TensorInfo(data_type=DataType.of(x.data_type.dtype), shape=tuple(printed))}

    def reference(self, inputs: Mapping[str, Tensor], descriptor: IOFormatInfo, outputs: Infos) -> dict[str, ArrayLike]:
        x = inputs["input"]
        if planes := _separate_planes(x.info, descriptor):
            return {name: x.storage.reshape(-1)[plane.offset : plane.end] for name, plane in planes.items()}
        shape, window = _region(x.info, descriptor)
        return {"text": (x.array if shape == x.shape else x.storage.reshape(shape))[window]}

    def lower(self, schedule: Schedule, inputs: Values, descriptor: IOFormatInfo, outputs: Values) -> None:
        x = inputs["input"]
        if planes := _separate_planes(x.info, descriptor):
            for name, plane in planes.items():
                schedule.copy(View(x, (plane.end - plane.offset,), (1,), plane.offset), outputs[name])
            return
        shape, window = _region(x.info, descriptor)
        view = View.reshaped(schedule.packed(x) if shape == x.info.shape else x, shape)
        for axis, part in enumerate(window):
            view = view.sliced(axis, range(shape[axis])[part])
        schedule.copy(view, outputs["text"])

    def finish(self, outputs: Mapping[str, Tensor], descriptor: IOFormatInfo) -> dict[str, str]:
        return {"text": "".join(_text(values.array, descriptor) for values in outputs.values())}

    def describe(self, outputs: Infos) -> dict[str, Any]:
        return {"text": None}

    def work(self, inputs: Infos, descriptor: IOFormatInfo, outputs: Infos) -> int:
        sizes = (_matrices(values.shape) for values in outputs.values())
        cells = sum(matrices * (rows + 1) * (columns + 1) for matrices, rows, columns in sizes)
        return inputs["input"].size + _OPERATIONS_PER_NUMBER * cells

    def text_bytes(self, outputs: Infos, descriptor: IOFormatInfo) -> int:
        escaped = 6  # As \u0000 is.
        cell = max(20, _digits(descriptor) + 8) + escaped * len(descriptor.element_delim)
        row_end = escaped * len(descriptor.row_delim)
        sizes = (_matrices(values.shape) for values in outputs.values())
        return sum(matrices * (rows + 1) * (columns * cell + row_end) for matrices, rows, columns in sizes)


def _text(values: Array, descriptor: IOFormatInfo) -> str:
    pattern = f"%.{_digits(descriptor)}g" if values.dtype.kind == "f" else "%d"
    lines = []
    for matrix in values.reshape(_matrices(values.shape)):
        rows = [[pattern % value for value in row.tolist()] for row in matrix]
        width = max((len(cell) for row in rows for cell in row), default=0) if descriptor.align_columns else 0
        lines += ["".join(cell.rjust(width) + descriptor.element_delim for cell in row) for row in rows]
        lines.append("")
    return "".join(line + descriptor.row_delim for line in lines)


def _separate_planes(x: TensorInfo, descriptor: IOFormatInfo) -> dict[str, Rows]:
    """Planes with a stride each make no single matrix, so with their padding each prints as its own."""
    if descriptor.print_region is PrintRegion.Full and isinstance(x.row_stride, tuple) and len(x.planes) > 1:
        return {f"plane{index}": plane for index, plane in enumerate(x.planes)}
    return {}


def _region(x: TensorInfo, descriptor: IOFormatInfo) -> tuple[tuple[int, ...], tuple[slice, ...]]:
    """A shape in which to see the values, and the part of each axis to print."""
    shape, window = x.shape, [slice(None)] * x.rank
    rows = x.rank - (3 if x.format in INTERLEAVED else 2)
    if descriptor.print_region is PrintRegion.Full and x.nbytes > x.size * x.itemsize:
        shape, window = (*shape[: rows + 1], x.row_pitch // x.itemsize), window[: rows + 2]
    elif descriptor.print_region is PrintRegion.ValidRegion and (region := x.valid_region):
        if x.format in YUV420:
            raise UnsupportedError(f"a region of {x.format} is no rectangle of its storage", "descriptor.print_region")
        rows = rows if x.format else 0
        window[rows : rows + 2] = (
            slice(start, start + size) for start, size in zip(region.anchor, region.shape, strict=True)
        )
    return shape, tuple(window)


def _matrices(shape: tuple[int, ...]) -> tuple[int, int, int]:
    *outer, rows, columns = (1, 1, *shape)
    return math.prod(outer), rows, columns


def _digits(descriptor: IOFormatInfo) -> int:
    return {PrecisionType.Default: 6, PrecisionType.Full: 9}.get(descriptor.precision_type, descriptor.precision)
