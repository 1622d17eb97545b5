import numpy as np

from engine.backends.opencl.arguments import type_code
from engine.backends.opencl.recording import Argument, Recording, divide_up, divisor, record, type_name
from engine.numerics.affine import Affine
from engine.primitives import (
    Cast,
    Convert,
    FindRanges,
    Value,
)
from schemas import DataType, RoundingPolicy, TensorInfo
from schemas.data_type import QUANTIZED

VECTORS_PER_ITEM = 2
_MOST_PARTS = 1024


@record.register
def record_convert(primitive: Convert, recording: Recording) -> None:
    source, target = primitive.source.info, primitive.target.info
    recording.spread(
        recording.kernel(
            "convert", "convert", EACH=VECTORS_PER_ITEM, **form("SOURCE", source), **form("TARGET", target)
        ),
        divide_up(target.size, 4 * VECTORS_PER_ITEM),
        *(primitive.source, *parameters(source, recording, primitive.ranges)),
        *(primitive.target, *parameters(target, recording, primitive.ranges)),
        list(RoundingPolicy).index(primitive.rounding),
        target.size,
    )


@record.register
def record_find_ranges(primitive: FindRanges, recording: Recording) -> None:
    source = primitive.source.info
    items, size = source.shape[0], source.size // source.shape[0]
    find, merge = (
        recording.kernel("ranges", name, **form("SOURCE", source)) for name in ("find_ranges", "merge_ranges")
    )
    parts = min(divide_up(size, 16 * find.group), divide_up(_MOST_PARTS, items))
    partials = recording.scratch(8 * items * parts)
    recording.launch(
        find,
        items * parts,
        primitive.source,
        *parameters(source, recording),
        size,
        parts,
        partials,
        work=16 * divide_up(size, parts * find.group),
    )
    recording.launch(merge, items, partials, parts, primitive.ranges)


def form(side: str, info: TensorInfo) -> dict[str, str]:
    """The macros that real_values.cl wants for a tensor."""
    kinds = {DataType.F16: "HALF", DataType.U8: "RANGED"} | dict.fromkeys(QUANTIZED, "AFFINE")
    return {side: type_name(info), f"{side}_FORM": kinds.get(info.data_type, "PLAIN")}


def parameters(info: TensorInfo, recording: Recording, ranges: Value | None = None) -> list[Argument]:
    """The arguments of PARAMETERS in real_values.cl."""
    if info.data_type is DataType.U8 and ranges:
        return [ranges, divisor(info.size // info.shape[0]), divisor(info.shape[0])]
    affine = Affine.of(info)
    table = recording.constant(np.stack([affine.scales, affine.offsets], 1)) if info.data_type in QUANTIZED else None
    return [table, divisor(affine.run), divisor(len(affine.scales))]


@record.register
def record_cast(primitive: Cast, recording: Recording) -> None:
    source, target, size = primitive.source, primitive.target, primitive.target.info.size
    recording.spread(
        recording.kernel("cast", "cast"),
        size,
        source,
        type_code(source),
        target,
        type_code(target),
        primitive.wrap,
        size,
    )
