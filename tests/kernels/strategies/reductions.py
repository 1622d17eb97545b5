from hypothesis import strategies as st

from schemas import DataType, ReductionOperation
from schemas.data_type import INTEGERS
from tests.kernels.strategies.fields import along_one_axis, axes_of, numbers
from tests.kernels.strategies.tensors import (
    moderate,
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
    x = draw(tensors(INTEGERS, shape) | moderate(draw(real_types), shape, []) | moderate(DataType.F32, shape))
    descriptor = {"operation": operation, "axes": axes, "keep_dims": draw(st.booleans())}
    return {"input": x}, descriptor | ({} if most or x.data_type in INTEGERS else draw(outputs(x)))


REQUESTS = {
    "reduce": reduce(),
    "softmax": along_one_axis({"beta": numbers}),
}
