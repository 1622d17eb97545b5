import numpy as np
from hypothesis import strategies as st

from schemas import (
    BoxFormat,
    DataType,
    ScatterFunction,
    Tensor,
)
from schemas.data_type import FLOATS, INTEGERS, REAL
from tests.kernels.strategies.fields import axes_of
from tests.kernels.strategies.shapes import ALL
from tests.kernels.strategies.tensors import (
    alike,
    arrays,
    generators,
    lengths,
    normal,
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
def decode_boxes(draw):
    count, rng, batch = draw(lengths), draw(generators), draw(st.sampled_from([(), (1,)]))
    form, dtype = draw(st.sampled_from(BoxFormat)), draw(st.sampled_from([np.float32, np.float16]))
    boxes = rng.integers(0, 30, (*batch, count, draw(st.sampled_from([4, 7])))).astype(dtype)
    columns = draw(st.sampled_from([(), (1,), (3,), (20,)]))
    inputs = {"boxes": boxes, "scores": (rng.integers(0, 9, (*batch, count, *columns)) / 8).astype(dtype)}
    if np.prod(columns) == 1 and draw(st.booleans()):
        inputs["classes"] = rng.integers(0, 3, (*batch, count)).astype(
            draw(st.sampled_from([dtype, np.int32, np.int64]))
        )
    if form is BoxFormat.CENTER_LOG_SIZE:
        boxes[..., 2:] = rng.uniform(-1, 1, boxes[..., 2:].shape)
    if form is BoxFormat.CENTER_LOG_SIZE or (form is BoxFormat.CENTER_SIZE and draw(st.booleans())):
        inputs["anchors"] = np.float32(rng.integers(0, 9, (count, 2))[:, [0, 1, 0, 1]] + [0, 0, 2, 3])
    inputs |= draw(
        st.fixed_dictionaries(
            {},
            optional={
                "transform": st.just(np.float32([[1.7, 0, -3], [0, 0.6, 2]])),
                "size": st.just(np.float32([40, 25])),
            },
        )
    )
    in_shares = "size" in inputs and "transform" not in inputs
    optional = {
        "scale": st.just([0.3, 2]),
        "iou_threshold": st.sampled_from([0, 0.317, 1]),
        "max_output_size": st.sampled_from([1, 5]),
        "only_classes": st.sampled_from([[1], [0, 2]]),
    }
    return {name: Tensor(x) for name, x in inputs.items()}, {"box_format": form, "in_shares": in_shares} | draw(
        st.fixed_dictionaries({}, optional=optional)
    )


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
    if lists := draw(st.sampled_from([(), (), (3,), (2, 3), (0,)])):
        inputs["scores"] = rng.integers(0, 4, (*lists, count)).astype(np.float32)
        inputs["boxes"] = np.stack([boxes, boxes[::-1]]) if len(lists) == 2 else boxes
    elif draw(st.booleans()):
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


@st.composite
def coordinates(draw, shape, sizes):
    """A few lie outside."""
    reach = np.add(sizes, draw(st.integers(0, 1)))
    indices = np.array(draw(generators).integers(-reach, reach, shape), draw(st.sampled_from([np.int32, np.int64])))
    indices.flat[:1] = draw(st.sampled_from([0, -1, np.iinfo(indices.dtype).min]))
    return indices


counts = st.sampled_from([(), (0,), (7,), (2, 3), (90,)])


@st.composite
def gather_nd(draw):
    x = draw(tensors(ALL, draw(shapes([1, 2, 3, 4])), []))
    shared = draw(st.integers(0, len(x.shape) - 1))
    sizes = x.shape[shared : draw(st.integers(shared + 1, len(x.shape)))]
    indices = draw(coordinates((*x.shape[:shared], *(draw(counts) if shared < 2 else (2,)), len(sizes)), sizes))
    return {"input": x, "indices": indices}, {"batch_dims": shared}


@st.composite
def gather_elements(draw):
    x = draw(tensors(ALL, draw(shapes([1, 2, 3])), []))
    axis, shape = draw(axes_of(x.shape)), [draw(st.just(size) | st.integers(0, size)) for size in x.shape]
    shape[axis] = draw(st.integers(1, 20))
    return {"input": x, "indices": draw(coordinates(shape, x.shape[axis]))}, {"axis": axis}


@st.composite
def scatter_nd(draw):
    function = draw(st.just("UPDATE") | st.sampled_from(ScatterFunction))
    data_type = draw(st.sampled_from(ALL if function == "UPDATE" else [*FLOATS, *FLOATS, *INTEGERS, DataType.S64]))
    shape, count = draw(shapes([1, 2, 3])), draw(counts)
    width = draw(st.integers(1, len(shape)))
    if function != "UPDATE" and data_type in FLOATS:
        x, updates = (Tensor(draw(normal(own)).array.astype(data_type.dtype)) for own in (shape, count + shape[width:]))
    else:
        x = draw(tensors([data_type], shape, []))
        updates = draw(alike(x, count + shape[width:]))
    inputs = {"input": x, "indices": draw(coordinates((*count, width), shape[:width])), "updates": updates}
    return inputs, {"func": function, "zero_initialization": draw(st.booleans())}


@st.composite
def non_zero(draw):
    x = draw(tensors(ALL, draw(shapes([1, 2, 3]))))
    x.storage[draw(generators).random(x.storage.shape) < draw(st.sampled_from([0, 0.5, 0.99, 1]))] = 0
    return {"input": x}, {}


REQUESTS = {
    "top_k": top_k(),
    "decode_boxes": decode_boxes(),
    "non_max_suppression": non_max_suppression(),
    "gather": gather(),
    "gather_nd": gather_nd(),
    "gather_elements": gather_elements(),
    "scatter_nd": scatter_nd(),
    "non_zero": non_zero(),
}
