from dataclasses import replace

from engine.backends.cpu.calls import record
from engine.backends.cpu.recording import Arguments, Recording, activating, dtype_of
from engine.primitives import Convolve, Slide, Strides, Value
from schemas import ConvolutionMethod, DataType

_WINOGRAD_CHANNELS = 16
"""With fewer channels or output channels, the transforms cost more than they save."""
_WINOGRAD_TILES = 12
"""With fewer tiles, so does reading the larger weights."""
_DIRECT_OUTPUT_CHANNELS = 4
_DEPTHWISE_PLANES = 16
"""These many repay turning planes into pixels and back."""


@record.register
def record_convolve(primitive: Convolve, recording: Recording) -> None:
    primitive = _flattened(primitive)
    tile = _winograd_tile(primitive)
    kernel = f"convolve_{'winograd' if tile else _method(primitive)}"
    arguments = _arguments(primitive) | {"tile": tile}
    packing = arguments | {"packs": 1}
    nbytes = recording.library.result_bytes(kernel, packing)
    packed = recording.schedule.temporary(DataType.U32, [-(-nbytes // 4)], primitive.weights)
    recording.call(kernel, [primitive.weights, packed], **packing)
    recording.call(kernel, [primitive.source, packed, primitive.target, *filter(None, [primitive.bias])], **arguments)


def _winograd_tile(primitive: Convolve) -> int:
    """0 for another method."""
    best = next((side for side in (4, 2) if primitive.tiles(side) >= _WINOGRAD_TILES), 0)
    if primitive.method is ConvolutionMethod.WINOGRAD:
        return primitive.winograd_tile or best or 2
    repays = primitive.suits_winograd and min(primitive.channels, primitive.output_channels) >= _WINOGRAD_CHANNELS
    return best if primitive.method is ConvolutionMethod.AUTO and repays else 0


def _method(primitive: Convolve) -> str:
    if primitive.method is ConvolutionMethod.GEMM or primitive.weights_per_item:
        return "gemm"
    has_planes = (
        primitive.source_strides.column == 1 and primitive.columns.stride == 1 and primitive.columns.outputs >= 24
    )
    if primitive.is_depthwise and primitive.groups >= (_DEPTHWISE_PLANES if has_planes else _DIRECT_OUTPUT_CHANNELS):
        return "depthwise"
    is_narrow = primitive.output_channels < _DIRECT_OUTPUT_CHANNELS and (
        has_planes or primitive.channels < _DIRECT_OUTPUT_CHANNELS
    )
    return "direct" if primitive.method is ConvolutionMethod.DIRECT or is_narrow else "gemm"


def _flattened(primitive: Convolve) -> Convolve:
    """Without a window, rows and items that follow each other are just more columns."""
    if any(slide != Slide.still(slide.size) for slide in (primitive.rows, primitive.columns)):
        return primitive
    both, columns = (primitive.source_strides, primitive.target_strides), primitive.columns.size
    if primitive.rows.size > 1 and any(strides.row != columns * strides.column for strides in both):
        return primitive
    columns *= primitive.rows.size
    if not primitive.weights_per_item and all(strides.item == columns * strides.column for strides in both):
        primitive, columns = replace(primitive, items=1), columns * primitive.items
    return replace(primitive, rows=Slide.still(1), columns=Slide.still(columns))


def _arguments(primitive: Convolve) -> Arguments:
    arguments: Arguments = {
        "items": primitive.items,
        "groups": primitive.groups,
        "channels": primitive.channels,
        "output_channels": primitive.output_channels,
        "rows": primitive.rows,
        "columns": primitive.columns,
        "weights_per_item": primitive.weights_per_item * primitive.weights.info.itemsize,
        "has_bias": int(primitive.bias is not None),
        **_operand("source", primitive.source, primitive.source_strides),
        **_operand("weights", primitive.weights, primitive.weight_strides),
        **_operand("target", primitive.target, primitive.target_strides),
        **activating("activation", primitive.activation),
    }
    if (scaling := primitive.scaling) is None:
        return arguments | {"source_offset": 0, "target_offset": 0, "divisor": 1.0}
    return arguments | {
        "source_offset": scaling.source_offset,
        "target_offset": scaling.target_offset,
        "divisor": float(scaling.divisor),
        "weight_offsets": scaling.weight_offsets.tolist(),
        "factors": scaling.factors.tolist(),
    }


def _operand(name: str, value: Value, strides: Strides) -> Arguments:
    return {name: [count * value.info.itemsize for count in strides], f"{name}_dtype": dtype_of(value)}
