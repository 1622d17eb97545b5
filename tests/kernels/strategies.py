"""Random valid requests for each operator, as (inputs, descriptor)."""

import math

import numpy as np
from hypothesis import strategies as st

from engine.registry import OPERATORS
from schemas import DataType, Format, RoundingPolicy, Tensor
from schemas.data_type import AFFINE, FIXED_POINT, FLOATS, QUANTIZED, SYMMETRIC
from schemas.image import INTERLEAVED, YUV420

# Below, at and above the width of each instruction set's vectors and unrolled loops.
lengths = st.sampled_from([w + d for w in (2, 4, 8, 16, 32, 64, 128, 256) for d in (-1, 0, 1)]) | st.integers(1, 600)
small = st.integers(1, 5)
layouts = st.sampled_from(["NCHW", "NHWC", "UNKNOWN"])
scales = st.sampled_from([0.5, 0.1, 1 / 255, 3.0, 1e-30, 1e30]) | st.floats(2.0**-12, 8, width=32)
generators = st.integers(0, 2**32).map(np.random.default_rng)


@st.composite
def shapes(draw, ranks):
    """One or two axes are long."""
    shape = [draw(small) for _ in range(draw(st.sampled_from(ranks)))]
    if shape:
        shape[draw(st.integers(0, len(shape) - 1))] = draw(st.integers(1, 40))
        shape[draw(st.integers(0, len(shape) - 1))] = draw(lengths)
    return tuple(shape)


@st.composite
def arrays(draw, data_type, shape):
    rng, dtype = draw(generators), data_type.dtype
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind != "f":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        # Values past 2^53 that lie close together are lost in any F64 reference.
        top = min(high, 2**40)
        low, high = draw(st.sampled_from([(low, high), (low, high), (top - 3, top), (0, 1)]))
        return np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))
    extreme = [] if data_type is DataType.F16 else [(1e6, 1), (0, 1e25), (0, 1e-25)]
    mean, spread = draw(st.sampled_from([(0, 1), (0, 100), (1000, 1), (-3, 0), *extreme]))
    values = np.asarray(rng.normal(mean, spread, shape), dtype)
    if values.size and draw(st.integers(0, 3)) == 0:
        for special in draw(st.lists(st.sampled_from([np.nan, np.inf, -np.inf, -0.0, 60000]), min_size=1, max_size=3)):
            values.flat[rng.integers(values.size)] = special
    return values


@st.composite
def parameters(draw, data_type, shape, axes=None):
    """The fields that make `data_type` mean something. `axes` are those along which they may vary."""
    if data_type in FIXED_POINT:
        return {"fixed_point_position": draw(st.integers(0, 8 * data_type.dtype.itemsize - 1))}
    if data_type not in AFFINE:
        return {}
    limits, rng = np.iinfo(data_type.dtype), draw(generators)
    axis = draw(st.sampled_from([None, *(range(len(shape)) if axes is None else axes)]))
    count = () if axis is None else shape[axis]
    scale = draw(scales) * (1 if axis is None else rng.uniform(1, 2, count))
    offset = rng.integers(limits.min, limits.max, draw(st.sampled_from([(), count])), endpoint=True)
    return {"quantization": {"scale": scale, "offset": offset * (data_type not in SYMMETRIC), "axis": axis}}


@st.composite
def tensors(draw, data_types, shape, axes=None, **fields):
    data_type = draw(st.sampled_from(data_types))
    fields |= {"data_type": data_type, **draw(parameters(data_type, shape, axes))}
    x = Tensor(draw(arrays(data_type, shape)), **fields)
    if len(shape) < 2 or draw(st.integers(0, 3)):
        return x
    stride = (x.info.rows[1] + 2 * draw(st.integers(0, 9))) * x.info.itemsize
    padded = Tensor(x.array, **fields, row_stride=stride)
    # The padding must not be zeros, which a wrong kernel could read unnoticed.
    real = Tensor(np.ones(shape, data_type.dtype), **fields, row_stride=stride).storage
    padded.storage[real == 0] = 1
    return padded


@st.composite
def images(draw):
    format = draw(st.sampled_from([*INTERLEAVED, *YUV420, Format.YUV444, Format.U8]))
    height, width = 2 * draw(small), draw(lengths)
    if format in (*YUV420, Format.YUYV422, Format.UYVY422):
        width += width % 2
    if format in INTERLEAVED:
        shape = (height, width, INTERLEAVED[format])
    else:
        shape = (3, height, width) if format is Format.YUV444 else (height * (3 if format in YUV420 else 2) // 2, width)
    return draw(tensors([DataType.U8], shape, format=format))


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
