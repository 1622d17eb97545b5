import numpy as np
from hypothesis import strategies as st

from schemas import BorderMode, DataType, Format, InterpolationPolicy, KeyPoint, Tensor
from schemas.descriptors.color import CONVERTIBLE
from schemas.image import CHANNEL_NAMES, RGB, YUV420, YUV422, image_shape
from tests.kernels.strategies.tensors import (
    generators,
    layouts,
    lengths,
    map_shape,
    moderate,
    padded,
    paddings,
    small,
    tensors,
)

byte_values = st.integers(0, 255)
heights = st.integers(1, 14)
sobel_sizes = st.sampled_from([3, 3, 5, 7])
policies = st.sampled_from(InterpolationPolicy)
borders = st.fixed_dictionaries({"border_mode": st.sampled_from(BorderMode), "constant_border_value": byte_values})
colors = st.fixed_dictionaries(
    {"color_space": st.sampled_from(["BT709", "BT601"]), "color_range": st.sampled_from(["FULL", "LIMITED"])}
)


def even_for(format, height, width):
    return height + height % 2 * (format in YUV420), width + width % 2 * (format in YUV420 + YUV422)


def with_padding(draw, pixels, **fields):
    """Sometimes with padded rows, whose padding is not zeros."""
    x = Tensor(pixels.astype(np.uint8), **fields)
    return x if draw(st.integers(0, 2)) else padded(x, draw(paddings))


@st.composite
def frames(draw, formats, size=None, least=1):
    """Noise, the extremes, or patches that tie."""
    format, rng = draw(st.sampled_from(formats)), draw(generators)
    height, width = size or (least - 1 + draw(heights), least - 1 + draw(lengths))
    shape = image_shape(format, *even_for(format, height, width), "")
    kind = draw(st.sampled_from(["noise", "noise", "extremes", "patches"]))
    pixels = rng.integers(0, 256, shape)
    if kind == "extremes":
        pixels = 255 * (pixels > draw(st.sampled_from([10, 128])))
    elif kind == "patches":
        pixels = pixels[np.arange(shape[0]) // 3][:, np.arange(shape[1]) // 5] // 64 * 60
    return with_padding(draw, pixels, format=format)


def grey(size=None, least=1):
    return frames([None, Format.U8], size, least)


@st.composite
def bordered(draw, formats, side):
    """An image that has room for a window of `side` where it needs that, and a border."""
    border = draw(borders)
    x = draw(frames(formats, least=side if border["border_mode"] == "UNDEFINED" else 1))
    height, width = x.info.image_size
    if min(height, width) > side and not draw(st.integers(0, 3)):
        region = {"anchor": (draw(st.integers(0, 1)), 1), "shape": (height - 1, width - 1)}
        x = Tensor.wrap(x.info.replace(valid_region=region), x.storage)
    return {"input": x}, border


PICTURES = [None, None, *RGB]


@st.composite
def color_convert(draw):
    format = draw(st.sampled_from(CONVERTIBLE))
    x = draw(frames([None, *CONVERTIBLE], even_for(format, draw(heights), draw(lengths))))
    return {"input": x}, {"format": format} | draw(colors)


@st.composite
def channel_extract(draw):
    x = draw(frames(list(CHANNEL_NAMES)))
    return {"input": x}, {"channel": draw(st.sampled_from([*CHANNEL_NAMES[x.info.format], "C1"]))}


@st.composite
def channel_combine(draw):
    format = draw(st.sampled_from(list(CHANNEL_NAMES)))
    height, width = even_for(format, draw(heights), draw(lengths))
    chroma = height >> (format in YUV420), width >> (format in YUV420 + YUV422)
    planes = [draw(grey(chroma if n else (height, width))) for n in range(len(CHANNEL_NAMES[format]))]
    return {f"plane{n}": plane for n, plane in enumerate(planes)}, {"format": format}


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
        "fit": st.sampled_from(["LETTERBOX", "CROP"]),
        "pad_value": byte_values,
        "interpolation_policy": policies,
        "mean": st.sampled_from([127.5, [124, 116, 104][:count]]),
        "stddev": st.sampled_from([255, [58, 57, 2][:count]]),
        "layout": layouts,
    }
    descriptor = draw(st.fixed_dictionaries({"width": lengths, "height": heights}, optional=optional))
    return {"input": x}, descriptor | {"format": format} | draw(colors) | draw(st.sampled_from(storages))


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
def threshold(draw):
    fields = dict.fromkeys(["threshold", "upper", "true_value", "false_value"], byte_values | st.sampled_from([0, 255]))
    return draw(bordered(PICTURES, 1))[0], draw(
        st.fixed_dictionaries(fields | {"type": st.sampled_from(["BINARY", "RANGE"])})
    )


