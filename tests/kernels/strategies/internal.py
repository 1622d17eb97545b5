import numpy as np
from hypothesis import strategies as st

from schemas import DataType, Tensor
from tests.kernels.strategies.tensors import generators, lengths, moderate, shapes, small, tensors


@st.composite
def retag(draw):
    x = draw(tensors([DataType.U8, DataType.F16, DataType.F32, DataType.S64], draw(shapes([1, 2, 3])), []))
    return {"input": x}, {"data_type": f"U{8 * x.info.itemsize}", "shape": [x.info.size]}


@st.composite
def chain(draw):
    """Of stages that every back end rounds alike."""
    shape, stored = draw(shapes([1, 2, 3])), draw(st.sampled_from([DataType.F32, DataType.F16]))
    inputs, stages = {"x0": draw(moderate(draw(st.sampled_from([stored, DataType.QASYMM8])), shape, []))}, []
    for stage in draw(st.lists(st.sampled_from(["ADD", "SUB", "MUL", "RELU", "ABS"]), min_size=1, max_size=4)):
        if stage in ("RELU", "ABS"):
            stages.append({"function": stage})
        else:
            inputs[f"x{len(inputs)}"] = draw(moderate(stored, draw(st.sampled_from([shape, shape[-1:], ()])), []))
            stages.append(stage)
    return inputs, {"stages": stages, "output_data_type": stored}


@st.composite
def truncate(draw):
    rng, size, dtype = (
        draw(generators),
        draw(lengths),
        draw(st.sampled_from([np.int8, np.uint8, np.int16, np.int32, np.int64])),
    )
    operation, limits = draw(st.sampled_from(["DIV", "POWER"])), np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, size, dtype), rng.integers(max(limits.min, -3), 9, size, dtype)
    return {"a": Tensor(a), "b": Tensor(b)}, {"operation": operation, "convert_policy": "WRAP"}


@st.composite
def lookup(draw):
    x = draw(tensors([DataType.U8, DataType.S8], draw(shapes([1, 2, 4])), []))
    return {"input": x, "table": Tensor(draw(generators).integers(0, 256, 256, np.uint8))}, {}


@st.composite
def resample(draw):
    rng, shape = draw(generators), (draw(st.integers(1, 2)), draw(small), draw(lengths), draw(small))
    x = draw(moderate(draw(st.sampled_from([DataType.F32, DataType.F16, DataType.U8, DataType.S8])), shape, []))
    rows, columns = (np.sort(rng.uniform(0, size - 1, draw(st.integers(1, 40)))) for size in shape[1:3])
    if draw(st.booleans()):
        rows, columns = rows.round(), columns.round()
    filters = draw(st.sampled_from([{}, {}, {"filters": [(-0.75, 1, False), (None, 2.5, True)]}]))
    return {"input": x}, {"rows": rows.tolist(), "columns": columns.tolist()} | filters


@st.composite
def keep_rows(draw):
    return {"input": Tensor(draw(generators).integers(-2, 5, (draw(lengths), 3), np.int64))}, {}


REQUESTS = {
    "retag": retag(),
    "chain": chain(),
    "truncate": truncate(),
    "lookup": lookup(),
    "resample": resample(),
    "keep_rows": keep_rows(),
    "keep_columns": keep_rows(),
}
