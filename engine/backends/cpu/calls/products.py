from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from engine.backends.cpu.micro_kernels import WIDENED, MicroKernels
from engine.backends.cpu.recording import (
    DIRECT_OUTPUT_CHANNELS,
    WINOGRAD_CHANNELS,
    Arguments,
    Recording,
    activating,
    dtype_of,
    record,
)
from engine.numerics.affine import Affine
from engine.primitives import Attend, Convolve, Copy, Slide, Strides, Value
from engine.primitives.bands import Banded
from engine.primitives.views import View
from schemas import ActivationFunction, ActivationLayerInfo, ConvolutionMethod, DataType

_WINOGRAD_TILES = 12
"""With fewer tiles, reading the larger weights costs more than Winograd's method saves."""
_DEPTHWISE_PLANES = 16
"""These many repay turning planes into pixels and back."""
_FEW_ROWS, _LONG_ROW = 2, 128
"""With no more rows, and no shorter ones, widening each weight as it is used costs less than reading it widened."""

_ONE_PIXEL = Strides(start=0, item=0, row=0, column=0, channel=1)
_NO_ACTIVATION = ActivationLayerInfo(function=ActivationFunction.IDENTITY)


class _Kernel(NamedTuple):
    name: str
    suits: Callable[[Convolve], bool]
    tile: int = 0
    """The side of a Winograd tile."""


def _winograd_tile(convolve: Convolve) -> int:
    """The side of the Winograd tile to use, or 0 for another method."""
    best = next((side for side in (4, 2) if convolve.tiles(side) >= _WINOGRAD_TILES), 0)
    if convolve.method is ConvolutionMethod.WINOGRAD:
        return convolve.winograd_tile or best or 2
    repays = convolve.suits_winograd and min(convolve.channels, convolve.output_channels) >= WINOGRAD_CHANNELS
    return best if convolve.method is ConvolutionMethod.AUTO and repays else 0


def _has_planes(convolve: Convolve) -> bool:
    """Whether each channel's rows are contiguous, and long enough to fill vectors."""
    return convolve.source_strides.column == 1 and convolve.columns.stride == 1 and convolve.columns.outputs >= 24


def _needs_gemm(convolve: Convolve) -> bool:
    return convolve.method is ConvolutionMethod.GEMM or convolve.weights_per_item > 0


def _suits_depthwise(convolve: Convolve) -> bool:
    least_groups = _DEPTHWISE_PLANES if _has_planes(convolve) else DIRECT_OUTPUT_CHANNELS
    return convolve.is_depthwise and convolve.groups >= least_groups


def _suits_direct(convolve: Convolve) -> bool:
    if convolve.method is ConvolutionMethod.DIRECT:
        return True
    is_narrow = convolve.output_channels < DIRECT_OUTPUT_CHANNELS
    return is_narrow and (_has_planes(convolve) or convolve.channels < DIRECT_OUTPUT_CHANNELS)


_KERNELS = [
    _Kernel("convolve_winograd", lambda convolve: _winograd_tile(convolve) == 4, tile=4),
    _Kernel("convolve_winograd", lambda convolve: _winograd_tile(convolve) == 2, tile=2),
    _Kernel("convolve_gemm", _needs_gemm),
    _Kernel("convolve_depthwise", _suits_depthwise),
    _Kernel("convolve_direct", _suits_direct),
    _Kernel("convolve_gemm", lambda convolve: True),
]
"""The first that suits is taken."""


@record.register
def record_convolve(primitive: Convolve, recording: Recording) -> None:
    convolve = _with_repeated_channels(primitive, recording).flattened()
    if stored := _byte_weights(convolve, recording):
        affine = Affine.of(stored.info)
        buffers = [convolve.source, stored, convolve.target, *filter(None, [convolve.bias, convolve.addend])]
        scales: Arguments = {"weight_scales": affine.scales.tolist(), "weight_offsets": affine.offsets.tolist()}
        arguments = _arguments(replace(convolve, weights=stored)) | scales
        return recording.call(
            "convolve_byte_weights", buffers, threads=recording.threads, multiplier="f32", **arguments
        )
    _prepared(convolve, recording)(convolve)