@st.composite
def non_linear_filter(draw):
    side, pattern = (
        draw(st.sampled_from([1, 3, 3, 5, 5, 7, 15])),
        draw(st.sampled_from(["BOX", "BOX", "CROSS", "DISK", "OTHER"])),
    )
    inputs, descriptor = draw(bordered(PICTURES, side))
    if pattern == "OTHER":
        mask = draw(generators).integers(0, 2, (side, side))
        mask[0, -1] = 7
        descriptor["mask"] = mask.tolist()
    return inputs, descriptor | {
        "function": draw(st.sampled_from(["MEDIAN", "MEDIAN", "MIN", "MAX"])),
        "mask_size": side,
        "pattern": pattern,
    }


@st.composite
def filter(draw):
    sides, rng = [draw(st.sampled_from([3, 3, 5, 7, 9])) for _ in range(2)], draw(generators)
    inputs, descriptor = draw(bordered(PICTURES, max(sides)))
    descriptor["data_type"] = draw(st.sampled_from(["U8", "U8", "S16"]))
    if draw(st.booleans()):
        return inputs, descriptor | {"kernel": draw(st.sampled_from(["GAUSSIAN", "BOX"])), "size": sides[0]}
    low, high = draw(st.sampled_from([(0, 1), (0, 4), (-3, 4), (0, 60), (-181, 182)]))
    separable, general = np.outer(*(rng.integers(low, high, side) for side in sides)), rng.integers(low, high, sides)
    matrix = draw(st.sampled_from([separable, general, general * 181]))
    scale = draw(st.sampled_from([0, 0, 1, 2, 3, 7, 64, 1000, 2**16, 2**31 - 1]))
    return inputs, descriptor | {"matrix": matrix.tolist(), "scale": scale}


@st.composite
def gradient(draw):
    size = draw(sobel_sizes)
    inputs, border = draw(bordered(PICTURES, size))
    return inputs, border | {"size": size, "kernel": draw(st.sampled_from(["SOBEL", "SCHARR"][: 1 + (size == 3)]))}


@st.composite
def of_gradients(draw, *types):
    data_type, shape = draw(st.sampled_from([DataType.S16, DataType.S32])), (draw(small), draw(lengths))
    x, y = (draw(tensors([data_type], shape)) for _ in range(2))
    x.storage.flat[0] = y.storage.flat[0] = draw(st.sampled_from([0, np.iinfo(data_type.dtype).min]))
    return {"x": x, "y": y}, {"type": draw(st.sampled_from(types))}


