from hypothesis import strategies as st

from schemas import ROI, DataType, NormType, PoolingType
from tests.kernels.strategies.tensors import layouts, map_shape, moderate, outputs, real_types, small, tensors

widths = st.integers(1, 12) | st.sampled_from([17, 33, 40, 70, 135])
channel_counts = small | st.sampled_from([8, 15, 16, 17, 33, 70])


@st.composite
def map_sizes(draw):
    """Items, height, width and channels."""
    width = draw(widths)
    return draw(st.integers(1, 2)), draw(st.integers(1, 9)), width, draw(channel_counts if width < 50 else small)


@st.composite
def sliding(draw, sizes, most_padding):
    """(taps, pad_stride_info), given a function from the taps to the most padding."""
    taps, info = [], {"round": draw(st.sampled_from(["FLOOR", "CEIL"]))}
    for size, (axis, *sides) in zip(sizes, [("y", "top", "bottom"), ("x", "left", "right")], strict=True):
        count = draw(st.sampled_from([1, 2, 3, 3, 5]))
        pads = [draw(st.integers(0, most_padding(count))) for _ in sides]
        stride = draw(st.sampled_from([1, 1, 2, 2, 3]))
        overhang = stride - 1 if info["round"] == "CEIL" else 0
        if count > size + sum(pads) + overhang:
            count, pads = size + overhang, [0, 0]
        taps.append(count)
        info |= {f"stride_{axis}": stride} | {f"pad_{s}": p for s, p in zip(sides, pads, strict=True)}
    return taps, info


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
def normalization(draw):
    layout = draw(layouts)
    x = draw(moderate(draw(real_types), map_shape(layout, *draw(map_sizes())), layout=layout))
    fields = {
        "norm_size": st.sampled_from([1, 3, 7, 1001]),
        "alpha": st.sampled_from([0.01, 1]),
        "beta": st.sampled_from([0.75, 1, -0.25]),
        "kappa": st.just(2),
        "is_scaled": st.booleans(),
    }
    return {"input": x}, draw(st.fixed_dictionaries({"type": st.sampled_from(NormType)}, optional=fields)) | draw(
        outputs(x)
    )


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


REQUESTS = {"pooling": pooling(), "normalization": normalization(), "roi_pooling": roi_pooling()}
