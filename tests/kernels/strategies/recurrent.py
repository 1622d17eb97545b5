import numpy as np
from hypothesis import strategies as st

from engine.operators.registry import OPERATORS
from schemas import RecurrentDirection
from schemas.descriptors.recurrent import CELL_FUNCTIONS
from tests.kernels.strategies.fields import channel_counts
from tests.kernels.strategies.tensors import generators, normal, small


@st.composite
def layers(draw, operator, fields):
    """The state's weights are small, so that it forgets its roundings."""
    operator, direction = OPERATORS[operator], draw(st.sampled_from(RecurrentDirection))
    batch, steps, depth, units = draw(st.integers(1, 3)), draw(small), draw(channel_counts), draw(channel_counts)
    directions, rows, time_major = 1 + (direction == "BIDIRECTIONAL"), operator.gates * units, draw(st.booleans())
    inputs = {
        "input": draw(normal((steps, batch, depth) if time_major else (batch, steps, depth))),
        "weights": draw(normal((directions, rows, depth), 0.5 / depth**0.5)),
        "recurrent_weights": draw(normal((directions, rows, units), 0.3 / units**0.5)),
    }
    shapes = {"bias": (directions, rows), operator.terms: (directions, 3 * units)}
    for name in operator.optional_inputs:
        if name == "sequence_lengths" and draw(st.booleans()):
            inputs[name] = draw(generators).integers(-1, steps + 2, batch, np.int32)
        elif name != "sequence_lengths" and draw(st.booleans()):
            inputs[name] = draw(normal(shapes.get(name, (directions, batch, units)), 0.2))
    optional = {"activation": functions, "clip": st.just(0.5)} | fields
    return inputs, {"direction": direction, "time_major": time_major} | draw(
        st.fixed_dictionaries({}, optional=optional)
    )


functions = st.fixed_dictionaries({"function": st.sampled_from(CELL_FUNCTIONS)})
_LSTM = {
    "clipping_thres_cell": st.just(0.25),
    "hidden_state_scale": st.just(1e-3),
    "hidden_state_zero_point": st.just(-9),
}

REQUESTS = {
    "rnn": layers("rnn", {}),
    "gru": layers("gru", {"gate_activation": functions, "linear_before_reset": st.just(False)}),
    "lstm": layers("lstm", {"gate_activation": functions} | _LSTM),
}
