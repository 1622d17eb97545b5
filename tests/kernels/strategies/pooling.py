import numpy as np
from hypothesis import strategies as st

from schemas import ROI, DataType, PoolingType
from tests.kernels.strategies.fields import map_sizes, sliding, widths
from tests.kernels.strategies.tensors import (
    generators,
    layouts,
    map_shape,
    moderate,
    outputs,
    real_types,
    small,
    tensors,
)


@st.composite
def pooling(draw):
    sizes, layout, kind = draw(map_sizes()), draw(layouts), draw(st.sampled_from(PoolingType))
    shape, descriptor = map_shape(layout, *sizes), {"pool_type": kind, "exclude_padding": draw(st.booleans())}
    if draw(st.integers(0, 5)):
        (height, width), info = draw(sliding(sizes[1:3], lambda taps: taps - 1))
        descriptor |= {"pool_size": {"height": height, "width": width}, "pad_stride_info": info}
    else:
        descriptor["is_global_pooling"] = True
    if kind == "MAX" and not draw(st.integers(0, 3)):
        return {"input": draw(tensors([DataType.U8, DataType.S8], shape, layout=layout))}, descriptor
    x = draw(moderate(draw(real_types), shape, [3 if layout == "NHWC" else 1], layout=layout))
    return {"input": x}, descriptor | draw(outputs(x))


@st.composite
def roi_pooling(draw):
    sizes, layout, scale = draw(map_sizes()), draw(layouts), draw(st.sampled_from([1, 0.5, 0.3, 2]))
    x = draw(moderate(draw(real_types), map_shape(layout, *sizes), [], layout=layout))
    sides = {
        "x": st.integers(0, 12),
        "y": st.integers(0, 5),
        "width": widths,
        "height": st.sampled_from([1, 4, 9, 2**31 - 1]),
    }
    regions = st.fixed_dictionaries({"rect": st.fixed_dictionaries(sides), "batch_idx": st.integers(0, sizes[0] - 1)})
    descriptor = {"pooled_width": draw(small), "pooled_height": draw(small), "spatial_scale": scale}
    return {"input": x, "rois": ROI.matrix(draw(st.lists(regions, max_size=4)))}, descriptor | draw(outputs(x))


@st.composite
def roi_align(draw):
    sizes, layout, scale, rng = draw(map_sizes()), draw(layouts), draw(st.sampled_from([1, 0.5, 0.3])), draw(generators)
    x = draw(moderate(draw(real_types), map_shape(layout, *sizes), [], layout=layout))
    count, extent = draw(st.integers(0, 3)), np.array(sizes[2:0:-1]) / scale
    corners = rng.uniform(-0.3, 0.8, (count, 2)) * extent
    rois = np.hstack(
        [rng.integers(0, sizes[0], (count, 1)), corners, corners + rng.uniform(-0.1, 0.8, (count, 2)) * extent]
    )
    if count and not draw(st.integers(0, 3)):
        rois[0, draw(st.integers(0, 4))] = draw(st.sampled_from([np.nan, 1e30, -1]))
    fields = {
        "pooled_width": small,
        "pooled_height": small,
        "sampling_ratio": st.integers(0, 2),
        "aligned": st.booleans(),
        "pool_type": st.sampled_from(["AVG", "MAX"]),
    }
    return {"input": x, "rois": rois.astype(np.float32)}, draw(st.fixed_dictionaries(fields)) | {
        "spatial_scale": scale
    } | draw(outputs(x))


REQUESTS = {
    "pooling": pooling(),
    "roi_pooling": roi_pooling(),
    "roi_align": roi_align(),
}
