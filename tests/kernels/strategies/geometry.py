import numpy as np
from hypothesis import strategies as st

from schemas import BorderMode, DataType, GridPadding, Tensor
from schemas.descriptors.color import CONVERTIBLE
from schemas.image import CHANNEL_NAMES
from tests.kernels.strategies.fields import map_sizes
from tests.kernels.strategies.pictures import (
    PICTURES,
    borders,
    byte_values,
    colors,
    even_for,
    frames,
    heights,
    policies,
)
from tests.kernels.strategies.tensors import (
    generators,
    layouts,
    lengths,
    map_shape,
    moderate,
    small,
    tensors,
)


@st.composite
def scale(draw):
    policy, size = draw(policies), (draw(heights), draw(lengths))
    if draw(st.booleans()):
        x = draw(frames([None, None, *CHANNEL_NAMES], size))
    else:
        layout, types = draw(layouts), ["F32", "F32", "F16", "U8", "S8", "U16", "S16", "QASYMM8"]
        data_type = DataType(draw(st.sampled_from(types + ["S32", "F64", "BOOL"] * (policy == "NEAREST_NEIGHBOR"))))
        shape = draw(
            st.sampled_from(
                [size, (*size, 3), map_shape(layout, 2, size[0], size[1] % 40 + 1, draw(small | st.just(19)))]
            )
        )
        x = draw(moderate(data_type, shape, [], **{"layout": layout} if len(shape) == 4 else {}))
    halved = [max(1, side // draw(st.integers(1, 4))) for side in size]
    height, width = even_for(x.info.format, *draw(st.just(halved) | st.tuples(heights, lengths)))
    return {"input": x}, {
        "width": width,
        "height": height,
        "interpolation_policy": policy,
        "sampling_policy": draw(st.sampled_from(["CENTER", "TOP_LEFT"])),
        "align_corners": not draw(st.integers(0, 3)),
        "antialias": not draw(st.integers(0, 2)),
        "border_mode": draw(st.sampled_from(BorderMode)),
        "constant_border_value": 1 if policy == "NEAREST_NEIGHBOR" else 100,  # BOOL can hold no more.
    }


@st.composite
def preprocess(draw):
    x, format = draw(frames([None, *CONVERTIBLE])), draw(st.sampled_from(["RGB888", "BGR888", "U8"]))
    height, width = x.info.image_size
    left, top = draw(st.integers(0, width - 1)), draw(st.integers(0, height - 1))
    region = {
        "x": left,
        "y": top,
        "width": draw(st.integers(1, width - left)),
        "height": draw(st.integers(1, height - top)),
    }
    count = 1 if format == "U8" else 3
    storages = [{"data_type": name} for name in ("F32", "F32", "F16", "U8", "S8")]
    storages += [
        {"data_type": name, "quantization": {"scale": 0.02, "offset": 9}} for name in ("QASYMM8", "QASYMM8_SIGNED")
    ]
    storages += [{"data_type": "QSYMM16", "quantization": {"scale": 0.02}}]
    optional = {
        "region": st.just(region),
        "fit": st.sampled_from(["LETTERBOX", "CROP", "BOUNDED"]),
        "pad_value": byte_values,
        "interpolation_policy": policies,
        "antialias": st.just(True),
        "round_pixels": st.just(True),
        "truncates_offset": st.just(True),
        "mean": st.sampled_from([127.5, [124, 116, 104][:count]]),
        "stddev": st.sampled_from([255, [58, 57, 2][:count]]),
        "layout": layouts,
    }
    descriptor = draw(st.fixed_dictionaries({"width": lengths, "height": heights}, optional=optional))
    inputs, fit = {"input": x}, descriptor.get("fit", "STRETCH")
    if "region" not in descriptor and fit != "BOUNDED" and draw(st.booleans()):
        boxes = draw(generators).uniform(-0.2, 1.2, (draw(st.integers(0, 3)), 4)) * [width, height, width, height]
        boxes[1:] = np.sort(boxes[1:].reshape(-1, 2, 2), 1).reshape(-1, 4)
        boxes.flat[: draw(st.integers(0, 1))] = np.nan
        inputs["boxes"] = Tensor(boxes.astype(np.float32))
    elif draw(st.booleans()):
        extras = {"LETTERBOX": {"padding_multiple": 4}, "BOUNDED": {}}.get(fit, {"crop_fraction": 0.875})
        descriptor |= extras | {"gives_size": True}
    return inputs, descriptor | {"format": format} | draw(colors) | draw(st.sampled_from(storages))


@st.composite
def sampling(draw):
    return draw(borders) | {"interpolation_policy": draw(st.sampled_from(["BILINEAR", "NEAREST_NEIGHBOR"]))}


@st.composite
def warp(draw, rows):
    spread = np.array([[0.3, 0.3, 4], [0.01, 0.3, 2], [0.002, 0.05, 0.1]]) * draw(st.sampled_from([0, 0.1, 1, 1, 1e30]))
    matrix = np.eye(3) + spread * draw(generators).standard_normal((3, 3))
    matrix[0, 2] += draw(st.sampled_from([0, 0.5, -1]))
    matrix[2] *= draw(st.sampled_from([1, 1, 1, 0]))
    size = draw(st.fixed_dictionaries({}, optional={"width": lengths, "height": heights}))
    return {"input": draw(frames(PICTURES))}, {"matrix": matrix[:rows].tolist()} | size | draw(sampling())


@st.composite
def remap(draw):
    x, rng, shape, beyond = (
        draw(frames(PICTURES)),
        draw(generators),
        (draw(small), draw(lengths)),
        draw(st.sampled_from([0, 3])),
    )
    maps = np.array([rng.uniform(-beyond, side - 1 + beyond, shape) for side in x.info.image_size], np.float32)
    maps = draw(st.sampled_from([maps, np.round(maps * 2) / 2]))
    for special in draw(st.lists(st.sampled_from([np.nan, np.inf, -np.inf, 1e20, -1e20]), max_size=3)):
        maps.flat[rng.integers(maps.size)] = special
    return {"input": x, "map_x": maps[1], "map_y": maps[0]}, draw(sampling())


@st.composite
def fill_border(draw):
    x = draw(
        frames(PICTURES) | tensors([DataType.S16, DataType.F32, DataType.QASYMM8], (draw(heights), draw(lengths)), [])
    )
    sizes = draw(st.fixed_dictionaries(dict.fromkeys(["top", "right", "bottom", "left"], st.integers(0, 20))))
    constant = {} if x.data_type is DataType.U8 else {"constant_border_value": 1}  # Every type can store it.
    return {"input": x}, {"border_size": sizes} | draw(borders) | constant


@st.composite
def grid_sample(draw):
    sizes, layout, rng = draw(map_sizes()), draw(layouts), draw(generators)
    x = draw(
        moderate(
            draw(st.sampled_from([DataType.F32, DataType.F32, DataType.F16])), map_shape(layout, *sizes), layout=layout
        )
    )
    grid = rng.normal(0, draw(st.sampled_from([0.5, 3])), (sizes[0], draw(small), draw(st.integers(1, 20)), 2))
    grid = draw(st.sampled_from([grid, np.round(grid * 4) / 4])).astype(np.float32)
    grid.flat[0] = draw(st.sampled_from([0, np.nan, np.inf, -1e20]))
    fields = {
        "interpolation_policy": st.sampled_from(["BILINEAR", "NEAREST_NEIGHBOR", "BICUBIC"]),
        "padding_mode": st.sampled_from(GridPadding),
        "align_corners": st.booleans(),
    }
    return {"input": x, "grid": grid}, draw(st.fixed_dictionaries(fields))


REQUESTS = {
    "scale": scale(),
    "preprocess": preprocess(),
    "warp_affine": warp(2),
    "warp_perspective": warp(3),
    "remap": remap(),
    "fill_border": fill_border(),
    "grid_sample": grid_sample(),
}
