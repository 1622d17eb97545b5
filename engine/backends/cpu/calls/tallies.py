from engine.backends.cpu.calls import record
from engine.backends.cpu.recording import Recording, dtype_of
from engine.numerics.images import Plane
from engine.primitives import CountValues, Equalize, Extremes, Integrate, Rebin
from schemas import DataType

_BAND_PIXELS = 256 << 10
_PIECE_BYTES = 63 * 256  # A byte holds the count of each lane.


@record.register
def record_count_values(step: CountValues, recording: Recording) -> None:
    recording.call("count_values", step.values, source=Plane.of(step.source.info))


@record.register
def record_rebin(step: Rebin, recording: Recording) -> None:
    recording.call("rebin", step.values, firsts=step.firsts.tolist())


@record.register
def record_equalize(step: Equalize, recording: Recording) -> None:
    recording.call("equalize", step.values)


@record.register
def record_integrate(step: Integrate, recording: Recording) -> None:
    source = Plane.of(step.source.info)
    band, stride = (_BAND_PIXELS // source.width // 16 + 1) * 16, (source.width // 64 + 1) * 64
    above = recording.schedule.temporary(DataType.U32, (-(-source.height // band), stride))
    recording.call("integral", [*step.values, above], source=source, band=band, stride=stride)


@record.register
def record_extremes(step: Extremes, recording: Recording) -> None:
    source = step.source.info
    piece = _PIECE_BYTES // source.itemsize
    recording.call(
        "extremes",
        [*step.values, recording.schedule.temporary(DataType.U32, (-(-source.size // piece), 4))],
        dtype=dtype_of(step.source),
        size=source.size,
        shape=source.shape,
        piece=piece,
        capacity=step.least[2].info.shape[1],
    )
