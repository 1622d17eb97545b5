"""How far a back end's real values may lie from the reference's, besides the rounding to the output's type.

Each function takes the inputs, the descriptor, and the name and real values of an output. An operator that is not
listed, or whose function returns None, must give the reference's bytes.
"""

import numpy as np

from engine import Engine
from engine.operators.common.quantization import real_values
from engine.operators.common.results import exact_values
from engine.operators.nn.pointwise.activation import activated
from engine.operators.nn.products.operands import sum_scales
from engine.operators.registry import ALL_OPERATORS
from schemas import ActivationLayerInfo, DataLayout, Tensor
from schemas.data_type import FLOATS, QUANTIZED, REAL
from schemas.image import RGB, YUV

REFERENCE = Engine("reference", threads=1)

# A long sum of floats starts again from zero after this many terms.
PASS = 256

# The slope of these activations has no bound. That of the others is at most 1.5 in these tests.
STEEP = ("SQRT", "SQUARE", "EXP", "LOG", "RSQRT", "FLOOR", "CEIL", "ROUND")


def on_magnitudes(operator, inputs, descriptor, leave_out=()):
    """The result for the absolute values of the inputs, in F32: the size of the terms that a sum may cancel."""
    sizes = {name: Tensor(np.abs(exact_values(x)).astype(np.float32), layout=x.layout) for name, x in inputs.items()}
    plain = {name: x for name, x in descriptor.items() if not name.startswith("output_") and name not in leave_out}
    return REFERENCE.run(operator, sizes, plain)["output"].array.astype(np.float64)


def through_activation(operator, inputs, descriptor, error):
    """What one of the `STEEP` activations makes of an `error` in its argument, and its own roundings."""
    plain = {name: x for name, x in descriptor.items() if not name.startswith("output_") and name != "activation"}
    argument = REFERENCE.run(operator, inputs, plain | {"output_data_type": "F32"})["output"].array.astype(np.float64)
    function = ActivationLayerInfo.parse(descriptor["activation"])
    below, exact, above = (activated(argument + side * error, function) for side in (-1, 0, 1))
    return np.fmax(np.abs(above - exact), np.abs(below - exact)) + 2e-6 * (1 + np.abs(exact))


def instance_normalization(inputs, descriptor, name, want):
    """A few F32 roundings of each term. It does not grow with the mean."""
    x = inputs["input"]
    shape = (-1,) if x.layout is DataLayout.NHWC else (-1,) + (1,) * (len(x.shape) - 2)
    gamma, beta = (
        np.abs(exact_values(inputs[name]).reshape(shape) if name in inputs else descriptor.get(name, default))
        for name, default in (("gamma", 1), ("beta", 0))
    )
    return 3e-6 * (np.abs(want) + gamma + beta)


def mean_stddev(inputs, descriptor, name, want):
    """A few F32 roundings of the spread, and of the values where a channel's scale rounds them first."""
    if name.startswith("sum"):
        return None
    x = inputs["input"]
    spread = REFERENCE.run("mean_stddev", inputs, descriptor | {"stddev": True})["stddev"].array.astype(np.float64)
    if x.info.quantization_axis is not None:
        spread = spread + 0.1 * np.abs(real_values(x)).max()
    return 1e-6 * np.nan_to_num(spread, posinf=0)


def activation(inputs, descriptor, name, want):
    """A few roundings of the result, or of 1 where it is smaller."""
    return None if descriptor["function"] in ("FLOOR", "CEIL", "ROUND") else 2e-6 * (1 + np.abs(want))


def elementwise(inputs, descriptor, name, want):
    """Only SQUARED_DIFF and POWER round more than once. The latter's error follows that of the result's logarithm."""
    if inputs["a"].data_type not in REAL:
        return None
    if descriptor["operation"] == "SQUARED_DIFF":
        return 2e-7 * np.abs(want)
    return 4e-7 * np.abs(want) * (2 + np.abs(np.log(np.abs(want) + 1e-45))) * (descriptor["operation"] == "POWER")


def batch_normalization(inputs, descriptor, name, want):
    """A few roundings of each term. The tests' scales and shifts are under 7."""
    error = 2e-6 * 7 * (3 + np.abs(exact_values(inputs["input"])))
    if (descriptor.get("activation") or {}).get("function") in STEEP:
        return through_activation("batch_normalization", inputs, descriptor, error)
    return error


