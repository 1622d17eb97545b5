from engine.backends.opencl.arguments import type_code
from engine.backends.opencl.recording import USUAL_WORK, Recording, divide_up, divisor, record
from engine.numerics.images import Plane
from engine.primitives import CountValues, Equalize, Extremes, Integrate, Rebin
from schemas import DataType

_GROUPS_PER_UNIT = 8
_MOST_BANDS = 32
_MOST_PIECES = 4096


@record.register
def record_count_values(primitive: CountValues, recording: Recording) -> None:
    plane, count = Plane.of(primitive.source.info), recording.kernel("tallies", "count_values")
    per_row = divide_up(plane.width, 8)
    groups = min(divide_up(plane.height * per_row, 4 * count.group), recording.device.compute_units * _GROUPS_PER_UNIT)
    recording.spread(recording.kernel("tallies", "clear_counts"), 256, primitive.counts)
    recording.launch(
        count,
        groups,
        *primitive.values,
        plane,
        divisor(per_row),
        groups,
        work=USUAL_WORK * divide_up(plane.height * per_row, groups * count.group),
    )


@record.register
def record_rebin(primitive: Rebin, recording: Recording) -> None:
    bins, firsts = len(primitive.firsts) - 1, recording.constant(primitive.firsts, DataType.S32)
    recording.spread(recording.kernel("tallies", "rebin"), bins, *primitive.values, firsts, bins)


@record.register
def record_equalize(primitive: Equalize, recording: Recording) -> None:
    recording.spread(recording.kernel("tallies", "equalize"), 256, *primitive.values)


@record.register
def record_integrate(primitive: Integrate, recording: Recording) -> None:
    plane = Plane.of(primitive.source.info)
    band = max(8, divide_up(plane.height, _MOST_BANDS))
    items = divide_up(plane.height, band) * plane.width
    bands = primitive.source, plane, divisor(plane.width), band, recording.scratch(4 * items)
    recording.spread(recording.kernel("tallies", "sum_bands"), items, *bands, work=16 * band)
    recording.spread(
        recording.kernel("tallies", "integrate_columns"),
        items,
        *bands,
        primitive.target,
        work=16 * (band + _MOST_BANDS),
    )
    across = recording.kernel("tallies", "integrate_rows")
    work = USUAL_WORK * divide_up(plane.width, 4 * across.group)
    recording.launch(across, plane.height, primitive.target, plane.width, work=work)


@record.register
def record_extremes(primitive: Extremes, recording: Recording) -> None:
    info = primitive.source.info
    piece = max(1024, divide_up(info.size, _MOST_PIECES))
    pieces = divide_up(info.size, piece)
    shared = primitive.source, type_code(primitive.source), info.size, piece, recording.scratch(16 * pieces)
    sweep = recording.kernel("extremes", "sweep_pieces")
    recording.launch(sweep, pieces, *shared, work=USUAL_WORK + 32 * piece // sweep.group)
    for side, (value, count, locations) in enumerate([primitive.least, primitive.greatest]):
        recording.spread(
            recording.kernel("extremes", "list_extremes"),
            pieces,
            *(*shared, side, info.shape[-2:], info.rank, locations.info.shape[1], value, count, locations),
            work=16 * (piece + pieces),
        )
