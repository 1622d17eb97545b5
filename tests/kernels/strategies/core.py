import math

import numpy as np
from hypothesis import strategies as st

from engine.registry import OPERATORS
from schemas import DataType, RoundingPolicy, Tensor
from schemas.data_type import FLOATS, QUANTIZED
from tests.kernels.strategies.tensors import generators, images, layouts, lengths, parameters, shapes, small, tensors


@st.composite
def instance_normalization(draw):
    shape, layout = draw(shapes([3, 4, 5])), draw(layouts)
    inputs = {"input": draw(tensors(FLOATS, shape, layout=layout))}
    for name in draw(st.sets(st.sampled_from(["gamma", "beta"]))):
        values = draw(generators).normal(size=shape[-1 if layout == "NHWC" else 1])
        inputs[name] = Tensor(values, data_type=draw(st.sampled_from(FLOATS)))
    fields = {
        "gamma": st.floats(-4, 4, width=16),
        "beta": st.floats(-4, 4, width=16),
        "epsilon": st.sampled_from([1e-5, 0.5]),
        "use_mixed_precision": st.booleans(),
    }
    return inputs, draw(st.fixed_dictionaries({}, optional=fields))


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


@st.composite
def block_requests(draw, to_space):
    block = draw(st.lists(st.integers(1, 5), min_size=1, max_size=2))
    blocks = [*(draw(small) for _ in block[1:]), draw(lengths.filter(lambda n: n < 140))]
    margins = []
    for full in np.multiply(block, blocks).tolist():
        before = draw(st.just(0) | st.integers(0, min(7, full - 1)))
        margins.append([before, draw(st.just(0) | st.integers(0, min(7, full - 1 - before)))])
    spatial = blocks if to_space else [b * n - sum(m) for b, n, m in zip(block, blocks, margins, strict=True)]
    items = draw(st.integers(1, 2)) * (math.prod(block) if to_space else 1)
    layout, channels = draw(layouts), draw(small | st.sampled_from([8, 17, 33, 70]))
    shape, axis = ((items, *spatial, channels), -1) if layout == "NHWC" else ((items, channels, *spatial), 1)
    in_descriptor = draw(st.booleans())
    x = draw(tensors(list(DataType), shape, [axis], layout="UNKNOWN" if in_descriptor else layout))
    descriptor = {"block_shape": block, "crops" if to_space else "pad_list": margins}
    return {"input": x}, descriptor | ({"data_layout": layout} if in_descriptor else {})


REQUESTS = {
    "instance_normalization": instance_normalization(),
    "mean_stddev": mean_stddev(),
    "dequantize": dequantize(),
    "quantize": quantize(),
    "batch_to_space_nd": block_requests(to_space=True),
    "space_to_batch_nd": block_requests(to_space=False),
}
