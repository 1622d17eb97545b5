from engine.backends.cpu.recording import Recording, activating, record
from engine.primitives import Recur
from schemas import RecurrentDirection


@record.register
def record_recur(primitive: Recur, recording: Recording) -> None:
    directions, batch, units = primitive.hidden.info.shape
    recording.call(
        "recur",
        primitive.values,
        kind=primitive.kind,
        directions=directions,
        batch=batch,
        units=units,
        gates=primitive.gates,
        steps=primitive.steps,
        strides=primitive.strides,
        reversed=primitive.how.direction is RecurrentDirection.REVERSE,
        limits=list(map(float, primitive.limits)),
        **activating("activation", primitive.how.activation),
        **activating("gate", primitive.gate_activation),
    )