@record.register
def record_banded(primitive: Banded, recording: Recording) -> None:
    layers, last = primitive.layers, len(primitive.layers) - 1
    calls = [_prepared(layer.flattened(), recording) for layer in layers]
    maps = [layers[0].source]
    for index, layer in enumerate(layers[1:], 1):
        rows = max(len(band[index].elements) for band in primitive.bands)
        data_type = DataType.of(layer.source.info.data_type.dtype)
        maps.append(recording.schedule.temporary(data_type, (rows, layer.source_strides.row)))
    maps.append(layers[last].target)

    for number, band in enumerate(primitive.bands):
        first_rows = [0, *(turn.elements.start for turn in band[1:]), 0]
        for index, turn in enumerate(band):
            source, target = maps[index : index + 2]
            if number and index < last:
                held, room = primitive.bands[number - 1][index + 1].elements, View.of(target)
                for row in range(first_rows[index + 1], held.stop):  # One by one, since the two spans may overlap.
                    old, new = (
                        room.sliced(0, range(at, at + 1)) for at in (row - held.start, row - first_rows[index + 1])
                    )
                    record(Copy(target, target, old.move_to(new)), recording)
            part = primitive.part(index, turn, *first_rows[index : index + 2])
            calls[index](replace(part, source=source, target=target).flattened())


