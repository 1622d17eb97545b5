import numpy as np
from hypothesis import strategies as st

from schemas import DataType, Tensor
from schemas.data_type import FLOATS
from tests.kernels.strategies.fields import widths
from tests.kernels.strategies.tensors import generators, layouts, map_shape, moderate, normal, outputs, small

BYTES = [DataType.QASYMM8, DataType.QASYMM8_SIGNED, DataType.QSYMM8, DataType.QS8]
counts = small | st.sampled_from([7, 8, 15, 16, 17, 32, 33, 48, 64, 70, 130])
type_pairs = st.one_of(
    st.just((DataType.F32, DataType.F32)),
    st.tuples(st.sampled_from(BYTES), st.sampled_from(BYTES)),
    st.tuples(st.sampled_from(FLOATS), st.sampled_from([*FLOATS, DataType.QSYMM8])),
    st.tuples(st.sampled_from([*BYTES, DataType.QS16, DataType.QSYMM16]), st.sampled_from([*BYTES, DataType.QS16])),
)
activations = st.sampled_from(
    [
        None,
        None,
        {"function": "RELU"},
        {"function": "LU_BOUNDED_RELU", "a": 6, "b": -1.5},
        {"function": "LEAKY_RELU", "a": 0.1},
        {"function": "HARD_SWISH"},
        {"function": "LOGISTIC"},
    ]
)


@st.composite
def operands(draw, shape, weights_shape, kernel_axes, types=type_pairs, **fields):
    """Finite, since an infinity times the zero of some padding is NaN or not, as the method has it."""
    first, second = draw(types)
    pair = draw(moderate(first, shape, [], **fields)), draw(moderate(second, weights_shape, kernel_axes))
    for x in pair:
        x.storage[~np.isfinite(x.storage)] = 1
    return pair


@st.composite
def addends(draw, x, shape):
    rng = draw(generators)
    if x.data_type in FLOATS:
        return Tensor(rng.normal(0, 3, shape).astype(x.data_type.dtype))
    return Tensor(rng.integers(-20_000, 20_000, shape, np.int32))


@st.composite
def results(draw, x, w, depth):
    """The `output_*` fields. One choice has a scale at which 8-bit sums do not all saturate."""
    if x.quantization and w.quantization and x.info.itemsize == w.info.itemsize == 1 and draw(st.integers(0, 2)):
        scale = x.quantization.scale[0] * w.quantization.scale[0] * 300 * depth**0.5
        data_type, offset = draw(st.sampled_from([("QASYMM8", 120), ("QASYMM8_SIGNED", -9)]))
        return {"output_data_type": data_type, "output_quantization": {"scale": scale, "offset": offset}}
    return draw(outputs(x))


