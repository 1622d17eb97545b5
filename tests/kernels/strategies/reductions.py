import numpy as np
from hypothesis import strategies as st

from schemas import DataType, FFTDirection, ReductionOperation, Tensor
from schemas.data_type import ALL_INTEGERS, FLOATS, INTEGERS
from tests.kernels.strategies.fields import along_one_axis, axes_of, numbers
from tests.kernels.strategies.tensors import (
    generators,
    moderate,
    normal,
    outputs,
    real_types,
    shapes,
    tensors,
)


@st.composite
def reduce(draw):
    shape, operation = draw(shapes([1, 2, 3, 4])), draw(st.sampled_from(ReductionOperation))
    most = 1 if operation.startswith("ARG") else None
    axes = draw(st.lists(axes_of(shape), min_size=1, max_size=most, unique_by=lambda axis: axis % len(shape)))
    exact = [
        *INTEGERS,
        *[DataType.S64] * 2 * (operation != "MEAN"),
        *[DataType.BOOL] * operation.endswith(("MIN", "MAX")),
    ]
    x = draw(tensors(exact, shape) | moderate(draw(real_types), shape, []) | moderate(DataType.F32, shape))
    if operation == "PROD" and draw(st.booleans()):
        x = Tensor(
            draw(generators)
            .choice([-2, -1, 1, 1, 1, 1, 1, 3], shape)
            .astype(draw(st.sampled_from([np.int8, np.int64])))
        )
    elif operation == "PROD":  # Factors near 1, so that no order of them overflows.
        x = Tensor(
            (draw(generators).choice([-1, 1], shape) * draw(generators).uniform(0.97, 1.03, shape)).astype(np.float32)
        )
    descriptor = {"operation": operation, "axes": axes, "keep_dims": draw(st.booleans())}
    return {"input": x}, descriptor | ({} if most or x.data_type in exact else draw(outputs(x)))


@st.composite
def cumulative_sum(draw):
    shape = draw(shapes([1, 2, 3]))
    x = draw(tensors(ALL_INTEGERS, shape) | moderate(draw(st.sampled_from(FLOATS)), shape))
    fields = {"axis": axes_of(shape), "exclusive": st.booleans(), "reverse": st.booleans()}
    return {"input": x}, draw(st.fixed_dictionaries(fields))


@st.composite
def fft(draw):
    shape = draw(shapes([1, 2, 3]))
    axes = draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, max_size=2, unique=True))
    x = draw(normal((*shape, draw(st.integers(1, 2)))))
    return {"input": x}, {"axes": axes, "direction": draw(st.sampled_from(FFTDirection))}


REQUESTS = {
    "reduce": reduce(),
    "softmax": along_one_axis({"beta": numbers}),
    "cumulative_sum": cumulative_sum(),
    "fft": fft(),
}
