import numpy as np
from hypothesis import strategies as st

from schemas import (
    DataType,
    Tensor,
)
from schemas.data_type import FLOATS, INTEGERS, REAL
from tests.kernels.strategies.fields import axes_of
from tests.kernels.strategies.shapes import ALL
from tests.kernels.strategies.tensors import (
    arrays,
    generators,
    lengths,
    shapes,
    tensors,
)


@st.composite
def top_k(draw):
    shape = draw(shapes([1, 2, 3]))
    axis = draw(axes_of(shape))
    k = draw(st.integers(1, min(shape[axis], draw(st.sampled_from([3, 1000])))))
    return {"input": draw(tensors(REAL + INTEGERS, shape, []))}, {"k": k, "axis": axis}


@st.composite
def non_max_suppression(draw):
    count, rng = draw(st.just(0) | lengths), draw(generators)
    corners = rng.integers(0, draw(st.sampled_from([10, 100])), (count, 2))
    boxes = np.hstack([corners, corners + rng.integers(-1, 20, (count, 2))]).astype(np.float32)
    boxes.flat[: draw(st.integers(0, 1))] = np.nan
    inputs = {
        "boxes": Tensor(boxes, data_type=draw(st.sampled_from(FLOATS))),
        "scores": draw(arrays(DataType.F32, (count,)) | st.just(rng.integers(0, 4, count).astype(np.float16))),
    }
    if draw(st.booleans()):
        inputs["classes"] = rng.integers(0, 3, count, np.int32)
    return inputs, {
        "iou_threshold": draw(st.sampled_from([0, 0.25, 1 / 3, 0.5, 1])),
        "score_threshold": draw(st.sampled_from([-1000, 0, 1])),
        "max_output_size": draw(st.sampled_from([0, 1, 20, 1000])),
    }


@st.composite
def gather(draw):
    x = draw(tensors(ALL, draw(shapes([1, 2, 3])), []))
    axis = draw(st.integers(-len(x.shape), len(x.shape) - 1))
    shape, reach = draw(st.sampled_from([(), (0,), (7,), (2, 3)])), x.shape[axis] + 2
    indices = np.array(draw(generators).integers(-reach, reach, shape), draw(st.sampled_from([np.int32, np.int64])))
    indices.flat[:1] = draw(st.sampled_from([0, -1, np.iinfo(indices.dtype).min]))
    return {"input": x, "indices": indices}, {"axis": axis}


REQUESTS = {
    "top_k": top_k(),
    "non_max_suppression": non_max_suppression(),
    "gather": gather(),
}