@st.composite
def request(draw, x, w, kernels, descriptor):
    inputs = {"input": x, "weights": w} | ({"bias": draw(addends(x, kernels))} if draw(st.booleans()) else {})
    if x.info.itemsize == w.info.itemsize == 1 and not draw(st.integers(0, 3)):
        return inputs, descriptor | {"output_data_type": "S32"}
    return inputs, descriptor | {"activation": draw(activations)} | draw(results(x, w, w.info.size // kernels))


@st.composite
def channel_sizes(draw):
    """Groups, and the channels and kernels of each."""
    return draw(
        st.tuples(st.just(1), counts, counts)
        | st.tuples(counts, st.just(1), st.just(1))
        | st.tuples(small, small, counts)
    )


@st.composite
def convolution(draw):
    layout, (groups, channels, kernels) = draw(layouts), draw(channel_sizes())
    sizes, taps, info = (
        [draw(st.integers(1, 11)), draw(widths)],
        [],
        {"round": draw(st.sampled_from(["FLOOR", "CEIL"]))},
    )
    dilations = draw(st.sampled_from([(1, 1), (1, 1), (1, 1), (2, 2), (1, 9)]))
    for size, dilation, (axis, *sides) in zip(
        sizes, dilations, [("y", "top", "bottom"), ("x", "left", "right")], strict=True
    ):
        taps.append(draw(st.sampled_from([1, 1, 2, 3, 3, 5])))
        before = draw(st.sampled_from([0, 0, 1, 4]))
        stride = draw(st.sampled_from([1, 1, 1, 2, 2, 7]))
        overhang = stride - 1 if info["round"] == "CEIL" else 0
        after = max(draw(st.sampled_from([0, 0, 1, 4])), (taps[-1] - 1) * dilation + 1 - size - before - overhang)
        info |= {
            f"stride_{axis}": stride,
            f"pad_{sides[0]}": before,
            f"pad_{sides[1]}": after,
        }
    descriptor = {
        "pad_stride_info": info,
        "dilation": {"height": dilations[0], "width": dilations[1]},
        "groups": groups,
        "method": draw(st.sampled_from(["AUTO", "GEMM", "DIRECT"])),
    }
    shape, reshaped = map_shape(layout, groups * kernels, *taps, channels), not draw(st.integers(0, 5))
    if reshaped:
        stated = {"kernel_height": taps[0], "kernel_width": taps[1], "num_kernels": shape[0]}
        descriptor["weights_info"], shape = {"are_reshaped": True} | stated, (np.prod(shape[1:]), shape[0])
    source = map_shape(layout, draw(st.integers(1, 2)), *sizes, groups * channels)
    return draw(request(*draw(operands(source, shape, [int(reshaped)], layout=layout)), groups * kernels, descriptor))


@st.composite
def winograd(draw):
    layout, channels, kernels, side = draw(layouts), draw(counts), draw(counts), draw(st.sampled_from([2, 4]))
    source = map_shape(layout, draw(st.integers(1, 3)), draw(st.integers(3, 13)), 2 + draw(widths), channels)
    floats = st.tuples(st.sampled_from(FLOATS), st.sampled_from(FLOATS))
    x, w = draw(operands(source, map_shape(layout, kernels, 3, 3, channels), [], floats, layout=layout))
    padding = {f"pad_{name}": draw(st.integers(0, 2)) for name in ("left", "right", "top", "bottom")}
    info = {"output_tile_size": {"width": side, "height": side}, "output_data_layout": draw(layouts)}
    info["convolution_info"] = padding
    descriptor = draw(st.sampled_from([{}, {"method": "WINOGRAD"}, {"winograd_info": info}, {"winograd_info": info}]))
    return draw(request(x, w, kernels, descriptor | {"pad_stride_info": padding}))


@st.composite
def deconvolution(draw):
    layout, (groups, channels, kernels) = draw(layouts), draw(channel_sizes())
    sizes, taps, info = [draw(small), draw(st.integers(1, 30))], [draw(small), draw(small)], {}
    for size, count, (axis, *sides) in zip(sizes, taps, [("y", "top", "bottom"), ("x", "left", "right")], strict=True):
        info[f"stride_{axis}"] = stride = draw(st.integers(1, 3))
        info |= {f"pad_{side}": draw(st.integers(0, min(5, ((size - 1) * stride + count - 1) // 2))) for side in sides}
    source = map_shape(layout, draw(st.integers(1, 2)), *sizes, groups * channels)
    x, w = draw(operands(source, map_shape(layout, groups * kernels, *taps, channels), [0], layout=layout))
    return draw(request(x, w, groups * kernels, {"pad_stride_info": info, "groups": groups}))


@st.composite
def fully_connected(draw):
    shape, kernels = [draw(st.integers(0, 14)), draw(counts), *draw(st.lists(small, max_size=2))], draw(counts)
    return draw(request(*draw(operands(shape, (kernels, np.prod(shape[1:])), [0])), kernels, {}))


@st.composite
def gemm(draw):
    m, n, k = draw(counts), draw(counts), draw(counts)
    first, second = draw(st.sampled_from([((), ())] * 3 + [((3,), ()), ((), (2,)), ((2,), (2,)), ((2, 1), (3,))]))
    types, forms = (
        draw(type_pairs),
        draw(st.tuples(*[st.sampled_from(["plain", "plain", "transposed", "reshaped"])] * 2)),
    )
    high, wide = draw(st.integers(1, 2)), draw(st.integers(1, 2))
    h, w = 4 * high, 16 // types[1].dtype.itemsize * wide
    a_shape = first + {"plain": (m, k), "transposed": (k, m), "reshaped": (-(-m // h), k * h)}[forms[0]]
    b_shape = second + {"plain": (k, n), "transposed": (n, k), "reshaped": (-(-n // w), k * w)}[forms[1]]
    axes = {"plain": [len(second) + 1], "transposed": [len(second)], "reshaped": []}[forms[1]]
    a, b = draw(operands(a_shape, b_shape, axes, st.just(types)))
    info = {
        "is_a_reshaped": forms[0] == "reshaped",
        "is_b_reshaped": forms[1] == "reshaped",
        "reshape_b_only_on_first_run": draw(st.booleans()),
        "reshape_info": {"m": m, "n": n, "k": k, "mult_interleave4x4_height": high, "mult_transpose1xW_width": wide},
    }
    descriptor = {"transpose_a": forms[0] == "transposed", "transpose_b": forms[1] == "transposed", "gemm_info": info}
    descriptor |= draw(st.sampled_from([{}, {}, {}, {"alpha": -0.5}, {"alpha": 2, "beta": 0.25}, {"beta": 0}]))
    c_shape = draw(st.sampled_from([None, (n,), (n,), (m, 1), (m, n), ()]))
    inputs = {"a": a, "b": b} | ({} if c_shape is None else {"c": draw(addends(a, c_shape))})
    return inputs, descriptor | draw(results(a, b, k))


@st.composite
def attention(draw):
    items, key_heads, sharing = (draw(st.integers(1, 2)) for _ in range(3))
    queries, keys = draw(small | st.sampled_from([13, 61])), draw(small | st.sampled_from([16, 33, 70, 290]))
    depth, value_depth = (draw(small | st.sampled_from([16, 35, 72])) for _ in range(2))
    scores, rng = (items, key_heads * sharing, queries, keys), draw(generators)
    inputs = {
        "query": draw(normal((*scores[:3], depth))),
        "key": draw(normal((items, key_heads, keys, depth))),
        "value": draw(normal((items, key_heads, keys, value_depth))),
    }
    shape = [draw(st.sampled_from([size, size, 1])) for size in scores][draw(st.integers(0, 3)) :]
    seen = rng.random(shape) < draw(st.sampled_from([0.02, 0.7]))
    added = np.where(seen, rng.normal(0, 1, shape), draw(st.sampled_from([-np.inf, np.finfo(np.float32).min])))
    inputs |= draw(st.sampled_from([{}, {"mask": seen}, {"mask": added.astype(np.float32)}]))
    optional = {
        "scale": st.sampled_from([0.25, -0.1]),
        "is_causal": st.just(True),
        "causal_offset": st.sampled_from([-2, 3, 260]),
        "safe_softmax": st.just(False),
    }
    return inputs, draw(st.fixed_dictionaries({}, optional=optional))


REQUESTS = {
    "convolution": st.one_of(convolution(), convolution(), winograd()),
    "deconvolution": deconvolution(),
    "fully_connected": fully_connected(),
    "gemm": gemm(),
    "attention": attention(),
}
