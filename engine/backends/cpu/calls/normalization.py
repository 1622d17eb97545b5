from engine.backends.cpu.recording import Recording, dtype_of, record
from engine.primitives import Normalize, NormalizeRows


@record.register
def record_normalize(primitive: Normalize, recording: Recording) -> None:
    recording.call(
        "instance_norm_nhwc" if primitive.channels_last else "instance_norm_nchw",
        primitive.values,
        dtype=dtype_of(primitive.source),
        items=primitive.items,
        channels=primitive.channels,
        pixels=primitive.pixels,
        gamma_step=primitive.gamma.info.size > 1,
        beta_step=primitive.beta.info.size > 1,
        epsilon=primitive.epsilon,
    )


@record.register
def record_normalize_rows(primitive: NormalizeRows, recording: Recording) -> None:
    recording.call(
        "layer_norm",
        primitive.values,
        rows=primitive.rows,
        length=primitive.length,
        epsilon=float(primitive.epsilon),
        subtracts_mean=primitive.subtracts_mean,
    )
