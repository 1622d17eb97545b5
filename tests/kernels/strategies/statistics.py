from hypothesis import strategies as st

from engine.operators.registry import OPERATORS
from tests.kernels.strategies.tensors import images, shapes, tensors


@st.composite
def mean_stddev(draw):
    x = draw(images() | tensors(OPERATORS["mean_stddev"].data_types, draw(shapes([0, 1, 2, 2, 3, 4]))))
    descriptor = {"stddev": draw(st.sampled_from([True, True, False]))}
    if (x.format or len(x.shape) == 2) and draw(st.booleans()):
        rows, columns = x.info.image_size
        width, height = draw(st.integers(1, columns)), draw(st.integers(1, rows))
        left, top = draw(st.integers(0, columns - width)), draw(st.integers(0, rows - height))
        descriptor["region"] = {"x": left, "y": top, "width": width, "height": height}
    return {"input": x}, descriptor


REQUESTS = {
    "mean_stddev": mean_stddev(),
}
