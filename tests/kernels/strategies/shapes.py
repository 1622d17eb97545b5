import math

import numpy as np
from hypothesis import strategies as st

from schemas import DataType, PaddingMode, PrecisionType, PrintRegion
from schemas.data_type import REAL
from tests.kernels.strategies.fields import axes_of
from tests.kernels.strategies.tensors import (
    alike,
    images,
    layouts,
    lengths,
    map_shape,
    outputs,
    shapes,
    small,
    tensors,
)

ALL = list(DataType)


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


@st.composite
def permute(draw):
    shape = draw(shapes(range(6)))
    x = draw(tensors(ALL, shape, layout=draw(layouts)))
    return {"input": x}, {"permutation": draw(st.permutations(range(len(shape))))}


@st.composite
def reshape(draw):
    shape = draw(shapes([1, 2, 3, 4]))
    x = draw(tensors(ALL, shape, [0]))
    return {"input": x}, {"shape": draw(st.sampled_from([[shape[0], -1], [1, shape[0], 1, math.prod(shape[1:])]]))}


@st.composite
def slices(draw):
    shape = draw(shapes(range(5)))
    strides = [draw(st.sampled_from([1, 1, 1, -1, 2, -3, 2**62])) for _ in shape]
    starts = [draw(st.sampled_from([0, 0, 1, -2, -9999])) for _ in shape]
    ends = [draw(st.sampled_from([2**63 - 1, size, size, -1, size // 2])) for size in shape]
    pairs = [(a, b) if stride > 0 else (b, a) for a, b, stride in zip(starts, ends, strides, strict=True)]
    descriptor = {"starts": [a for a, _ in pairs], "ends": [b for _, b in pairs], "strides": strides}
    return {"input": draw(tensors(ALL, shape))}, descriptor


@st.composite
def pad(draw):
    shape, mode = draw(shapes(range(5))), draw(st.sampled_from(PaddingMode))
    mosts = [min(9, 2 if mode == "CONSTANT" else size - (mode == "REFLECT")) for size in shape]
    pads = [draw(st.just((0, 0)) | st.tuples(st.integers(0, most), st.integers(0, most))) for most in mosts]
    x = draw(tensors(ALL, shape, [axis for axis, pair in enumerate(pads) if pair == (0, 0)]))
    return {"input": x}, {"pad_list": pads, "mode": mode, "value": draw(st.integers(0, 1))}


@st.composite
def concatenate(draw):
    shape, data_type = draw(shapes([1, 2, 3])), draw(st.sampled_from(ALL))
    axis = draw(st.integers(0, len(shape) - 1))
    sizes = [shape[axis], *draw(st.lists(st.integers(0, 9), max_size=3))]
    inputs = {
        f"input{i}": draw(tensors([data_type], (*shape[:axis], n, *shape[axis + 1 :]), [])) for i, n in enumerate(sizes)
    }
    return inputs, {"axis": axis} | (draw(outputs(inputs["input0"])) if data_type in REAL else {})


@st.composite
def block_moves(draw, to_space):
    block, layout = draw(small), draw(layouts)
    height, width, channels = draw(small), draw(lengths.filter(lambda n: n < 70)), draw(small | st.just(19))
    sizes = (height, width, channels * block**2) if to_space else (height * block, width * block, channels)
    x = draw(tensors(ALL, map_shape(layout, draw(st.integers(1, 2)), *sizes), [0], layout=layout))
    return {"input": x}, {"block_size": block}


@st.composite
def format_tensor(draw):
    x = draw(tensors(ALL, tuple(draw(st.lists(small, max_size=4)))) | images())
    fields = {"print_region": st.sampled_from(PrintRegion), "precision_type": st.sampled_from(PrecisionType)}
    return {"input": x}, draw(st.fixed_dictionaries(fields))


@st.composite
def broadcast_to(draw):
    shape = draw(shapes([0, 1, 2, 3]))
    own = tuple(draw(st.sampled_from([1, size])) for size in shape[draw(st.integers(0, 1)) :])
    return {"input": draw(tensors(ALL, own, []))}, {"shape": shape}


@st.composite
def tile(draw):
    shape = draw(shapes(range(4)))
    return {"input": draw(tensors(ALL, shape, []))}, {
        "multiples": [draw(st.sampled_from([1, 1, 2, 3, 0])) for _ in shape]
    }


@st.composite
def split(draw):
    shape, parts = draw(shapes([1, 2, 3])), draw(small)
    axis = draw(axes_of(shape))
    cuts = sorted(draw(st.integers(0, shape[axis])) for _ in range(parts))
    how = [{"sizes": np.diff([0, *cuts, shape[axis]]).tolist()}, {"num_splits": math.gcd(shape[axis], 12)}]
    return {"input": draw(tensors(ALL, shape, []))}, {"axis": axis} | draw(st.sampled_from(how))


@st.composite
def stack(draw):
    x = draw(tensors(ALL, draw(shapes(range(4))), []))
    others = {f"input{index}": draw(alike(x, x.shape)) for index in range(1, draw(small))}
    return {"input0": x} | others, {"axis": draw(axes_of((*x.shape, 1)))}


@st.composite
def channel_shuffle(draw):
    groups, layout = draw(small), draw(layouts)
    x = draw(
        tensors(
            ALL, map_shape(layout, 2, draw(small), draw(small), groups * draw(st.integers(1, 40))), [0], layout=layout
        )
    )
    return {"input": x}, {"num_groups": groups}


REQUESTS = {
    "batch_to_space_nd": block_requests(to_space=True),
    "space_to_batch_nd": block_requests(to_space=False),
    "broadcast_to": broadcast_to(),
    "permute": permute(),
    "reshape": reshape(),
    "slice": slices(),
    "pad": pad(),
    "concatenate": concatenate(),
    "depth_to_space": block_moves(to_space=True),
    "space_to_depth": block_moves(to_space=False),
    "format_tensor": format_tensor(),
    "tile": tile(),
    "split": split(),
    "stack": stack(),
    "channel_shuffle": channel_shuffle(),
}
