from collections.abc import Sequence

import numpy as np

from engine.backends.cpu.recording import Arguments, Recording, dtype_of, record
from engine.numerics.correlation import factors, fits, reciprocal, sum_range
from engine.numerics.images import Plane, outside_code
from engine.primitives import Canny, Correlate, Magnitude, Phase, Rank, Threshold
from engine.primitives.filters import sobel, sobel_type
from schemas import DataType
from schemas.values import Array

_MARGIN = 64  # The bytes of the widest vector.


@record.register
def record_correlate(primitive: Correlate, recording: Recording) -> None:
    source = Plane.of(primitive.source.info)
    arguments: Arguments = {
        "source": source,
        "target": Plane.of(primitive.targets[0].info),
        "outside": outside_code(primitive.outside),
    }
    if primitive.kept:
        rows, columns = (kept.tolist() for kept in primitive.kept)
        if source.channels == 1 and (np.diff(columns) == 2).all():
            return recording.call("halve", primitive.values, kept_rows=rows, first=columns[0], **arguments)
        arguments |= {"kept_rows": rows, "kept_columns": columns}
    recording.call(
        "correlate",
        primitive.values,
        **arguments,
        **_filters(primitive.matrices, primitive.divisor, dtype_of(primitive.targets[0])),
    )


@record.register
def record_rank(primitive: Rank, recording: Recording) -> None:
    recording.call(
        "rank",
        primitive.values,
        source=Plane.of(primitive.source.info),
        function=primitive.function.value,
        side=primitive.side,
        elements=[row << 8 | column for row, column in primitive.elements],
        outside=outside_code(primitive.outside),
    )


@record.register
def record_threshold(primitive: Threshold, recording: Recording) -> None:
    values = primitive.low, primitive.high, primitive.inside, primitive.outside
    recording.call("threshold", primitive.values, size=primitive.target.info.size, low_high_inside_outside=values)


@record.register
def record_magnitude(primitive: Magnitude, recording: Recording) -> None:
    recording.call(
        "magnitude",
        primitive.values,
        size=primitive.x.info.size,
        dtype=dtype_of(primitive.x),
        variant=primitive.euclidean,
    )


@record.register
def record_phase(primitive: Phase, recording: Recording) -> None:
    recording.call(
        "phase", primitive.values, size=primitive.x.info.size, dtype=dtype_of(primitive.x), variant=primitive.folded
    )


@record.register
def record_canny(primitive: Canny, recording: Recording) -> None:
    source = Plane.of(primitive.source.info)
    marks = source._replace(offset=_MARGIN, stride=(source.width // _MARGIN + 3) * _MARGIN)
    recording.call(
        "canny",
        [*primitive.values, recording.schedule.temporary(DataType.U8, (marks.height, marks.stride))],
        source=source,
        marks=marks,
        area=primitive.area,
        outside=outside_code(primitive.outside),
        euclidean=primitive.euclidean,
        lower=float(primitive.lower),
        upper=float(primitive.upper),
        **sobel_filters(primitive.size),
    )


def sobel_filters(size: int) -> Arguments:
    return _filters(sobel(size), 1, sobel_type(size).dtype.name)


def _filters(matrices: Sequence[Array], divisor: int, dtype: str) -> Arguments:
    """What a Correlator takes. Its `column`, if any, is summed first, in 16 bits.

    `division` holds the sum's start, the divisor, and a multiplier and a shift that divide by it, or −1 for no shift.
    """
    arguments: Arguments = {"filters": len(matrices), "height": matrices[0].shape[0], "width": matrices[0].shape[1]}
    for index, matrix in enumerate(matrices):
        name, last, start = f"filter{index}", matrix, 0
        finish, multiplier, shift = _finish(matrix, divisor, dtype)
        if (
            (both := factors(matrix))
            and (fits(both[0], np.int16) or fits(both[0], np.uint16))
            and abs(both[1]).max() < 2**15
        ):
            column, last = both
            arguments[f"{name}_column"] = column.tolist()
            if finish == dtype and not fits(column, np.int16):
                start = int(last.sum()) << 15  # Wide sums take signed terms, so these come 2^15 too small.
        division = start, min(divisor, 2**30), multiplier, shift  # No sum reaches 2^30.
        arguments |= {name: last.ravel().tolist(), f"{name}_finish": finish, f"{name}_division": division}
    return arguments


def _finish(matrix: Array, divisor: int, dtype: str) -> tuple[str, int, int]:
    """How sums of 16 bits become results, or the results' type if the sums need 32 bits."""
    shift = divisor.bit_length() - 1 if divisor.bit_count() == 1 else -1
    if divisor == 1 and dtype != "int32" and fits(matrix, np.int16):
        return "WORDS" if dtype == "int16" else "SHIFTED", 0, 0
    if dtype == "uint8" and fits(matrix, np.uint16):
        if 0 < shift < 16:
            return "SHIFTED", 0, shift
        if found := reciprocal(divisor, sum_range(matrix)[1]):
            return "MULTIPLIED", *found
    # A shift rounds down, which shows only in a negative result.
    return dtype, 0, shift if dtype == "uint8" or divisor == 1 or matrix.min() >= 0 else -1
