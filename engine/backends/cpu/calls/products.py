from dataclasses import replace

from engine.backends.cpu.calls import record
from engine.backends.cpu.recording import Arguments, Recording, activating, dtype_of
from engine.primitives import Convolve, Places, Slide, Value
from schemas import ConvolutionMethod, DataType

_WINOGRAD_CHANNELS = 16
"""With fewer channels or kernels, the transforms cost more than they save."""
_WINOGRAD_TILES = 12
"""With fewer tiles, so does reading the larger weights."""
_DIRECT_KERNELS = 4
_DEPTHWISE_PLANES = 16
"""These many repay turning planes into pixels and back."""


@record.register
def record_convolve(step: Convolve, recording: Recording) -> None:
    step = _flattened(step)
    tile = _winograd_tile(step)
    kernel = f"convolve_{'winograd' if tile else _method(step)}"
    arguments = _arguments(step) | {"tile": tile}
    packing = arguments | {"packs": 1}
    nbytes = recording.library.result_bytes(kernel, packing)
    packed = recording.schedule.temporary(DataType.U32, [-(-nbytes // 4)], step.weights)
    recording.call(kernel, [step.weights, packed], **packing)
    recording.call(kernel, [step.source, packed, step.target, *filter(None, [step.bias])], **arguments)


def _winograd_tile(step: Convolve) -> int:
    """0 for another method."""
    best = next((side for side in (4, 2) if step.tiles(side) >= _WINOGRAD_TILES), 0)
    if step.method is ConvolutionMethod.WINOGRAD:
        return step.winograd_tile or best or 2
    repays = step.suits_winograd and min(step.channels, step.kernels) >= _WINOGRAD_CHANNELS
    return best if step.method is ConvolutionMethod.AUTO and repays else 0


def _method(step: Convolve) -> str:
    if step.method is ConvolutionMethod.GEMM or step.weights_per_item:
        return "gemm"
    has_planes = step.source_places.column == 1 and step.columns.stride == 1 and step.columns.outputs >= 24
    if step.is_depthwise and step.groups >= (_DEPTHWISE_PLANES if has_planes else _DIRECT_KERNELS):
        return "depthwise"
    is_narrow = step.kernels < _DIRECT_KERNELS and (has_planes or step.channels < _DIRECT_KERNELS)
    return "direct" if step.method is ConvolutionMethod.DIRECT or is_narrow else "gemm"


def _flattened(step: Convolve) -> Convolve:
    """Without a window, rows and items that follow each other are just more columns."""
    if any(slide != Slide.still(slide.size) for slide in (step.rows, step.columns)):
        return step
    both, columns = (step.source_places, step.target_places), step.columns.size
    if step.rows.size > 1 and any(places.row != columns * places.column for places in both):
        return step
    columns *= step.rows.size
    if not step.weights_per_item and all(places.item == columns * places.column for places in both):
        step, columns = replace(step, items=1), columns * step.items
    return replace(step, rows=Slide.still(1), columns=Slide.still(columns))


def _arguments(step: Convolve) -> Arguments:
    arguments: Arguments = {
        "items": step.items,
        "groups": step.groups,
        "channels": step.channels,
        "kernels": step.kernels,
        "rows": step.rows,
        "columns": step.columns,
        "weights_per_item": step.weights_per_item * step.weights.info.itemsize,
        "has_bias": int(step.bias is not None),
        **_operand("source", step.source, step.source_places),
        **_operand("weights", step.weights, step.weight_places),
        **_operand("target", step.target, step.target_places),
        **activating("activation", step.activation),
    }
    if (scaling := step.scaling) is None:
        return arguments | {"source_offset": 0, "target_offset": 0, "divisor": 1.0}
    return arguments | {
        "source_offset": scaling.source_offset,
        "target_offset": scaling.target_offset,
        "divisor": float(scaling.divisor),
        "weight_offsets": scaling.weight_offsets.tolist(),
        "factors": scaling.factors.tolist(),
    }


def _operand(name: str, value: Value, places: Places) -> Arguments:
    return {name: [count * value.info.itemsize for count in places], f"{name}_dtype": dtype_of(value)}
