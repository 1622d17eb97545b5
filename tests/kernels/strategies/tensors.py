"""Random shapes and tensors."""

import numpy as np
from hypothesis import strategies as st

from engine.operators.common.results import rearranged
from schemas import DataType, Format, Tensor
from schemas.data_type import AFFINE, FIXED_POINT, FLOATS, QUANTIZED, SYMMETRIC
from schemas.image import INTERLEAVED, YUV420
from schemas.tensor import storage_for

# Below, at and above the width of each instruction set's vectors and unrolled loops.
lengths = st.sampled_from([w + d for w in (2, 4, 8, 16, 32, 64, 128, 256) for d in (-1, 0, 1)]) | st.integers(1, 600)
small = st.integers(1, 5)
layouts = st.sampled_from(["NCHW", "NHWC", "UNKNOWN"])
scales = st.sampled_from([0.5, 0.1, 1 / 255, 3.0, 1e-30, 1e30]) | st.floats(2.0**-12, 8, width=32)
real_types = st.sampled_from([DataType.F32] * 5 + [DataType.F16, *QUANTIZED])
paddings = st.tuples(*3 * [st.integers(0, 18)])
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
    return padded(x, draw(paddings))


def padded(x, extras):
    """With `extras` more elements in the rows of each plane. If the first is even, all planes share one stride."""
    strides = [plane.length + extra * x.info.itemsize for plane, extra in zip(x.info.planes, extras, strict=False)]
    info = x.info.replace(row_stride=strides if extras[0] % 2 and len(strides) > 1 else strides[0])
    storage = storage_for(x.array, info).copy()
    # The padding must not be zeros, which a wrong kernel could read unnoticed.
    storage[storage_for(np.ones_like(x.array), info) == 0] = 1 if x.data_type is DataType.BOOL else 77
    return Tensor.wrap(info, storage)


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
def moderate(draw, data_type, shape, axes=None, **fields):
    """With real values whose squares and products stay well inside F32. NaN and infinities still come."""
    x = draw(tensors([data_type], shape, axes, **fields))
    if data_type in FLOATS:
        size = np.abs(x.array[np.isfinite(x.array)]).max(initial=0)
        x.storage[...] *= 1 if size == 0 or 1e-6 < float(size) < 1e5 else 8 / size
    elif x.quantization and not 1e-6 < x.quantization.scale[0] < 1e3:
        scales = np.divide(x.quantization.scale, 20 * x.quantization.scale[0])
        return Tensor.wrap(x.info.replace(quantization=dict(x.quantization) | {"scale": scales}), x.storage)
    return x


@st.composite
def outputs(draw, x):
    """The `output_*` fields of a descriptor."""
    if draw(st.integers(0, 2)):
        return {}
    data_type = draw(real_types | st.just(x.data_type))
    fields = {"data_type": data_type, **draw(parameters(data_type, (), []))}
    return {f"output_{name}": value for name, value in fields.items()}


def map_shape(layout, items, height, width, channels):
    return (items, height, width, channels) if layout == "NHWC" else (items, channels, height, width)


@st.composite
def alike(draw, x, shape):
    """Another tensor that is stored as `x` is."""
    return Tensor.wrap(rearranged(x.info, shape), draw(arrays(x.data_type, shape)))


@st.composite
def normal(draw, shape, spread=1, **fields):
    """Finite floats."""
    dtype = draw(st.sampled_from([np.float32] * 3 + [np.float16]))
    return Tensor(np.asarray(draw(generators).normal(0, spread, shape), dtype), **fields)