def reduce(inputs, descriptor, name, want):
    if inputs["input"].data_type not in REAL or descriptor["operation"].startswith("ARG"):
        return None
    if descriptor["operation"] == "PROD":  # A rounding for each factor.
        return 1e-37 + 6e-8 * np.abs(want) * inputs["input"].info.size / want.size
    return 0 if descriptor["operation"] in ("MIN", "MAX") else 2e-6 * on_magnitudes("reduce", inputs, descriptor)


def layer_normalization(inputs, descriptor, name, want):
    """As for `instance_normalization`."""
    gamma, beta = (
        np.abs(exact_values(inputs[x])) if x in inputs else default for x, default in (("gamma", 1), ("beta", 0))
    )
    return 3e-6 * (np.abs(want) + gamma + beta)


def fft(inputs, descriptor, name, want):
    """Each pass mixes the roundings of all the terms."""
    return 1e-6 * np.abs(want[np.isfinite(want)]).max(initial=0)


def attention(inputs, descriptor, name, want):
    """The rounding of a score, which is a few units, is a relative error of its share."""
    return 1e-5 * np.abs(exact_values(inputs["value"])).max()


def recurrent(inputs, descriptor, name, want):
    """The roundings of a few steps. A state that is rounded to a scale may fall on either side of it in each."""
    return 5e-6 * (1 + np.abs(want).max()) + 2 * descriptor.get("hidden_state_scale", 0)


def of_the_greatest_pixel(inputs, descriptor, name, want):
    """Where weights may be negative, the result on magnitudes does not bound the terms."""
    pixels = np.abs(exact_values(inputs["input"]))
    return 3e-6 * max(pixels[np.isfinite(pixels)].max(initial=0), (descriptor or {}).get("constant_border_value", 0))


def roi_align(inputs, descriptor, name, want):
    sizes = {"input": Tensor(np.abs(exact_values(inputs["input"])).astype(np.float32), layout=inputs["input"].layout)}
    plain = {name: x for name, x in descriptor.items() if not name.startswith("output_")}
    return 3e-6 * REFERENCE.run("roi_align", inputs | sizes, plain)["output"].array.astype(np.float64)


def softmax(inputs, descriptor, name, want):
    """The exponent is rounded, and a small result has a large one."""
    return 1e-37 + want * (2e-6 + 2e-7 * np.abs(np.log(want + 1e-45)))


def pooling(inputs, descriptor, name, want):
    return 0 if descriptor["pool_type"] == "MAX" else 2e-6 * on_magnitudes("pooling", inputs, descriptor)


def products(operator):
    def error(inputs, descriptor, name, want):
        """8-bit sums are exact. Others round with the size of their terms."""
        x, w, *addend = inputs.values()
        function = (descriptor.get("activation") or {}).get("function", "RELU")
        if x.info.itemsize == w.info.itemsize == 1 and _has_only_a_bias(inputs, descriptor, want):
            return None if function in ("RELU", "LU_BOUNDED_RELU") else 2e-6 * (1 + np.abs(want))
        sizes = dict(inputs)
        if addend and x.data_type not in FLOATS:
            sizes[[*inputs][2]] = Tensor((addend[0].array * sum_scales(x.info, w.info).max()).astype(np.float32))
        plain = descriptor | {name: abs(descriptor[name]) for name in ("alpha", "beta") if name in descriptor}
        if operator == "gemm":
            plain["gemm_info"] = _for_f32(descriptor.get("gemm_info", {}), w)
        terms = on_magnitudes(operator, sizes, plain, leave_out=["activation"])
        if operator == "convolution" and w.info.size % 9 == 0 and descriptor.get("method") not in ("GEMM", "DIRECT"):
            terms = 2 * terms.max(initial=0)  # Winograd's method mixes the roundings of a whole tile.
        if function in STEEP:
            return through_activation(operator, inputs, descriptor, 2e-6 * terms)
        return 3e-6 * terms + 2e-6 * (function != "RELU")

    return error


def _has_only_a_bias(inputs, descriptor, want):
    if "c" in inputs and (inputs["c"].shape != want.shape[-1:] or descriptor.get("beta", 1) != 1):
        return False
    return descriptor.get("alpha", 1) == 1


