import numpy as np
from hypothesis import strategies as st

from schemas import ConvertPolicy, ElementwiseOperation, Tensor
from schemas.data_type import FLOATS, INTEGERS
from tests.kernels.strategies.fields import activations
from tests.kernels.strategies.tensors import (
    moderate,
    outputs,
    real_types,
    shapes,
    tensors,
)


@st.composite
def activation(draw):
    x = draw(moderate(draw(real_types), draw(shapes(range(4)))))
    return {"input": x}, draw(activations) | draw(outputs(x))


@st.composite
def elementwise(draw):
    shape, operation = draw(shapes(range(5))), draw(st.sampled_from(ElementwiseOperation))
    integers = operation not in ("DIV", "POWER") and draw(st.booleans())
    data_type = draw(st.sampled_from(INTEGERS)) if integers else draw(real_types)
    inputs = {}
    for name in "ab":
        own = [draw(st.sampled_from([size, size, 1])) for size in shape][draw(st.sampled_from([0, 0, 0, 1, 9])) :]
        inputs[name] = draw(tensors([data_type], tuple(own), []) if integers else moderate(data_type, tuple(own), []))
    if operation == "POWER" and data_type in FLOATS and draw(st.booleans()):
        inputs["b"] = Tensor(np.rint(inputs["b"].array).clip(-5, 5))
    policy = {"convert_policy": draw(st.sampled_from(ConvertPolicy))}
    return inputs, {"operation": operation} | (policy if integers else draw(outputs(inputs["a"])))


REQUESTS = {
    "activation": activation(),
    "elementwise": elementwise(),
}
