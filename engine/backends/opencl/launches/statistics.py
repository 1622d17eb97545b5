from dataclasses import astuple

from engine.backends.opencl.launches.conversion import form, parameters
from engine.backends.opencl.moments import BATCH, MOMENTS_BYTES, parts_for
from engine.backends.opencl.recording import USUAL_WORK, Recording, divide_up, divisor, record, type_name
from engine.numerics.affine import Affine
from engine.primitives import ByteStatistics, Statistics
from schemas.data_type import FLOATS

_SMALL_BATCH = 4  # For values that take many instructions to read.

_GROUPS_PER_UNIT = 8
# A work item sums 16 values of each channel from a piece, and 32 bits hold the squares of 66,000.
_MOST_PIECES_PER_ITEM = 4096


@record.register
def record_statistics(primitive: Statistics, recording: Recording) -> None:
    info, window = primitive.source.info, primitive.window
    macros, batch, scale = form("SOURCE", info), BATCH, 1.0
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
    source = (primitive.source, *parameters(info, recording), first, divisor(width), stride, rows * width)
    parts = parts_for(recording, divide_up(rows * width, batch * measure.group), 1)
    partials = recording.scratch(MOMENTS_BYTES * parts)
    work = USUAL_WORK + 32 * rows * width // (parts * measure.group)
    recording.launch(measure, parts, *source, parts, partials, work=work)
    # Values of an extreme size are measured again by this one group, which takes as long as all the others did.
    recording.launch(settle, 1, *source, parts, partials, scale, primitive.mean, primitive.stddev, work=work * parts)


@record.register
def record_byte_statistics(primitive: ByteStatistics, recording: Recording) -> None:
    info, channels = primitive.source.info, primitive.channels
    flip = 128 if info.data_type.dtype.kind == "i" else 0
    add, settle = (
        recording.kernel("byte_statistics", name, CHANNELS=channels, FLIP=flip) for name in ("sum_bytes", "settle_sums")
    )
    first, rows, width, stride = astuple(primitive.window)
    per_row = divide_up(width, 48 if channels == 3 else 16)
    rounds = divide_up(rows * per_row, add.group)
    to_fill = recording.device.compute_units * _GROUPS_PER_UNIT
    parts = min(divide_up(rounds, 4), max(to_fill, divide_up(rounds, _MOST_PIECES_PER_ITEM)))
    partials = recording.scratch(16 * channels * parts)
    recording.launch(
        add,
        parts,
        primitive.source,
        first,
        rows,
        width,
        stride,
        divisor(per_row),
        parts,
        partials,
        work=USUAL_WORK * divide_up(rounds, parts),
    )
    affine = Affine.of(info)
    recording.launch(
        settle,
        len(primitive.wanted),
        *(partials, parts, primitive.wanted[0], rows * width // channels),
        *(affine.scales.item(), affine.offsets.item() + flip),
        *(primitive.mean, primitive.stddev, primitive.sum, primitive.sum_squared),
    )
