from dataclasses import astuple

from engine.affine import Affine
from engine.opencl.launches import record
from engine.opencl.recording import Recording, divide_up, divisor
from engine.primitives import ByteStatistics

_GROUPS_PER_UNIT = 8
# A work item sums 16 values of each channel from a piece, and 32 bits hold the squares of 66,000.
_MOST_PIECES_PER_ITEM = 4096


@record.register
def _(step: ByteStatistics, recording: Recording) -> None:
    info, channels = step.source.info, step.channels
    flip = 128 * (info.data_type.dtype.kind == "i")
    add, settle = (
        recording.kernel("byte_statistics", name, CHANNELS=channels, FLIP=flip) for name in ("sum_bytes", "settle_sums")
    )
    first, rows, width, stride = astuple(step.window)
    per_row = divide_up(width, 48 if channels == 3 else 16)
    rounds = divide_up(rows * per_row, add.group)
    to_fill = recording.device.compute_units * _GROUPS_PER_UNIT
    parts = min(divide_up(rounds, 4), max(to_fill, divide_up(rounds, _MOST_PIECES_PER_ITEM)))
    partials = recording.scratch(16 * channels * parts)
    recording.launch(add, parts, step.source, first, rows, width, stride, divisor(per_row), parts, partials)
    affine = Affine.of(info)
    recording.launch(
        settle,
        len(step.wanted),
        *(partials, parts, step.wanted[0], rows * width // channels),
        *(affine.scales.item(), affine.offsets.item() + flip),
        *(step.mean, step.stddev, step.sum, step.sum_squared),
    )
