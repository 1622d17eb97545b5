from engine.backends.cpu.recording import Recording, dtype_of, record
from engine.numerics.images import Plane
from engine.primitives import CountValues, Equalize, Extremes, Integrate, Rebin
from schemas import DataType

_BAND_PIXELS = 256 << 10
_PIECE_BYTES = 63 * 256  # A byte holds the count of each lane.


@record.register
def record_count_values(primitive: CountValues, recording: Recording) -> None:
    recording.call("count_values", primitive.values, source=Plane.of(primitive.source.info))


@record.register
def record_rebin(primitive: Rebin, recording: Recording) -> None:
    recording.call("rebin", primitive.values, firsts=primitive.firsts.tolist())


@record.register
def record_equalize(primitive: Equalize, recording: Recording) -> None:
    recording.call("equalize", primitive.values)


@record.register
def record_integrate(primitive: Integrate, recording: Recording) -> None:
    source = Plane.of(primitive.source.info)
    band, stride = (_BAND_PIXELS // source.width // 16 + 1) * 16, (source.width // 64 + 1) * 64
    above = recording.schedule.temporary(DataType.U32, (-(-source.height // band), stride))
    recording.call("integral", [*primitive.values, above], source=source, band=band, stride=stride)


@record.register
def record_extremes(primitive: Extremes, recording: Recording) -> None:
    source = primitive.source.info
    piece = _PIECE_BYTES // source.itemsize
    recording.call(
        "extremes",
        [*primitive.values, recording.schedule.temporary(DataType.U32, (-(-source.size // piece), 4))],
        dtype=dtype_of(primitive.source),
        size=source.size,
        shape=source.shape,
        piece=piece,
        capacity=primitive.least[2].info.shape[1],
    )