def _prepared(convolve: Convolve, recording: Recording) -> Callable[[Convolve], None]:
    """Packs its weights. Returns what records it, or any part of it."""
    kernel = next(kernel for kernel in _KERNELS if kernel.suits(convolve))
    how: Arguments = {"tile": kernel.tile, "multiplier": _multiplier(kernel, convolve, recording.micro_kernels)}
    packing = _arguments(_one_window(convolve)) | how | {"packs": 1, "threads": 1}
    nbytes = recording.library.result_bytes(kernel.name, packing)
    packed = recording.schedule.temporary(DataType.U32, [-(-nbytes // 4)], convolve.weights)
    recording.call(kernel.name, [convolve.weights, packed], **packing)
    if cores := recording.micro_kernels.in_order_cores:
        how["in_order_cores"] = cores

    def call(part: Convolve) -> None:
        buffers = [part.source, packed, part.target, *filter(None, [part.bias, part.addend])]
        recording.call(kernel.name, buffers, threads=recording.threads, **how, **_arguments(part))

    return call


def _byte_weights(convolve: Convolve, recording: Recording) -> Value | None:
    """The bytes that its weights were widened from, if it is a product of a few rows with each of their rows."""
    stored, depth = recording.narrow_forms.get(recording.schedule.storage(convolve.weights)), convolve.channels
    if not stored or stored.info.itemsize > 1 or convolve.method is not ConvolutionMethod.AUTO:
        return None
    rows, columns, weights = convolve.rows, convolve.columns, convolve.weight_strides
    is_matrix = (convolve.items, convolve.groups, rows, columns) == (1, 1, Slide.still(1), Slide.still(columns.size))
    has_rows = (weights.start, weights.item, weights.channel, convolve.source_strides.channel) == (0, depth, 1, 1)
    has_own_scales = stored.info.shape[:1] == (convolve.output_channels,) and not stored.info.quantization_axis
    is_worth_it = columns.size <= _FEW_ROWS and depth >= _LONG_ROW and dtype_of(convolve.source) == "float32"
    return stored if is_matrix and has_rows and has_own_scales and is_worth_it else None


def _with_repeated_channels(convolve: Convolve, recording: Recording) -> Convolve:
    """A few filters for each channel are one for each of as many copies, which the depthwise kernel takes."""
    copies, strides = convolve.output_channels, convolve.source_strides
    is_multiplied = convolve.channels == 1 and 1 < copies < DIRECT_OUTPUT_CHANNELS <= convolve.groups
    if not is_multiplied or strides.channel != 1 or convolve.method is not ConvolutionMethod.AUTO:
        return convolve
    shape, itemsize = (
        (convolve.items, convolve.rows.size, convolve.columns.size, convolve.groups),
        convolve.source.info.itemsize,
    )
    source = View(
        convolve.source,
        (*shape, copies),
        tuple(itemsize * count for count in (*strides[1:], 0)),
        itemsize * strides.start,
    )
    repeated = recording.schedule.temporary(
        DataType.of(convolve.source.info.data_type.dtype), (*shape[:3], shape[3] * copies)
    )
    record(Copy(convolve.source, repeated, source.move_to(View.reshaped(repeated, source.shape))), recording)
    own = (count // itemsize for count in View.of(repeated).strides)
    return replace(
        convolve, source=repeated, source_strides=Strides(0, *own), groups=shape[3] * copies, output_channels=1
    )


def _multiplier(kernel: _Kernel, convolve: Convolve, micro_kernels: MicroKernels) -> str:
    if convolve.scaling is None:
        return micro_kernels.multipliers["F16" if convolve.weights.info.data_type is DataType.F16 else "F32"]
    if kernel.name == "convolve_direct":
        return WIDENED
    if kernel.name == "convolve_depthwise" and not (micro_kernels.has_byte_lanes and _suits_byte_lanes(convolve)):
        return WIDENED
    return micro_kernels.multipliers["int8"]


def _suits_byte_lanes(convolve: Convolve) -> bool:
    """Whether it has one of the usual windows, and weights that have no offset once they are signed."""
    rows, columns, scaling = convolve.rows, convolve.columns, convolve.scaling
    if scaling is None or rows.taps != columns.taps or columns.taps not in (3, 5):
        return False
    after = (columns.outputs - 1) * columns.stride + columns.taps - columns.before - columns.size
    if columns.stride > 2 or columns.dilation > 1 or max(columns.before, after) > columns.taps // 2:
        return False
    middle = 128 if dtype_of(convolve.weights) == "uint8" else 0
    return bool((scaling.weight_offsets == middle).all())


def _one_window(convolve: Convolve) -> Convolve:
    """With only what decides how its weights are packed, so that plans for all sizes share them."""
    rows, columns = (
        Slide((slide.taps - 1) * slide.dilation + 1, 1, slide.taps, dilation=slide.dilation)
        for slide in (convolve.rows, convolve.columns)
    )
    return replace(
        convolve,
        items=convolve.items if convolve.weights_per_item else 1,
        rows=rows,
        columns=columns,
        source_strides=_ONE_PIXEL,
        target_strides=_ONE_PIXEL,
        bias=None,
        addend=None,
        activation=_NO_ACTIVATION,
    )


def _arguments(convolve: Convolve) -> Arguments:
    arguments: Arguments = {
        "items": convolve.items,
        "groups": convolve.groups,
        "channels": convolve.channels,
        "output_channels": convolve.output_channels,
        "rows": convolve.rows,
        "columns": convolve.columns,
        "weights_per_item": convolve.weights_per_item * convolve.weights.info.itemsize,
        "has_bias": int(convolve.bias is not None),
        **_operand("source", convolve.source, convolve.source_strides),
        **_operand("weights", convolve.weights, convolve.weight_strides),
        **_operand("target", convolve.target, convolve.target_strides),
        **activating("activation", convolve.activation),
    }
    if convolve.addend:
        arguments |= _operand("addend", convolve.addend, convolve.addend_strides) | {
            "bounds": list(map(float, convolve.bounds))
        }
    if (scaling := convolve.scaling) is None:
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


@record.register
def record_attend(primitive: Attend, recording: Recording) -> None:
    arguments: Arguments = {"has_mask": int(primitive.mask is not None), "is_safe": int(primitive.is_safe)}
    for name in "items", "heads", "key_heads", "queries", "keys", "depth", "value_depth", "scale", "reach":
        arguments[name] = getattr(primitive, name)
    for name in "query", "key", "value", "target", "mask":
        arguments[name] = [4 * count for count in getattr(primitive, f"{name}_strides")]
    if cores := recording.micro_kernels.in_order_cores:
        arguments["in_order_cores"] = cores
    packed = recording.schedule.temporary(DataType.F32, [recording.library.result_bytes("attend", arguments) // 4])
    buffers = [primitive.query, primitive.key, primitive.value, primitive.target, packed]
    recording.call("attend", [*buffers, *filter(None, [primitive.mask])], **arguments)
