from hypothesis import strategies as st

from schemas import DataType
from tests.kernels.strategies.pictures import heights, of_grey
from tests.kernels.strategies.tensors import (
    lengths,
    tensors,
)


@st.composite
def min_max_location(draw):
    shape = (*draw(st.sampled_from([(), (), (3,)])), draw(heights | st.just(70)), draw(lengths))
    x = draw(tensors([DataType.U8, DataType.S16, DataType.F32], shape))
    return {"input": x}, {"max_locations": draw(st.sampled_from([0, 1, 5, 1024, 2**31 - 1]))}


REQUESTS = {
    "histogram": of_grey(
        {}, {"num_bins": st.integers(1, 700), "offset": st.integers(-50, 300), "range": st.integers(1, 400)}
    ),
    "equalize_histogram": of_grey({}),
    "integral_image": of_grey({}),
    "min_max_location": min_max_location(),
}
