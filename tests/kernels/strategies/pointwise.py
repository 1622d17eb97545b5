import numpy as np
from hypothesis import strategies as st

from schemas import (
    BitwiseOperation,
    ComparisonOperation,
    ConvertPolicy,
    DataType,
    ElementwiseOperation,
    LogicalOperation,
    Tensor,
)
from schemas.data_type import ALL_INTEGERS, FLOATS, REAL
from tests.kernels.strategies.fields import activations
from tests.kernels.strategies.tensors import (
    alike,
    generators,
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
    data_type = draw(st.sampled_from(ALL_INTEGERS)) if integers else draw(real_types)
    if integers and operation in ("ADD", "MUL", "MIN", "MAX") and not draw(st.integers(0, 5)):
        data_type = DataType.BOOL
    inputs = {}
    for name in "ab":
        own = [draw(st.sampled_from([size, size, 1])) for size in shape][draw(st.sampled_from([0, 0, 0, 1, 9])) :]
        inputs[name] = draw(tensors([data_type], tuple(own), []) if integers else moderate(data_type, tuple(own), []))
    if operation == "POWER" and data_type in FLOATS and draw(st.booleans()):
        inputs["b"] = Tensor(np.rint(inputs["b"].array).clip(-5, 5))
    policy = {"convert_policy": draw(st.sampled_from(ConvertPolicy))}
    return inputs, {"operation": operation} | (policy if integers else draw(outputs(inputs["a"])))


@st.composite
def operands(draw, data_types, shape):
    own = [draw(st.sampled_from([size, size, 1])) for size in shape][draw(st.sampled_from([0, 0, 0, 1, 9])) :]
    return draw(tensors(data_types, tuple(own), []))


@st.composite
def logic(draw, operations, data_types):
    shape, operation, data_type = (
        draw(shapes(range(4))),
        draw(st.sampled_from(operations)),
        draw(st.sampled_from(data_types)),
    )
    inputs = {
        name: draw(operands([data_type], shape)) for name in ("a" if operation in ("NOT", "IS_NAN", "IS_INF") else "ab")
    }
    if operation.endswith("SHIFT"):
        inputs["b"] = Tensor(
            draw(generators).integers(-1, 8 * inputs["b"].info.itemsize + 2, inputs["b"].shape).astype(data_type.dtype)
        )
    elif "b" in inputs and inputs["a"].shape == inputs["b"].shape and draw(st.booleans()):
        inputs["b"].array.flat[::2] = inputs["a"].array.flat[::2]
    return inputs, {"operation": operation}


@st.composite
def select(draw):
    shape = draw(shapes(range(4)))
    x = draw(operands(list(DataType), shape))
    y = draw(alike(x, draw(st.sampled_from([shape, shape[-1:], ()]))))
    return {"condition": draw(operands([DataType.BOOL, DataType.U8], shape)), "x": x, "y": y}, {}


REQUESTS = {
    "activation": activation(),
    "elementwise": elementwise(),
    "comparison": logic(ComparisonOperation, [DataType.F32] * 3 + [*REAL, *ALL_INTEGERS, DataType.BOOL]),
    "logical": logic(LogicalOperation, [DataType.BOOL, DataType.U8]),
    "bitwise": logic(BitwiseOperation, ALL_INTEGERS),
    "select": select(),
}
