import numpy as np
from hypothesis import strategies as st

from schemas import (
    ConvertPolicy,
    DataType,
    RoundingPolicy,
    Tensor,
)
from schemas.data_type import FLOATS, QUANTIZED
from tests.kernels.strategies.tensors import (
    generators,
    images,
    layouts,
    parameters,
    shapes,
    tensors,
)


@st.composite
def cast(draw):
    x = draw(tensors(list(DataType), draw(shapes(range(3)))))
    if x.data_type in (DataType.F32, DataType.F64) and draw(st.booleans()):
        # Every exponent, and values on either side of a tie in a narrower type.
        rng = draw(generators)
        digits = rng.integers(-4096, 4096, x.shape) + rng.choice([0, 2.0**-30, -(2.0**-30), 2.0**-13], x.shape)
        x = Tensor(np.ldexp(digits, rng.integers(-40, 60, x.shape)), data_type=x.data_type)
    target = draw(st.sampled_from([t for t in DataType if t not in QUANTIZED]))
    return {"input": x}, {"data_type": target, "convert_policy": draw(st.sampled_from(ConvertPolicy))}


@st.composite
def dequantize(draw):
    descriptor = {"data_type": draw(st.sampled_from(FLOATS))}
    if draw(st.integers(0, 4)):
        return {"input": draw(tensors(QUANTIZED, draw(shapes(range(5))), layout=draw(layouts)))}, descriptor
    x = draw(images() | tensors([DataType.U8], draw(shapes([1, 2, 4]))))
    return {"input": x, "min_max": draw(tensors([DataType.F32], (x.shape[0], 2)))}, descriptor


@st.composite
def quantize(draw):
    data_type = draw(st.sampled_from([*QUANTIZED, DataType.U8]))
    shape = draw(shapes(range(data_type is DataType.U8, 5)))
    x = draw(tensors(draw(st.sampled_from([FLOATS, FLOATS, QUANTIZED])), shape, layout=draw(layouts)))
    policy = draw(st.sampled_from(RoundingPolicy))
    return {"input": x}, {"data_type": data_type, "rounding_policy": policy, **draw(parameters(data_type, shape))}


REQUESTS = {
    "cast": cast(),
    "dequantize": dequantize(),
    "quantize": quantize(),
}
