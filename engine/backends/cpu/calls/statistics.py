from dataclasses import asdict

from engine.backends.cpu.calls import record
from engine.backends.cpu.recording import Recording, dtype_of, reading
from engine.numerics.affine import Affine
from engine.primitives import ByteStatistics, Statistics
from schemas import DataType


@record.register
def record_statistics(step: Statistics, recording: Recording) -> None:
    source = step.source.info
    if source.quantization_axis is not None or source.data_type is DataType.F16:
        arguments = reading("input", source) | {"scale": 1.0}
    else:
        arguments = {"dtype": dtype_of(step.source), "scale": Affine.of(source).scales.item()}
    recording.call("statistics", step.values, **arguments, **asdict(step.window))


@record.register
def record_byte_statistics(step: ByteStatistics, recording: Recording) -> None:
    affine = Affine.of(step.source.info)
    recording.call(
        "byte_statistics",
        step.values,
        dtype=dtype_of(step.source),
        channels=step.channels,
        wanted=step.wanted,
        scale=affine.scales.item(),
        offset=float(affine.offsets.item()),
        **asdict(step.window),
    )
