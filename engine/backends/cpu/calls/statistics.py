from dataclasses import asdict

from engine.backends.cpu.recording import Recording, dtype_of, reading, record
from engine.numerics.affine import Affine
from engine.primitives import ByteStatistics, Statistics
from schemas import DataType


@record.register
def record_statistics(primitive: Statistics, recording: Recording) -> None:
    source = primitive.source.info
    if source.quantization_axis is not None or source.data_type is DataType.F16:
        arguments = reading("input", source) | {"scale": 1.0}
    else:
        arguments = {"dtype": dtype_of(primitive.source), "scale": Affine.of(source).scales.item()}
    recording.call("statistics", primitive.values, **arguments, **asdict(primitive.window))


@record.register
def record_byte_statistics(primitive: ByteStatistics, recording: Recording) -> None:
    affine = Affine.of(primitive.source.info)
    recording.call(
        "byte_statistics",
        primitive.values,
        dtype=dtype_of(primitive.source),
        channels=primitive.channels,
        wanted=primitive.wanted,
        scale=affine.scales.item(),
        offset=float(affine.offsets.item()),
        **asdict(primitive.window),
    )
