"""The ways in which a device can run a layer, and the one that it takes."""

from engine.backends.opencl.device import Device
from engine.backends.opencl.launches.products.layer import PASS_TERMS, Layer
from engine.backends.opencl.programs import power_of_two_in
from engine.backends.opencl.recording import divide_up
from engine.backends.opencl.tuning import Choice
from schemas import ConvolutionMethod, DataType

SINGLY, DEPTHWISE, REGISTERS, TILED, WINOGRAD = "singly", "depthwise", "registers", "tiled", "winograd"
TILED_GROUP = 256
TILE = 64
"""The windows and output channels of the smallest tile in local memory."""

_PIXELS = (1, 2, 4)
_GROUPS = (32, 64, 128, 256)
_LANES = (1, 2, 4, 8, 16, 32, 64)
_LEAST_ABREAST = 4
_LEAST_OUTPUT_CHANNELS = 3
"""With fewer in a group, most of a tile would be idle."""
_WINOGRAD_CHANNELS = 64
_WINOGRAD_TILES = 32


def chosen(layer: Layer, device: Device) -> Choice:
    tuned = device.tuning.choices.get(layer.description)
    return tuned if tuned and tuned in candidates(layer, device) else by_profile(layer, device)


def candidates(layer: Layer, device: Device) -> list[Choice]:
    """All that the layer's descriptor and the device allow. The profile's comes first."""
    first = by_profile(layer, device)
    if layer.convolve.method is ConvolutionMethod.WINOGRAD or first.method == SINGLY:
        return [first]
    groups = [group for group in _GROUPS if group <= device.programs.most_group]
    if first.method == DEPTHWISE:
        others = [Choice(DEPTHWISE, pixels, group) for pixels in _PIXELS for group in groups]
    else:
        others = [
            Choice(REGISTERS, pixels, group, lanes)
            for pixels in _PIXELS
            for group in groups
            for lanes in _LANES
            if lanes <= _most_lanes(layer, device, pixels, group)
        ]
    if _may_tile(layer, device):
        others.append(Choice(TILED))
    if _may_winograd(layer):
        others += [Choice(WINOGRAD, side) for side in (2, 4)]
    return list(dict.fromkeys([first, *others]))


def by_profile(layer: Layer, device: Device) -> Choice:
    convolve, profile = layer.convolve, device.profile
    if convolve.method is ConvolutionMethod.WINOGRAD:
        return Choice(WINOGRAD, convolve.winograd_tile or 4)
    pixels = next((pixels for pixels in profile.pixels if pixels <= convolve.columns.outputs), profile.pixels[-1])
    if _unpacks_many_bytes(layer):
        pixels = min(pixels, profile.pixels_when_unpacking)
    if _suits_depthwise(layer):
        return Choice(DEPTHWISE, pixels, profile.group)
    if convolve.output_channels < _LEAST_OUTPUT_CHANNELS:
        return Choice(SINGLY)
    if _may_winograd(layer) and _repays_winograd(layer, device):
        return Choice(WINOGRAD, 4)
    large_tiles = layer.elements * convolve.groups * convolve.output_channels / (2 * TILE * TILE)
    if _may_tile(layer, device) and large_tiles >= profile.least_tiles_per_unit * device.compute_units:
        return Choice(TILED)
    to_fill = profile.items_per_unit * device.compute_units // layer.tiles(pixels)
    lanes = power_of_two_in(min(to_fill, _most_lanes(layer, device, pixels, profile.group)))
    return Choice(REGISTERS, pixels, profile.group, lanes)


def tiled_local_bytes(high: int, wide: int) -> int:
    """What convolve_tiled.cl takes: two sides, each 16 terms deep, of vectors."""
    return 2 * 16 * 16 * (16 * high + 1 + 16 * wide)


def _most_lanes(layer: Layer, device: Device, pixels: int, group: int) -> int:
    if 16 * pixels * device.programs.most_group > device.local_bytes:
        return 1
    return max(1, min(group // _LEAST_ABREAST, divide_up(layer.convolve.depth, layer.step) // 2))


def _unpacks_many_bytes(layer: Layer) -> bool:
    """Whether its weights are bytes that become floats in its loop, and have offsets or a wide window besides."""
    if layer.convolve.is_depthwise:
        return layer.weight_offsets is not None and layer.convolve.columns.taps > 3
    return layer.has_offsets and not layer.is_integer


def _suits_depthwise(layer: Layer) -> bool:
    """Its kernel sums a window in one pass."""
    convolve = layer.convolve
    has_fours = convolve.groups % 4 == 0 and layer.has_vectors_of(4)
    return convolve.is_depthwise and has_fours and convolve.depth <= PASS_TERMS


def _may_tile(layer: Layer, device: Device) -> bool:
    convolve = layer.convolve
    has_room = device.has_local_memory and device.local_bytes >= tiled_local_bytes(1, 1)
    is_f32 = layer.weight_offsets is None and not layer.is_half
    is_wide = convolve.output_channels >= TILE // 4 and convolve.method is not ConvolutionMethod.DIRECT
    return has_room and device.programs.most_group == TILED_GROUP and is_f32 and is_wide


def _may_winograd(layer: Layer) -> bool:
    """Its weights are F32 and four times as many, so narrow ones are left as they are."""
    convolve = layer.convolve
    is_f32 = convolve.weights.info.data_type is DataType.F32
    return convolve.method is ConvolutionMethod.AUTO and convolve.suits_winograd and is_f32


def _repays_winograd(layer: Layer, device: Device) -> bool:
    convolve = layer.convolve
    is_deep = min(convolve.channels, convolve.output_channels) >= _WINOGRAD_CHANNELS
    work = layer.elements * convolve.depth * convolve.output_channels
    return is_deep and convolve.tiles(4) >= _WINOGRAD_TILES and work >= device.profile.least_winograd_work