@st.composite
def canny_edge(draw):
    size = draw(sobel_sizes)
    inputs, border = draw(bordered([None], size + 2))
    lower, upper = sorted(
        draw(st.sampled_from([0, 60, 240, 300.5, 500, 1e30])) * 13 ** (size // 2 - 1) for _ in range(2)
    )
    norm = draw(st.sampled_from(["L1NORM", "L2NORM"]))
    return inputs, border | {
        "lower_threshold": lower,
        "upper_threshold": upper,
        "gradient_size": size,
        "norm_type": norm,
    }


@st.composite
def of_grey(draw, required, optional=None, least=1):
    return {"input": draw(grey(least=least))}, draw(st.fixed_dictionaries(required, optional=optional))


@st.composite
def min_max_location(draw):
    shape = (*draw(st.sampled_from([(), (), (3,)])), draw(heights | st.just(70)), draw(lengths))
    x = draw(tensors([DataType.U8, DataType.S16, DataType.F32], shape))
    return {"input": x}, {"max_locations": draw(st.sampled_from([0, 1, 5, 1024, 2**31 - 1]))}


@st.composite
def gaussian_pyramid(draw):
    descriptor = {"num_levels": draw(st.integers(1, 7)), "scale": draw(st.sampled_from(["HALF", "ORB"]))}
    return {"input": draw(frames(PICTURES))}, descriptor | draw(borders)


@st.composite
def harris_corners(draw):
    inputs, border = draw(bordered([None], 9))
    fields = {"threshold": st.sampled_from([0, 1e-5, 1e-3]), "min_distance": st.sampled_from([0, 2, 7.5])}
    optional = {"gradient_size": sobel_sizes, "block_size": sobel_sizes, "sensitivity": st.sampled_from([0, 0.15])}
    return inputs, border | draw(st.fixed_dictionaries(fields, optional=optional))


def waves(rng, height, width, dx=0.0, dy=0.0):
    """Smooth enough to track, and moved by (dx, dy)."""
    y, x = np.ogrid[:height, :width]
    angles, phases = rng.uniform(0, 7, (2, 12))
    parts = (
        np.sin((0.1 + k / 25) * (np.cos(a) * (x - dx) + np.sin(a) * (y - dy)) + p)
        for k, (a, p) in enumerate(zip(angles, phases, strict=True))
    )
    return (128 + 18 * sum(parts)).clip(0, 255).round()


@st.composite
def optical_flow(draw):
    seed, size = draw(st.integers(0, 99)), (draw(st.integers(20, 70)), draw(st.integers(20, 90)))
    rng, count = np.random.default_rng(seed), draw(st.integers(0, 12))
    shift = rng.uniform(-1, 1, 2)
    old, new = (with_padding(draw, waves(np.random.default_rng(seed), *size, *by)) for by in ((0, 0), shift))
    points = rng.uniform(-2, 1, (count, len(KeyPoint.columns))).astype(np.float32)
    points[:, :2], points[:, 5] = rng.uniform(-1, size[::-1], (count, 2)), rng.random(count) < 0.9
    inputs = {"old_image": old, "new_image": new, "keypoints": points}
    if draw(st.booleans()):
        inputs["estimates"] = points + np.float32([*shift, 0, 0, 0, 0, 0])
        inputs["estimates"][:1, 5] = 0
    fields = {
        "num_levels": st.sampled_from([1, 2, 2, 9]),
        "window_dimension": st.sampled_from([1, 9, 15, 17, 21]),
        "termination": st.sampled_from([f"TERM_CRITERIA_{name}" for name in ("EPSILON", "ITERATIONS", "BOTH")]),
        "epsilon": st.sampled_from([1e-5, 0.01]),
        "num_iterations": st.sampled_from([0, 1, 10]),
    }
    return inputs, draw(st.fixed_dictionaries(fields)) | draw(borders)


@st.composite
def hog(draw, detect):
    cell = np.array([draw(st.sampled_from([1, 3, 4, 8])) for _ in range(2)])
    block, stride, blocks = (np.array([draw(st.integers(1, most)) for _ in range(2)]) for most in (3, 2, 3))
    sizes = {
        "cell_size": cell,
        "block_size": cell * block,
        "block_stride": cell * stride,
        "detection_window_size": cell * (block + stride * (blocks - 1)),
    }
    info = {name: {"height": int(height), "width": int(width)} for name, (height, width) in sizes.items()} | {
        "num_bins": draw(st.sampled_from([1, 2, 9, 9, 18])),
        "normalization_type": draw(st.sampled_from(["L2HYS_NORM", "L2_NORM", "L1_NORM"])),
        "phase_type": draw(st.sampled_from(["SIGNED", "UNSIGNED"])),
    }
    size = cell * block + (draw(st.integers(0, 20)), draw(st.integers(0, 140)))
    inputs, descriptor = {"input": draw(grey(tuple(map(int, size))))}, {"hog_info": info} | draw(borders)
    if not detect:
        return inputs, descriptor
    weights = draw(generators).standard_normal((block * blocks).prod() * info["num_bins"] + 1)
    inputs["weights"] = (weights / np.linalg.norm(weights)).astype(np.float32)
    steps = {"height": int(cell[0] * stride[0]), "width": int(2 * cell[1] * stride[1])}
    # These scales blend by halves, which every back end rounds alike. All windows pass, so no score is near the line.
    scales = [1, 1e6] + [2] * bool((size % 2 == 0).all())
    optional = {"scales": st.just(scales), "idx_class": small, "detection_window_stride": st.just(steps)}
    return inputs, descriptor | draw(st.fixed_dictionaries({"threshold": st.just(-100)}, optional=optional))


REQUESTS = {
    "color_convert": color_convert(),
    "channel_extract": channel_extract(),
    "channel_combine": channel_combine(),
    "scale": scale(),
    "preprocess": preprocess(),
    "warp_affine": warp(2),
    "warp_perspective": warp(3),
    "remap": remap(),
    "fill_border": fill_border(),
    "threshold": threshold(),
    "non_linear_filter": non_linear_filter(),
    "filter": filter(),
    "gradient": gradient(),
    "magnitude": of_gradients("L2NORM", "L1NORM"),
    "phase": of_gradients("SIGNED", "UNSIGNED"),
    "canny_edge": canny_edge(),
    "histogram": of_grey(
        {}, {"num_bins": st.integers(1, 700), "offset": st.integers(-50, 300), "range": st.integers(1, 400)}
    ),
    "equalize_histogram": of_grey({}),
    "integral_image": of_grey({}),
    "min_max_location": min_max_location(),
    "gaussian_pyramid": gaussian_pyramid(),
    "harris_corners": harris_corners(),
    "fast_corners": of_grey(
        {"threshold": st.sampled_from([1, 30, 59, 60, 254, 255]), "nonmax_suppression": st.booleans()}, least=5
    ),
    "optical_flow": optical_flow(),
    "hog_descriptor": hog(detect=False),
    "hog_detect": hog(detect=True),
}
