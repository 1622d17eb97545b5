from engine.backends.cpu.calls import record
from engine.backends.cpu.recording import Recording, dtype_of
from engine.primitives import Normalize


@record.register
def record_normalize(step: Normalize, recording: Recording) -> None:
    recording.call(
        "instance_norm_nhwc" if step.channels_last else "instance_norm_nchw",
        step.values,
        dtype=dtype_of(step.source),
        items=step.items,
        channels=step.channels,
        pixels=step.pixels,
        gamma_step=step.gamma.info.size > 1,
        beta_step=step.beta.info.size > 1,
        epsilon=step.epsilon,
    )