def _for_f32(info, b):
    """The same blocks of a reshaped `b`, once its elements take four bytes."""
    if not info.get("is_b_reshaped"):
        return info
    sizes = info["reshape_info"]
    return info | {"reshape_info": sizes | {"mult_transpose1xW_width": b.shape[-1] // sizes["k"] // 4}}


def color_convert(inputs, descriptor, name, want):
    formats = {inputs["input"].info.format or "U8", descriptor["format"]}
    return None if len(formats) == 1 or formats <= set(YUV) or formats <= set(RGB) else 1


def scale(inputs, descriptor, name, want):
    x = inputs["input"]
    if descriptor.get("interpolation_policy") == "NEAREST_NEIGHBOR":
        return None
    if x.data_type not in FLOATS:
        return 0 if x.data_type in QUANTIZED else 1
    if descriptor.get("interpolation_policy") == "BICUBIC":
        return of_the_greatest_pixel(inputs, descriptor, name, want)
    return 3e-6 * on_magnitudes("scale", inputs, descriptor)


def resample(inputs, descriptor, name, want):
    """As for `scale`."""
    if inputs["input"].data_type not in FLOATS:
        return 1
    if "filters" in descriptor:
        return of_the_greatest_pixel(inputs, descriptor, name, want)
    return 3e-6 * on_magnitudes(ALL_OPERATORS["resample"], inputs, descriptor)


def preprocess(inputs, descriptor, name, want):
    """A twentieth of a pixel value, which is what blending in 16 bits may lose through the colour matrix."""
    if name != "output":  # For boxes, a kernel works out the transform, of terms as large as the frame.
        return 3e-7 * max(inputs["input"].info.image_size) if "boxes" in inputs else None
    pixels = 1.001 if descriptor.get("round_pixels") else 0.05  # Then it may tip a tie.
    return pixels / np.min(descriptor.get("stddev", 1)) + (descriptor.get("data_type") in ("U8", "S8"))


def decode_boxes(inputs, descriptor, name, want):
    """A few roundings of the largest coordinate, if it comes of an exponential."""
    is_rounded = name == "boxes" and descriptor.get("box_format") == "CENTER_LOG_SIZE"
    return 1e-6 * (100 + abs(np.nan_to_num(want)).max(initial=0)) if is_rounded else 0 if name == "boxes" else None


def warp(inputs, descriptor, name, want):
    return None if descriptor.get("interpolation_policy") == "NEAREST_NEIGHBOR" else 1


def has_zeros_of_either_sign(operator, descriptor):
    """0 and −0 are equal maxima, so RELU may make either of −0. NEON gives 0, and AVX gives −0."""
    return operator == "chain" and {"function": "RELU"} in descriptor["stages"]


def period(operator, descriptor):
    """Of results that go round."""
    return operator == "phase" and (180 if descriptor.get("type") == "UNSIGNED" else 256)


ROUNDING_ERROR = {
    "color_convert": color_convert,
    "scale": scale,
    "resample": resample,
    "preprocess": preprocess,
    "decode_boxes": decode_boxes,
    **dict.fromkeys(("warp_affine", "warp_perspective", "remap"), warp),
    "magnitude": lambda inputs, descriptor, name, want: None if descriptor.get("type") == "L1NORM" else 1,
    "phase": lambda inputs, descriptor, name, want: 1,
    "hog_descriptor": lambda inputs, descriptor, name, want: 1e-4,
    **{operator: products(operator) for operator in ("convolution", "deconvolution", "fully_connected", "gemm")},
    "instance_normalization": instance_normalization,
    "mean_stddev": mean_stddev,
    "activation": activation,
    "elementwise": elementwise,
    "batch_normalization": batch_normalization,
    "reduce": reduce,
    "softmax": softmax,
    "layer_normalization": layer_normalization,
    "fft": fft,
    "attention": attention,
    **dict.fromkeys(("rnn", "gru", "lstm"), recurrent),
    "grid_sample": of_the_greatest_pixel,
    "roi_align": roi_align,
    "l2_normalize": lambda inputs, descriptor, name, want: 2e-6 * np.abs(want),
    "pooling": pooling,
    "normalization": lambda inputs, descriptor, name, want: 5e-6 * np.abs(want),
    "roi_pooling": lambda inputs, descriptor, name, want: 0,  # 0 and −0 are equal maxima.
}

# The same for fields of records.
RECORD_ERROR = {"optical_flow": {"x": 0.02, "y": 0.02}, "hog_detect": {"score": 1e-4}}

# They may differ from the reference, and yet every back end gives the same bytes.
SAME_EVERYWHERE = {
    "color_convert",
    "scale",
    "resample",
    "preprocess",
    "warp_affine",
    "warp_perspective",
    "remap",
    "phase",
}
