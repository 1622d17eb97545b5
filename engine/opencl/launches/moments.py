from dataclasses import astuple

from engine.affine import Affine
from engine.opencl.launches import record
from engine.opencl.launches.convert import VECTORS_PER_ITEM, form, parameters
from engine.opencl.programs import Kernel
from engine.opencl.recording import Argument, Recording, divide_up, divisor, type_name
from engine.primitives import Normalize, Statistics
from schemas.data_type import FLOATS

_BATCH = 16
_SMALL_BATCH = 4  # For values that take many instructions to read.
_MOMENTS_BYTES = 16
_GROUPS_PER_UNIT = 16
_MOST_COLUMNS = 64


@record.register
def _(step: Normalize, recording: Recording) -> None:
    measure, settle, apply = (
        recording.kernel("normalize", name, EACH=VECTORS_PER_ITEM, BATCH=_BATCH, **form("SOURCE", step.source.info))
        for name in ("measure_parts", "find_terms", "apply_terms")
    )
    # An item is a matrix with a row per pixel. With channels first, each plane is an item of one column.
    width = step.channels if step.channels_last else 1
    columns = step.items * step.channels
    matrix = (step.source, columns, width, step.pixels)

    batches = divide_up(step.pixels, _BATCH)
    abreast, lanes = _team(measure, width, batches)
    strips = divide_up(columns, abreast)
    parts = _parts(recording, divide_up(batches, lanes), strips)
    if parts > 1:
        partials = recording.scratch(_MOMENTS_BYTES * columns * parts)
        recording.launch(measure, strips * parts, *matrix, abreast, lanes, parts, partials)
        abreast, lanes = _team(settle, 1, parts)
        measured: tuple[Argument, ...] = abreast, lanes, parts, partials
    else:
        abreast, lanes = _team(settle, width, batches)
        measured = abreast, lanes, 0, None

    padded = 4 * divide_up(columns, 4)
    terms = recording.scratch(3 * 4 * padded)
    operands = (step.gamma, int(step.gamma.info.size > 1), step.beta, int(step.beta.info.size > 1), step.channels)
    recording.launch(settle, divide_up(columns, abreast), *matrix, *measured, *operands, step.epsilon, terms, padded)

    size = step.source.info.size
    places = divisor(width * step.pixels), divisor(width)
    recording.spread(
        apply, divide_up(size, 4 * VECTORS_PER_ITEM), step.source, step.target, size, *places, terms, padded
    )


@record.register
def _(step: Statistics, recording: Recording) -> None:
    info, window = step.source.info, step.window
    macros, batch, scale = form("SOURCE", info), _BATCH, 1.0
    if info.quantization_axis is not None:
        batch = _SMALL_BATCH
    elif info.data_type not in FLOATS:  # Stored values are measured as they are, and scaled at the end.
        macros["SOURCE_FORM"], scale = "PLAIN", Affine.of(info).scales.item()
        if info.itemsize >= 4:
            macros, batch = {"SOURCE_FORM": "WIDE", f"IS_{type_name(info)}": "1"}, _SMALL_BATCH
    measure, settle = (
        recording.kernel("statistics", name, BATCH=batch, **macros) for name in ("measure_window", "settle_window")
    )
    first, rows, width, stride = astuple(window)
    source = (step.source, *parameters(info, recording), first, divisor(width), stride, rows * width)
    parts = _parts(recording, divide_up(rows * width, batch * measure.group), 1)
    partials = recording.scratch(_MOMENTS_BYTES * parts)
    recording.launch(measure, parts, *source, parts, partials)
    recording.launch(settle, 1, *source, parts, partials, scale, step.mean, step.stddev)


def _team(kernel: Kernel, width: int, batches: int) -> tuple[int, int]:
    """How a group is split: so many columns side by side, each with so many lanes going down it."""
    lanes = kernel.group // min(width, _MOST_COLUMNS, kernel.group)
    lanes = min(1 << lanes.bit_length() - 1, 1 << (batches - 1).bit_length())
    abreast = kernel.group // lanes
    return (abreast // width * width if abreast >= width else abreast), lanes


def _parts(recording: Recording, rounds: int, strips: int) -> int:
    """Into how many parts to cut a column: enough to fill the device, and to keep each sum in F32 short."""
    units = recording.device.compute_units
    to_fill = 1 if strips >= 3 * units or rounds <= 2 else divide_up(units * _GROUPS_PER_UNIT, strips)
    return min(rounds, max(to_fill, divide_up(rounds, 64)))
